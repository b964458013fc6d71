"""Greedy choice of the few beams that serve the most users well."""

import numpy as np
from numpy.typing import NDArray

from beamgym.compiled import fast_kernel


def greedy_cover(values: NDArray, count: int) -> NDArray:
    """`count` columns of (users, beams), each raising the mean of the users' best value the most."""
    users, beams = values.shape
    return improving_beams(values, np.ones(users), np.full(users, values.min()), np.zeros(beams, bool), count)


@fast_kernel
def improving_beams(values: NDArray, weights: NDArray, in_hand: NDArray, taken: NDArray, count: int) -> NDArray:
    """`count` beams that are not `taken`, each raising the weighted sum of the users' best value the most.

    `in_hand` has each user's best value so far. Once every beam is taken, they may all be taken again.
    """
    users, beams = values.shape
    in_hand = in_hand.copy()
    gains = np.zeros(beams)
    for user in range(users):
        for beam in range(beams):
            gains[beam] += weights[user] * max(values[user, beam] - in_hand[user], 0)
    for beam in range(beams):
        if taken[beam]:
            gains[beam] = -1
    # A beam's gain can only fall, so it is worked out again only when its last one leads.
    chosen = np.empty(count, np.int64)
    known_at = np.zeros(beams, np.int64)
    for pick in range(count):
        if gains[gains.argmax()] < 0:  # max would take a second longer to compile
            gains[:] = 0
        best = gains.argmax()
        while known_at[best] < pick:
            gains[best] = 0
            known_at[best] = pick
            for user in range(users):
                gains[best] += weights[user] * max(values[user, best] - in_hand[user], 0)
            best = gains.argmax()
        chosen[pick] = best
        gains[best] = -1
        for user in range(users):
            in_hand[user] = max(in_hand[user], values[user, best])
    return chosen
