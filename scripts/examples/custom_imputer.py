"""A custom imputer inside the paper's directed search: one Gaussian over all beams."""

import numpy as np
from numpy.typing import NDArray

import beamgym
from beamgym.agents import DirectedSearch


class GaussianImputer:
    def fit(self, sweeps_db: NDArray) -> None:
        self.mean_db = sweeps_db.mean(axis=0)
        self.covariance = np.cov(sweeps_db.T)

    def transform(self, rows_db: NDArray) -> NDArray:
        """NaN marks the unprobed beams."""
        filled_db = np.empty_like(rows_db)
        for i, row_db in enumerate(rows_db):
            seen = ~np.isnan(row_db)
            among_seen = self.covariance[np.ix_(seen, seen)] + np.eye(seen.sum())
            weights = np.linalg.solve(among_seen, (row_db - self.mean_db)[seen])
            filled_db[i] = self.mean_db + self.covariance[:, seen] @ weights
        return filled_db


def main(episodes: int = 2000) -> beamgym.Comparison:
    agents = {"gaussian": DirectedSearch(GaussianImputer()), "random": "random"}
    return beamgym.compare(agents, "dmimo", episodes=episodes, probes=[16, 16])


if __name__ == "__main__":
    print(main())
