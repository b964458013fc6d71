"""A hand-written agent: probe the beam that is most often best among the surveyed users who heard the same.

From the command line: beamgym evaluate dmimo --agents scripts/examples/custom_agent.py:Lookalikes
"""

import numpy as np
from numpy.typing import NDArray

import beamgym


class Lookalikes:
    def __init__(self, tolerance_db: float = 4.0) -> None:
        self.tolerance_db = tolerance_db

    def fit(self, task: beamgym.Task) -> None:
        self.decode = task.decode
        self.sweeps_db = task.train.sweeps_db
        self.nearly_best = (self.sweeps_db >= self.sweeps_db.max(axis=1, keepdims=True) - 1).astype(np.float32)

    def act(self, obs: NDArray) -> NDArray:
        view = self.decode(obs)
        heard = (~np.isnan(view.reports_db)).astype(np.float32)
        distance = heard @ (self.sweeps_db**2).T - 2 * np.nan_to_num(view.reports_db) @ self.sweeps_db.T
        likeness = np.exp(np.maximum((distance.min(axis=1, keepdims=True) - distance) / self.tolerance_db**2, -50))
        return np.where(view.probed, -1, likeness @ self.nearly_best).argmax(axis=1)


def main(episodes: int = 1000, survey_size: int | None = None) -> beamgym.Comparison:
    agents = {"lookalikes": Lookalikes(), "random": "random"}
    return beamgym.compare(agents, "dmimo", episodes=episodes, survey_size=survey_size, probes=16)


if __name__ == "__main__":
    print(main())
