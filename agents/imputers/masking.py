"""Training masks, and the checks that the imputers share."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamgym.agents.base import at_most, shuffled_beams

_MAX_CELLS = 50_000_000  # a larger survey is oversampled less, and then subsampled
_MAX_ROWS = 200_000


class Masking(NamedTuple):
    """How a first round leaves a sweep: `kept` random beams, exactly `beams`, or each by one of the `chances`."""

    kept: int
    beams: Sequence[int] | None = None
    seed: int = 0
    chances: NDArray | None = None

    def draw(self, rows: int, width: int, rng: np.random.Generator) -> NDArray:
        """(rows, width): true where a value is kept."""
        if self.chances is not None:
            return rng.random((rows, width), np.float32) < self.chances
        kept = np.zeros((rows, width), bool)
        if self.beams is None:
            beams = shuffled_beams(rng.integers(2**63, size=rows), width, self.kept)
        else:
            beams = np.array([self.beams])
        np.put_along_axis(kept, beams, True, axis=1)
        return kept

    def copies(self, sweeps: NDArray, oversample: int, filler: ArrayLike = np.nan) -> tuple[NDArray, NDArray]:
        """`oversample` copies of each sweep, each under its own mask, and the sweep that each came from."""
        rng = np.random.default_rng(self.seed)
        rows, width = sweeps.shape
        source = at_most(np.repeat(np.arange(rows), oversample), row_limit(width), rng)
        masked = sweeps[source]
        np.copyto(masked, filler, where=~self.draw(len(source), width, rng))
        return masked, source


def row_limit(beams: int) -> int:
    return min(_MAX_ROWS, _MAX_CELLS // beams)


def paper_masking(beams: int) -> Masking:
    """95% of the beams are hidden."""
    return Masking(max(round(beams / 20), 1))


def as_rows(rows_db: ArrayLike, beams: int | None = None, complete: bool = False) -> NDArray:
    rows_db = np.asarray(rows_db, np.float32)
    if rows_db.ndim != 2 or not rows_db.size or beams not in (None, rows_db.shape[1]):
        raise ValueError(
            f"an imputer needs an array of users × {beams or 'the'} beams, not one of shape {rows_db.shape}"
        )
    if np.isinf(rows_db).any():
        raise ValueError("sweeps must not hold infinity: put unheard beams at the floor")
    if complete and np.isnan(rows_db).any():
        raise ValueError("this imputer masks its own training data: fit it on complete sweeps, without NaN")
    return rows_db
