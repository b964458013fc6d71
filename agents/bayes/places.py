"""Where each component's users are. A place is x, y and the variance about them, in metres."""

import numpy as np
from numpy.typing import NDArray

_SIGNIFICANT = 4  # standard errors
_POOLED_MEMBERS = 4  # the weight of the usual size of a component, beside its own
_MIN_VARIANCE_M2 = 0.01
_REACH_M = 5.0  # how far one user's sweep is taken to hold


def site_variance_m2(positions_m: NDArray, error_m: float) -> float:
    """The variance of the true positions on each axis, or 0 if their errors hide it."""
    variance = positions_m.var(axis=0).mean() - error_m**2
    return float(variance) if variance > _SIGNIFICANT * error_m**2 / np.sqrt(len(positions_m)) else 0.0


def learn_places(positions_m: NDArray, labels: NDArray, error_m: float) -> NDArray:
    """Each label's place, without the errors' share of the variance, and drawn to the centre where they are large."""
    sizes = np.bincount(labels)
    site_m2 = site_variance_m2(positions_m, error_m)
    centre_m = positions_m.mean(axis=0)
    means_m = np.transpose([np.bincount(labels, axis) / sizes for axis in positions_m.T])
    squares_m2 = np.bincount(labels, np.square(positions_m - means_m[labels]).mean(axis=1))
    has_several = sizes > 1
    usual_m2 = site_m2
    if has_several.any():
        usual_m2 = np.median(squares_m2[has_several] / (sizes[has_several] - 1))
    told_m2 = (squares_m2 + _POOLED_MEMBERS * usual_m2) / (sizes - 1 + _POOLED_MEMBERS)
    trust = site_m2 / (site_m2 + told_m2 / sizes)
    variances_m2 = np.maximum(told_m2 - error_m**2, 0) + trust * told_m2 / sizes
    return np.column_stack([centre_m + trust[:, None] * (means_m - centre_m), variances_m2])


def places_of(positions_m: NDArray, error_m: float) -> NDArray:
    """The places of components that are each one user."""
    return np.column_stack([positions_m, np.full(len(positions_m), error_m**2 + _REACH_M**2)])


def placed(beliefs: NDArray, places: NDArray, positions_m: NDArray, error_m: float) -> NDArray:
    """Each user's beliefs once its position is told. Its density is Student-t with 8 degrees of freedom."""
    precision = 1 / (places[:, 2] + error_m**2 + _MIN_VARIANCE_M2)
    squares_m2 = np.square(positions_m[:, :1] - places[:, 0]) + np.square(positions_m[:, 1:] - places[:, 1])
    tail = 1 / (1 + squares_m2 * precision / 8)
    beliefs = beliefs * precision * tail * np.square(np.square(tail))
    return beliefs / beliefs.sum(axis=1, keepdims=True)
