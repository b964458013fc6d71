"""An agent that learns to steer by gradient descent: each round's probes depend on the reports so far."""

import numpy as np
import torch

import beamgym


class Steerer:
    steers = True

    def __init__(self, steps: int = 1500) -> None:
        self.steps = steps

    def fit(self, task: beamgym.Task) -> None:
        self.game = task.game
        self.antennas = task.codebook.shape[1]
        torch.manual_seed(task.seed)
        outputs = task.probes * self.antennas + task.serving_beams  # each probe's phases, then each beam's score
        self.network = torch.nn.Sequential(
            torch.nn.Linear(task.probes, 256), torch.nn.ReLU(), torch.nn.Linear(256, outputs)
        )
        optimiser = torch.optim.Adam(self.network.parameters(), 3e-3)
        rng = np.random.default_rng(task.seed)
        surveyed = task.covariances()
        for _ in range(self.steps):
            links = surveyed[rng.integers(len(surveyed), size=128)]
            reports_db = torch.zeros(len(links), 0)
            for size in task.rounds:
                made = reports_db.shape[1]
                probes = self.decide(reports_db)[0][:, made : made + size]
                heard_db = task.hear(10 * links.powers(probes).log10(), rng, made)
                reports_db = torch.hstack([reports_db, heard_db])
            best_beams = torch.from_numpy(links.beam_powers(task.codebook).argmax(axis=1))
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(self.decide(reports_db)[1], best_beams).backward()
            optimiser.step()

    def decide(self, reports_db: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Every probe's weights, as (users, probes, 1 AP, antennas), and each beam's score."""
        inputs = torch.nn.functional.pad(reports_db.nan_to_num() / 10, (0, self.game.probes - reports_db.shape[1]))
        phases_rad, scores = self.network(inputs).tensor_split([self.game.probes * self.antennas], dim=1)
        return torch.exp(1j * phases_rad).view(len(inputs), -1, 1, self.antennas) / self.antennas**0.5, scores

    @torch.no_grad()
    def act(self, obs: np.ndarray) -> np.ndarray:
        view = self.game.decode(obs)
        probes, scores = self.decide(torch.from_numpy(view.steered_db))
        return scores.argmax(dim=1).numpy() if view.naming[0] else probes[:, self.game.probes - view.left[0]].numpy()


def main(steps: int = 1500, episodes: int = 2000) -> beamgym.Comparison:
    players = {"steerer": Steerer(steps), "compressive": "compressive"}
    return beamgym.compare(players, "cell", probes=[2, 2, 2], serve="chosen", episodes=episodes)


if __name__ == "__main__":
    print(main())
