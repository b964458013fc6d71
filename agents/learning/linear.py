"""Linear algebra that several learners share."""

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from beamgym.compiled import chunks

ROWS_AT_ONCE = 128


def principal_axes(centred: NDArray, count: int, rng: np.random.Generator) -> NDArray:
    """Up to `count` leading right singular vectors, as rows."""
    from sklearn.utils.extmath import randomized_svd

    with threadpool_limits(1):  # it alternates between NumPy and SciPy, whose idle threads spin against each other
        _, _, axes = randomized_svd(centred, min(count, *centred.shape), random_state=int(rng.integers(2**32)))
    return axes


def distances(rows: NDArray, others: NDArray) -> NDArray:
    """(rows, others): squared, less a constant for each row."""
    return np.square(others).sum(axis=1) - 2 * rows @ others.T


def smallest(values: NDArray, count: int) -> NDArray:
    """The columns of each row's `count` smallest values, in order. The last repeats if there are fewer.

    Of equal values the first is taken. `argpartition` would take another on each kind of processor.
    """
    last = min(count, values.shape[1]) - 1
    bounds = np.partition(values, last, axis=1)[:, last]
    rows, columns = np.nonzero(values <= bounds[:, None])
    ordered = columns[np.lexsort((values[rows, columns], rows))]
    starts = np.searchsorted(rows, np.arange(len(values)))
    return ordered[starts[:, None] + np.minimum(np.arange(count), last)]


def nearest(rows: NDArray, others: NDArray, count: int, own: NDArray | None = None) -> NDArray:
    """Each row's `count` nearest others, in order. If the rows are among the others, `own` says where."""
    found = []
    for part in chunks(len(rows), ROWS_AT_ONCE):
        to_others = distances(rows[part], others)
        if own is not None:
            to_others[np.arange(len(to_others)), own[part]] = np.inf
        found.append(smallest(to_others, count))
    return np.vstack(found)
