"""A bare `env.step` loop: probe eight beams at random."""

import gymnasium as gym

import beamgym  # noqa: F401  (registers the environments)


def main(episodes: int = 1000) -> float:
    env = gym.make("beamgym/DMIMO-v0", probes=8)
    env.action_space.seed(0)
    total_gap_db = 0.0
    for episode in range(episodes):
        _, info = env.reset(seed=episode)
        terminated = False
        while not terminated:
            action = env.action_space.sample(mask=info["action_mask"])
            _, _, terminated, _, info = env.step(action)
        total_gap_db += info["gap_db"]
    return total_gap_db / episodes


if __name__ == "__main__":
    print(f"mean gap {main():.2f} dB")
