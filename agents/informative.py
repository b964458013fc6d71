"""Choice of the few beams whose reports tell the most about which beam is best."""

import numpy as np
from numpy.typing import NDArray

from beamgym.agents.learning.linear import nearest
from beamgym.compiled import fast_kernel

_SCORED_USERS = 1000
_USERS = 4000
_NEIGHBOURS = 64
_PASSES = 2
_PATH_LOSS_SHARE = 0.9  # this much of a difference that is the same on all beams is ignored
_LEAST_NOISE = 0.05  # in standard deviations of the levels


def informative_set(
    sweeps_db: NDArray,
    size: int,
    serving_beams: int,
    *,
    among: slice = slice(None),
    covering: bool = False,
    noise_db: float = 0.0,
    seed: int = 0,
) -> NDArray:
    """The beams on which users who hear alike also have the same best beam.

    A set is judged by what users would lose on the best beams of their nearest neighbours, where near means alike on
    that set. Beams are picked greedily, and then each in turn is put back and picked afresh.

    Args:
        sweeps_db: (users, beams), a survey.
        size: How many beams to pick; fewer come back if there are no more.
        serving_beams: How many of the beams, from the first on, can serve. The others can only be probed.
        among: The beams to pick from; by default all.
        covering: The set's own strongest beam may serve too, as it may when the prediction is confirmed.
        noise_db: A report's error. Smaller differences count for little.
        seed: Fixes which users are looked at, if there are many.

    Returns:
        (size,) distinct beams.
    """
    users, beams = sweeps_db.shape
    allowed = np.arange(beams)[among]
    if size >= len(allowed) or users < 2:
        return allowed[:size]
    spread_db = max(float(sweeps_db.std()), 1e-3)
    rows = np.random.default_rng(seed).permutation(users)[:_USERS]
    levels = (sweeps_db[rows] / spread_db).astype(np.float32)
    best_beam = levels[:, :serving_beams].argmax(axis=1)
    scored = levels[:_SCORED_USERS]
    losses = scored[:, :serving_beams].max(axis=1, keepdims=True) - scored
    losses_if_served = np.where(covering & (np.arange(beams) < serving_beams), losses, losses.max())
    noise_var = max(float(noise_db) / spread_db, _LEAST_NOISE) ** 2
    chosen: list[int] = []
    for _ in range(size * _PASSES):
        if len(chosen) == size:
            del chosen[0]
        heard = levels[:, chosen]
        count = len(chosen) + 1
        neighbours = _nearest(heard)
        differences = heard[:_SCORED_USERS, None] - heard[neighbours]
        covered = losses_if_served[:, chosen].min(axis=1, keepdims=True, initial=losses.max())
        totals = _losses_with_each_beam(
            levels,
            neighbours,
            np.square(differences).sum(axis=2) + count * noise_var,
            differences.sum(axis=2),
            np.float32(_PATH_LOSS_SHARE / count),
            np.minimum(np.take_along_axis(losses, best_beam[neighbours], axis=1), covered),
            losses_if_served,
        )
        totals[chosen] = np.inf
        chosen.append(int(allowed[totals[among].argmin()]))
    return np.array(chosen)


def _nearest(heard: NDArray) -> NDArray:
    """For each scored user, the other users who hear most alike."""
    mean = heard.sum(axis=1, keepdims=True) / max(heard.shape[1], 1)
    shape = heard - mean * (1 - (1 - _PATH_LOSS_SHARE) ** 0.5)
    scored = shape[:_SCORED_USERS]
    return nearest(scored, shape, min(_NEIGHBOURS, len(heard) - 1), own=np.arange(len(scored)))


@fast_kernel
def _losses_with_each_beam(
    levels: NDArray,
    neighbours: NDArray,
    squares: NDArray,
    sums: NDArray,
    common_share: float,
    losses_by_neighbour: NDArray,
    losses_if_served: NDArray,
) -> NDArray:
    """The scored users' total loss if one more beam is heard. `squares` and `sums` are of the differences so far."""
    beams = levels.shape[1]
    totals = np.zeros(beams)
    weights = np.empty(beams, np.float32)
    weighted = np.empty(beams, np.float32)
    for user in range(len(neighbours)):
        weights[:] = 1e-30
        weighted[:] = 0
        for at in range(neighbours.shape[1]):
            other = levels[neighbours[user, at]]
            loss = losses_by_neighbour[user, at]
            square = squares[user, at]
            total = sums[user, at]
            for beam in range(beams):
                difference = levels[user, beam] - other[beam]
                nearness = np.float32(1) / (square + difference**2 - common_share * (total + difference) ** 2)
                weight = nearness**4
                weights[beam] += weight
                weighted[beam] += weight * min(loss, losses_if_served[user, beam])
        totals += weighted / weights
    return totals
