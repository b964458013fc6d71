"""A Stable-Baselines3 agent, trained on the native vector environment and scored as it is."""

from typing import Any

from sb3_contrib import MaskablePPO

import beamgym


def main(steps: int = 500_000, episodes: int = 2000, probes: int = 16, **options: Any) -> beamgym.Comparison:
    venv = beamgym.make_sb3_env("beamgym/DMIMO-v0", num_envs=64, probes=probes, **options)
    model = MaskablePPO(
        "MlpPolicy",
        venv,
        n_steps=32,
        batch_size=512,
        n_epochs=4,
        learning_rate=1e-3,
        gamma=0.9,
        ent_coef=0.005,
        policy_kwargs={"net_arch": [256, 256]},
        seed=0,
    )
    model.learn(steps)
    return beamgym.compare({"sb3": model, "random": "random"}, "dmimo", episodes=episodes, probes=probes, **options)


if __name__ == "__main__":
    print(main())
