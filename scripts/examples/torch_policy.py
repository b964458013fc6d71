"""A torch policy, trained with REINFORCE on the vector environment."""

from typing import Any

import torch
from numpy.typing import NDArray

import beamgym


class Reinforce:
    def __init__(self, updates: int = 400, copies: int = 512) -> None:
        self.updates = updates
        self.copies = copies

    def fit(self, task: beamgym.Task) -> None:
        torch.manual_seed(task.seed)
        envs = task.make_env("train", num_envs=self.copies)
        self.beams = task.beams
        features = envs.single_observation_space.shape[0]
        self.network = torch.nn.Sequential(
            torch.nn.Linear(features, 128), torch.nn.ReLU(), torch.nn.Linear(128, self.beams)
        )
        optimiser = torch.optim.Adam(self.network.parameters(), 5e-3)
        envs.reset(seed=task.seed)
        for _ in range(self.updates):
            obs, _ = envs.reset()
            log_probs = torch.zeros(self.copies)
            returns = torch.zeros(self.copies)
            for _ in range(task.probes):
                policy = torch.distributions.Categorical(logits=self.logits(obs))
                actions = policy.sample()
                obs, rewards, *_ = envs.step(actions.numpy())
                log_probs = log_probs + policy.log_prob(actions)
                returns = returns + torch.from_numpy(rewards)
            loss = (log_probs * (returns.mean() - returns)).mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()

    def logits(self, obs: NDArray) -> torch.Tensor:
        inputs = torch.from_numpy(obs)
        return self.network(inputs).masked_fill(inputs[:, : self.beams] != 0, -50)  # 0 means unprobed

    def act(self, obs: NDArray) -> NDArray:
        return self.logits(obs).argmax(dim=1).numpy()


def main(updates: int = 400, episodes: int = 2000, probes: int = 16, **options: Any) -> beamgym.Comparison:
    players = {"reinforce": Reinforce(updates), "random": "random"}
    return beamgym.compare(players, "dmimo", episodes=episodes, probes=probes, **options)


if __name__ == "__main__":
    print(main())
