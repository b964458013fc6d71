"""The baseline that knows where the user is."""

from dataclasses import dataclass, field

import numpy as np
import scipy
from numpy.typing import NDArray

from beamgym.agents.base import RankingAgent, at_most
from beamgym.agents.learning.coverage import greedy_cover
from beamgym.games.observation import View
from beamgym.task import Task

_MAX_CELLS = 20_000_000
_NEIGHBOURS = (4, 8, 16, 32, 64, 128, 512)
_TUNING_USERS = 1000


@dataclass(eq=False)
class Position(RankingAgent):
    """Probes the beams that together serve the nearest surveyed users best. Reports do not steer it.

    How many `neighbours` it looks at is tuned on the validation survey.

    Example:
        >>> beamgym.evaluate(Position(), position_error_m=3, probes=[4], survey_size=2000, episodes=50).mean_gap_db < 2
        True
    """

    sweeps_db: NDArray = field(init=False, repr=False)
    positions_m: NDArray = field(init=False, repr=False)
    neighbours: int = field(init=False, repr=False)
    _tree = None  # of `positions_m`, once it is needed

    def learn(self, task: Task) -> None:
        train = task.train
        val = task.val
        rng = np.random.default_rng(task.seed)
        rows = at_most(np.arange(len(train.sweeps_db)), _MAX_CELLS // task.game.beams, rng)
        self.sweeps_db = train.sweeps_db[rows]
        self.positions_m = _required(train.positions_m)[rows]
        self._tree = None
        val_rows = at_most(np.arange(len(val.sweeps_db)), _TUNING_USERS, rng)

        def served_db(neighbours: int) -> float:
            beams = self._covers(_required(val.positions_m)[val_rows], neighbours, task.game.probes)
            return np.take_along_axis(val.sweeps_db[val_rows], beams, axis=1).max(axis=1).mean()

        self.neighbours = max(sorted({min(count, len(rows)) for count in _NEIGHBOURS}), key=served_db)

    def begin(self, view: View) -> None:
        self._order = self._covers(_required(view.position_m), self.neighbours, self.probes)

    def plan(self, view: View, count: int) -> NDArray:
        made = self.probes - view.left.max()
        return self._order[:, made : made + count]

    def ranking(self, obs: NDArray) -> NDArray:
        nearest = self._nearest(_required(self.view(obs).position_m), self.neighbours)
        return np.array([self.sweeps_db[rows].mean(axis=0) for rows in nearest])

    def _covers(self, positions_m: NDArray, neighbours: int, count: int) -> NDArray:
        """Each user's probes. Once its neighbours are all served, the other beams follow, the strongest first."""
        orders = []
        for rows in self._nearest(positions_m, neighbours):
            by_level = np.argsort(-self.sweeps_db[rows].mean(axis=0), kind="stable")
            orders.append(by_level[greedy_cover(self.sweeps_db[rows].take(by_level, axis=1), count)])
        return np.array(orders)

    def _nearest(self, positions_m: NDArray, neighbours: int) -> NDArray:
        if self._tree is None:
            self._tree = scipy.spatial.KDTree(self.positions_m)
        _, rows = self._tree.query(positions_m, neighbours)
        return rows.reshape(len(positions_m), neighbours)


def _required(positions_m: NDArray | None) -> NDArray:
    if positions_m is None:
        raise ValueError("this agent needs the user's position: set position_error_m")
    return positions_m
