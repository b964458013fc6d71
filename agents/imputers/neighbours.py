"""Nearest neighbours: the values of scikit-learn's `KNNImputer`."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamgym import checks
from beamgym.agents.base import at_most
from beamgym.agents.imputers.base import Imputer
from beamgym.agents.imputers.masking import as_rows
from beamgym.agents.learning.lookalikes import Lookalikes
from beamgym.options import option

_MAX_ROWS = 30_000  # each decision scans them all


@dataclass(eq=False)
class NearestNeighbours(Imputer):
    """The mean of the `neighbours` sweeps that are nearest on the probed beams, as scikit-learn's KNNImputer gives it.

    Example:
        >>> import numpy as np
        >>> sweeps_db = np.tile([[-60.0, -70.0], [-90.0, -80.0]], (50, 1))
        >>> imputer = NearestNeighbours(neighbours=5).fit(sweeps_db)
        >>> imputer.transform([[-60.0, np.nan]]).round().tolist()
        [[-60.0, -70.0]]
    """

    neighbours: int = option(20, "How many sweeps are averaged.", checks.integer)
    rows_db: NDArray = field(init=False, repr=False)

    @property
    def beams(self) -> int:
        return np.atleast_2d(self.rows_db).shape[1]

    def fit(self, rows_db: ArrayLike) -> Self:
        """Keep the rows, or a random 30,000 of them.

        Args:
            rows_db: (users, beams) levels in dB. They may hold NaN, which makes `transform` much slower.

        Returns:
            This imputer, fitted.
        """
        self.rows_db = at_most(as_rows(rows_db), _MAX_ROWS, np.random.default_rng(0))
        vars(self).pop("_lookalikes", None)
        return self

    @cached_property
    def _lookalikes(self) -> Lookalikes | None:
        """None if some rows lack beams, for each beam then has neighbours of its own."""
        return None if np.isnan(self.rows_db).any() else Lookalikes(self.rows_db)

    def _imputed_db(self, rows_db: NDArray) -> NDArray:
        if self._lookalikes is None:
            from sklearn.impute import KNNImputer

            imputer = KNNImputer(n_neighbors=self.neighbours, keep_empty_features=True)
            return imputer.fit(self.rows_db).transform(rows_db)
        nearest = self._lookalikes.nearest(rows_db, self.neighbours)
        means_db = np.array([self.rows_db[rows].mean(axis=0) for rows in nearest])
        blind = np.isnan(rows_db).all(axis=1)
        if blind.any():
            means_db[blind] = self.rows_db.mean(axis=0, dtype=float)
        return means_db
