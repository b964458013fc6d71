"""How much the users to come will differ from the surveyed ones."""

import numpy as np
from numpy.typing import NDArray

from beamgym.agents.base import at_most
from beamgym.agents.linear import principal_axes

_AXES, _ASKED, _USUAL_SHARE = 32, 500, 0.1


def novelty(train_db: NDArray, val_db: NDArray, rng: np.random.Generator) -> float:
    """From 0, if validation sweeps lie as near to training sweeps as those do to each other, to 1 if none does."""
    if len(train_db) < 2:
        return 1.0
    mean_db = train_db.mean(axis=0)
    axes = principal_axes(train_db - mean_db, _AXES, rng)
    known = (train_db - mean_db) @ axes.T

    def nearest(asked: NDArray, skipped: int) -> NDArray:
        distances = np.square(known).sum(axis=1) - 2 * asked @ known.T + np.square(asked).sum(axis=1, keepdims=True)
        return np.partition(distances, skipped, axis=1)[:, skipped]

    unusual = np.quantile(nearest(at_most(known, _ASKED, rng), 1), 1 - _USUAL_SHARE)
    share = np.mean(nearest((at_most(val_db, _ASKED, rng) - mean_db) @ axes.T, 0) > unusual)
    return float(max(share - _USUAL_SHARE, 0) / (1 - _USUAL_SHARE))
