"""How much the users to come will differ from the surveyed ones."""

import numpy as np
from numpy.typing import NDArray

from beamgym.agents.base import at_most
from beamgym.agents.learning.linear import nearest, principal_axes

_AXES = 32
_ASKED = 500
_USUAL_SHARE = 0.1


def novelty(train_db: NDArray, val_db: NDArray, rng: np.random.Generator) -> float:
    """From 0, if validation sweeps lie as near to training sweeps as those do to each other, to 1 if none does."""
    if len(train_db) < 2:
        return 1.0
    mean_db = train_db.mean(axis=0)
    axes = principal_axes(train_db - mean_db, _AXES, rng)
    known = (train_db - mean_db) @ axes.T

    def from_nearest(asked: NDArray, own: NDArray | None = None) -> NDArray:
        rows = nearest(asked, known, 1, own)[:, 0]
        return np.square(asked - known[rows]).sum(axis=1)

    some = at_most(np.arange(len(known)), _ASKED, rng)
    unusual = np.quantile(from_nearest(known[some], some), 1 - _USUAL_SHARE)
    new = (at_most(val_db, _ASKED, rng) - mean_db) @ axes.T
    share = np.mean(from_nearest(new) > unusual)
    return float(max(share - _USUAL_SHARE, 0) / (1 - _USUAL_SHARE))
