"""Learns from the survey's routes how users move between components, and what they hear some slots later."""

import numpy as np
from numpy.typing import NDArray

_MEMBERSHIP = (0.45, 0.2, 0.12, 0.08, 0.15)  # of a sweep in its four nearest fine components, and its coarse one
_PRESENT_WEIGHT = 0.1  # of a component's own mean in what lies ahead of it, in members


def learn_moves(before: NDArray, after: NDArray, size: int) -> list[NDArray]:
    """Transitions between soft memberships, which blur. Staying put is mixed back in, as often as the routes did."""
    pairs = (before[:, :, None] * size + after[:, None, :]).ravel()
    weights = np.tile(np.outer(_MEMBERSHIP, _MEMBERSHIP).ravel(), len(before))
    counts = np.bincount(pairs, weights, size**2).reshape(size, size) + 1e-3 * np.eye(size)
    stay = np.mean(before[:, 0] == after[:, 0]) ** 2
    moves = (1 - stay) * counts / counts.sum(axis=1, keepdims=True) + stay * np.eye(size)
    source, target = np.nonzero(moves)
    return [source.astype(np.int32), target.astype(np.int32), moves[source, target].astype(np.float32)]


def learn_ahead(belongs: NDArray, later: NDArray, means: NDArray) -> NDArray:
    """For each component, the mean of its members' `later` levels."""
    from scipy.sparse import csr_array

    weights, members = np.tile(_MEMBERSHIP, len(later)), np.arange(len(later)).repeat(len(_MEMBERSHIP))
    membership = csr_array((weights, (belongs.ravel(), members)), shape=(len(means), len(later)))
    totals = membership @ later + _PRESENT_WEIGHT * means
    return (totals / (membership.sum(axis=1)[:, None] + _PRESENT_WEIGHT)).astype(np.float32)
