"""Puts the beams into groups of one width, which the model takes for APs."""

import numpy as np
from numpy.typing import NDArray

from beamgym.envs.game import Game

NO_BEAM = -1
_ALIKE = 0.3  # a correlation


def independent_aps(sweeps_db: NDArray, aps: int) -> int:
    """`aps`, or 1 if they show a user much the same pattern, as the receive beams of beam pairs do."""
    patterns = (sweeps_db - sweeps_db.mean(axis=0)).reshape(len(sweeps_db), aps, -1)
    patterns = patterns - patterns.mean(axis=2, keepdims=True)
    own, together = np.square(patterns).sum(), np.square(patterns.sum(axis=1)).sum()
    return 1 if together - own > _ALIKE * (aps - 1) * own else aps


def grouped_beams(game: Game, aps: int) -> NDArray:
    """The beam in each place, as (groups, width), with `NO_BEAM` as padding.

    A probe-only beam joins the AP that sends it. Those from several APs, or from an unknown one, form further groups.
    """
    serving, probe_only = np.split(np.arange(game.beams), [game.serving_beams])
    senders = np.full(len(probe_only), 0 if aps == 1 else NO_BEAM)
    if aps > 1 and game.probing_codebook is not None:
        sends = game.probing_codebook.any(axis=2)
        senders = np.where(sends.sum(axis=1) == 1, sends.argmax(axis=1), NO_BEAM)
    groups = [np.r_[own, probe_only[senders == ap]] for ap, own in enumerate(np.split(serving, aps))]
    width, others = max(map(len, groups)), probe_only[senders == NO_BEAM]
    groups += [others[start : start + width] for start in range(0, len(others), width)]
    return np.array([np.pad(group, (0, width - len(group)), constant_values=NO_BEAM) for group in groups])


def to_columns(by_beam: NDArray, columns: NDArray) -> NDArray:
    """(users, beams) in the order of the columns, with 0 in the padding."""
    return by_beam.take(columns, axis=1) * (columns != NO_BEAM)


def to_beams(by_column: NDArray, columns: NDArray) -> NDArray:
    """The inverse of `to_columns`."""
    return by_column.take(columns.argsort()[np.count_nonzero(columns == NO_BEAM) :], axis=1)
