"""A search that needs no training."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from beamgym import checks
from beamgym.agents.base import BlindFirstAgent, heard_db, leading_probes, top_unprobed
from beamgym.games.observation import View
from beamgym.options import option
from beamgym.task import Task

_COARSE_SHARE = 0.75


@dataclass(eq=False)
class CoarseToFine(BlindFirstAgent):
    """A sparse sweep over the APs and azimuths, then the neighbours of the strongest beams.

    A beam's promise is the most that any report of its AP suggests, at `slope_db` less for each step between them.

    Example:
        >>> beamgym.evaluate(CoarseToFine(), "dmimo", probes=[16, 16], episodes=50).mean_gap_db < 4
        True
    """

    slope_db: float = option(6.0, "How much weaker a beam is taken to be for each step on the grid.", checks.number, 0)
    shape: list[int] = field(init=False, repr=False)

    def learn(self, task: Task) -> None:
        self.shape = list(task.game.layout.shape)

    def blind(self, beams: int, rounds: tuple[int, ...]) -> NDArray:
        """Each AP's share is spread evenly over its first row of beams, which on a panel is nearest the horizon."""
        aps = self.shape[0]
        per_ap = math.prod(self.shape[1:])
        across = self.shape[-1]
        size = leading_probes(rounds, _COARSE_SHARE)
        senders = ((np.arange(size) + 0.5) * aps / size).astype(int)
        chosen = []
        for ap, share in enumerate(np.bincount(senders, minlength=aps)):
            span = across if 2 * share <= across else per_ap
            offsets = (np.arange(share) + 0.5) * span / max(share, 1)
            chosen += (ap * per_ap + offsets).astype(int).tolist()
        return np.tile(chosen, (len(self.keys), 1))

    def directed(self, view: View, count: int) -> NDArray:
        return top_unprobed(spread_to_neighbours(heard_db(view), self.shape, self.slope_db), view.probed, count)


def spread_to_neighbours(levels_db: NDArray, shape: list[int], slope_db: float) -> NDArray:
    """For each beam, the largest level of its AP less `slope_db` times the steps between the two on the beam grid."""
    grid = levels_db.reshape(-1, *shape)
    for axis in range(2, grid.ndim):
        ramp = slope_db * np.indices(grid.shape, sparse=True)[axis]
        rising = np.maximum.accumulate(grid + ramp, axis) - ramp
        falling = np.flip(np.maximum.accumulate(np.flip(grid - ramp, axis), axis), axis) + ramp
        grid = np.maximum(rising, falling)
    return grid.reshape(levels_db.shape)
