"""What the built-in imputers share."""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamgym.agents.imputers.masking import as_rows
from beamgym.options import Options


@dataclass(eq=False)
class Imputer(Options):
    """An imputer that can be saved."""

    @property
    def fitted(self) -> bool:
        """Whether it has been fitted."""
        return all(each.name in vars(self) for each in fields(self))

    @property
    def beams(self) -> int:
        """How many beams it was fitted on."""
        raise NotImplementedError

    def transform(self, rows_db: ArrayLike) -> NDArray:
        """Fill in the unprobed beams of each row, from that row alone.

        Args:
            rows_db: (users, beams) levels in dB, with NaN for an unprobed beam.

        Returns:
            (users, beams) levels in dB without NaN. The probed ones are as they were given.
        """
        if not self.fitted:
            raise ValueError(f"{type(self).__name__} is not fitted: call fit first")
        rows_db = as_rows(rows_db, self.beams)
        return np.where(np.isnan(rows_db), self._imputed_db(rows_db), rows_db)

    def check(self, beams: int) -> None:
        """Raise a `ValueError` if a kernel could not safely index the fitted state, for this many beams."""

    def _imputed_db(self, rows_db: NDArray) -> NDArray:
        raise NotImplementedError
