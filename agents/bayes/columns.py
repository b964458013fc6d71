"""Puts the beams into groups of one width, which the model takes for APs."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from beamgym.games.spec import Game

NO_BEAM = -1
_ALIKE = 0.3  # a correlation


class Columns(NamedTuple):
    """Where the model has each beam."""

    groups: int
    beams: NDArray  # in each column, or `NO_BEAM`
    of_beam: NDArray
    serving: NDArray  # the columns of the beams that can serve

    @classmethod
    def of(cls, groups: int, beams: NDArray, serving_beams: int) -> Self:
        of_beam = beams.argsort()[np.count_nonzero(beams == NO_BEAM) :]
        return cls(groups, beams, of_beam, of_beam[:serving_beams])

    def arranged(self, by_beam: NDArray) -> NDArray:
        """(users, beams) as (users, columns), with 0 in the padding."""
        by_column = by_beam.take(self.beams, axis=1)
        by_column[:, self.beams == NO_BEAM] = 0
        return by_column


def independent_aps(sweeps_db: NDArray, aps: int) -> int:
    """`aps`, or 1 if they show a user much the same pattern, as the receive beams of beam pairs do."""
    patterns = (sweeps_db - sweeps_db.mean(axis=0)).reshape(len(sweeps_db), aps, -1)
    patterns = patterns - patterns.mean(axis=2, keepdims=True)
    own = np.square(patterns).sum()
    together = np.square(patterns.sum(axis=1)).sum()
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
    width = max(map(len, groups))
    others = probe_only[senders == NO_BEAM]
    groups += [others[start : start + width] for start in range(0, len(others), width)]
    return np.array([np.pad(group, (0, width - len(group)), constant_values=NO_BEAM) for group in groups])
