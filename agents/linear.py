"""Linear algebra that several learners share."""

import numpy as np
from numpy.typing import NDArray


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
