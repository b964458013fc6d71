"""Linear algebra that several learners share."""

import numpy as np
import scipy
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from beamgym.compiled import chunks, threaded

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


def nearest_on_reports(reports_db: NDArray, sweeps_db: NDArray, count: int) -> NDArray:
    """For each row r of reports, the `count` sweeps s with the least Σ (s − r)² over the beams that are not NaN.

    That sum is Σ s² − 2 Σ r·s, and a term that all sweeps share. The product is sparse, so it skips the unprobed
    beams, and its rounding does not depend on the other rows.
    """
    shuffled = np.random.default_rng(0).permutation(len(sweeps_db))  # or ties would favour one corner of the map
    used = ~np.isnan(reports_db).all(axis=0)
    centres_db = sweeps_db[0, used].round()  # small terms keep their precision, and whole decibels stay exact
    columns_db = (sweeps_db[:, used][shuffled] - centres_db).T
    centred_db = reports_db[:, used] - centres_db
    terms = np.ascontiguousarray(np.vstack([columns_db**2, columns_db]))
    weights = np.hstack([~np.isnan(centred_db), -2 * np.nan_to_num(centred_db)])

    def find(part: slice) -> NDArray:
        return smallest(scipy.sparse.csr_array(weights[part]) @ terms, count)

    return shuffled[np.vstack(threaded(find, chunks(len(reports_db), ROWS_AT_ONCE)))]
