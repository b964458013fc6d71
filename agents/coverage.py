"""Greedy choice of the few beams that serve the most users well."""

import numpy as np
from numpy.typing import NDArray

from beamgym.compiled import fast_kernel


@fast_kernel
def greedy_cover(values: NDArray, count: int) -> NDArray:
    """`count` columns of (users, beams), each raising the mean of the users' best value the most."""
    users, beams = values.shape
    best, gains = np.full(users, values.min()), np.zeros(beams)
    for user in range(users):
        for beam in range(beams):
            gains[beam] += values[user, beam] - best[user]
    chosen = np.empty(count, np.int64)
    for pick in range(count):
        chosen[pick] = column = gains.argmax()
        for user in range(users):  # only the users that it serves change the other beams' gains
            old, new = best[user], values[user, column]
            for beam in range(beams if new > old else 0):
                gains[beam] -= min(max(values[user, beam], old), new) - old
            best[user] = max(old, new)
        gains[column] = -1e30
    return chosen
