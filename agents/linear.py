"""Linear algebra that several learners share."""

import numpy as np
from numpy.typing import NDArray

from beamgym.compiled import chunks

ROWS_AT_ONCE = 128


def principal_axes(centred: NDArray, count: int, rng: np.random.Generator) -> NDArray:
    """Up to `count` leading right singular vectors, as rows. Subspace iteration keeps memory linear in the columns."""
    count = min(count, *centred.shape)
    basis = rng.standard_normal((centred.shape[1], min(count + 8, *centred.shape)), np.float32)
    for _ in range(3):
        basis = np.linalg.qr(centred.T @ (centred @ basis)).Q
    scores = (centred @ basis).astype(float)
    return (basis @ np.linalg.eigh(scores.T @ scores).eigenvectors[:, : -count - 1 : -1]).T.astype(
        np.float32, order="C"
    )


def distances(rows: NDArray, others: NDArray) -> NDArray:
    """(rows, others): squared, less a constant for each row."""
    return np.square(others).sum(axis=1) - 2 * rows @ others.T


def smallest(values: NDArray, count: int) -> NDArray:
    """The columns of each row's `count` smallest values, in order. The last repeats if there are fewer."""
    some = np.argpartition(values, min(count, values.shape[1]) - 1, axis=1)[:, :count]
    ordered = np.take_along_axis(some, np.take_along_axis(values, some, axis=1).argsort(axis=1), axis=1)
    return ordered.take(np.arange(count), axis=1, mode="clip")


def nearest(rows: NDArray, others: NDArray, count: int, own: NDArray | None = None) -> NDArray:
    """Each row's `count` nearest others, in order. If the rows are among the others, `own` says where."""
    found = []
    for part in chunks(len(rows), ROWS_AT_ONCE):
        to_others = distances(rows[part], others)
        if own is not None:
            to_others[np.arange(len(to_others)), own[part]] = np.inf
        found.append(smallest(to_others, count))
    return np.vstack(found)
