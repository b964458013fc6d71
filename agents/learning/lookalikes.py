"""Finds the surveyed users who heard most like another."""

import numpy as np
from numpy.typing import NDArray

from beamgym.agents.learning.linear import ROWS_AT_ONCE, smallest
from beamgym.compiled import chunks, kernel, threaded


class Lookalikes:
    """Keeps the sweeps beam by beam, so that a search reads only the beams that were probed."""

    def __init__(self, sweeps_db: NDArray) -> None:
        self._order = np.random.default_rng(0).permutation(len(sweeps_db))  # or ties would favour a corner of the map
        self._columns_db = np.ascontiguousarray(sweeps_db[self._order].T, np.float32)

    def nearest(self, reports_db: NDArray, count: int) -> NDArray:
        """For each row r of reports, up to `count` sweeps s with the least Σ (s − r)² where r is not NaN."""
        reports_db = np.ascontiguousarray(reports_db, np.float32)

        def find(part: slice) -> NDArray:
            return smallest(_distances(reports_db[part], self._columns_db), min(count, len(self._order)))

        return self._order[np.vstack(threaded(find, chunks(len(reports_db), ROWS_AT_ONCE)))]


@kernel
def _distances(reports_db: NDArray, columns_db: NDArray) -> NDArray:
    distances = np.zeros((len(reports_db), columns_db.shape[1]), np.float32)
    for row in range(len(reports_db)):
        for beam in range(len(columns_db)):
            report_db = reports_db[row, beam]
            if not np.isnan(report_db):
                for sweep in range(columns_db.shape[1]):
                    distances[row, sweep] += (columns_db[beam, sweep] - report_db) ** 2
    return distances
