"""scikit-learn's `KNNImputer`, with its state kept as one array so that it can be saved."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamgym import checks
from beamgym.agents.base import at_most
from beamgym.agents.imputers.masking import as_rows, require_fitted
from beamgym.compiled import chunks, threaded

_MAX_ROWS = 30_000  # each decision scans them all


@dataclass(eq=False)
class NearestNeighbours:
    """scikit-learn's KNNImputer: the mean of the `neighbours` sweeps that are nearest on the probed beams."""

    neighbours: int = 20
    rows_db: NDArray = field(init=False, repr=False)

    def __post_init__(self) -> None:
        checks.integer("neighbours", self.neighbours)

    def fit(self, rows_db: ArrayLike) -> Self:
        self.rows_db = at_most(as_rows(rows_db), _MAX_ROWS, np.random.default_rng(0))
        return self

    def transform(self, rows_db: ArrayLike) -> NDArray:
        from sklearn.impute import KNNImputer
        from threadpoolctl import threadpool_limits

        require_fitted(self, "rows_db")
        rows_db = as_rows(rows_db, self.rows_db.shape[1])
        imputer = KNNImputer(n_neighbors=self.neighbours, keep_empty_features=True).fit(self.rows_db)
        with threadpool_limits(1):
            return np.vstack(threaded(lambda part: imputer.transform(rows_db[part]), chunks(len(rows_db), 64)))
