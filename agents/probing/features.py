"""What the ranking network sees of the learned probes' reports."""

from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor


def feature_count(probes: int) -> int:
    return features(np.zeros((1, probes)), np.ones((1, probes))).shape[1]


def features[Array: (np.ndarray, Tensor)](levels_db: Array, reported: Array, xp: ModuleType = np) -> Array:
    """What the network sees of a round, in NumPy or torch. `reported` is 1, or 0 where the level is to be ignored."""
    mean_db = (levels_db * reported).sum(1)[:, None] / reported.sum(1)[:, None].clip(1)
    relative_db = (levels_db - mean_db) * reported
    return xp.concatenate([mean_db / 10, relative_db / 6, xp.tanh(relative_db / 3), 1 - reported], 1)
