"""The plain fingerprint search."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from beamgym import checks
from beamgym.agents.base import RankingAgent, at_most
from beamgym.agents.learning.coverage import greedy_cover, improving_beams
from beamgym.agents.learning.lookalikes import Lookalikes
from beamgym.games.observation import View
from beamgym.task import Task

_MAX_CELLS = 20_000_000
_LOOKALIKES = 256
_TOLERANCES = (0.1, 0.2, 0.3, 0.45, 0.7, 1.0, 1.5)  # in standard deviations of the levels
_TUNING_USERS = 500
_TUNING_ROUNDS = 8


@dataclass(eq=False)
class Lookup(RankingAgent):
    """Finds the surveyed users who heard the same, and probes the beams that together would gain them the most.

    A user whose levels differ by `tolerance_db`, in all, counts 1/e as much. That is tuned on the validation survey.

    Example:
        >>> beamgym.evaluate(Lookup(), "cell", probes=8, survey_size=300, episodes=50).mean_gap_db < 2
        True
    """

    ranks_by_level = True
    sweeps_db: NDArray = field(init=False, repr=False)
    tolerance_db: float = field(init=False, repr=False)

    def learn(self, task: Task) -> None:
        rng = np.random.default_rng(task.seed)
        self.sweeps_db = at_most(task.train.sweeps_db, _MAX_CELLS // task.game.beams, rng)
        val_db = at_most(task.val.sweeps_db, _TUNING_USERS, rng)

        def served_db(tolerance_db: float) -> float:
            self.tolerance_db = tolerance_db
            reports_db = np.full_like(val_db, np.nan)
            for count in task.game.rounds[:_TUNING_ROUNDS]:
                beams = self._round(reports_db, ~np.isnan(reports_db), count)
                np.put_along_axis(reports_db, beams, np.take_along_axis(val_db, beams, axis=1), axis=1)
            if task.game.serve == "chosen":
                named = self._mean_db(reports_db).argmax(axis=1, keepdims=True)
                return np.take_along_axis(val_db, named, axis=1).mean()
            return np.nanmax(reports_db, axis=1).mean()

        spread_db = max(float(self.sweeps_db.std()), 1e-3)
        self.tolerance_db = max((share * spread_db for share in _TOLERANCES), key=served_db)

    def check(self, beams: int) -> None:
        checks.stored_array("sweeps_db", self.sweeps_db, (None, beams))

    def plan(self, view: View, count: int) -> NDArray:
        return self._round(view.reports_db, view.probed, count)

    def estimate_db(self, view: View) -> NDArray:
        return self._mean_db(view.reports_db)

    def _round(self, reports_db: NDArray, probed: NDArray, count: int) -> NDArray:
        if not probed.any():
            return np.tile(greedy_cover(self.sweeps_db, count), (len(probed), 1))
        rounds = []
        for (rows, weights), own in zip(self._lookalikes(reports_db), probed, strict=True):
            alike_db = self.sweeps_db[rows]
            in_hand_db = alike_db[:, own].max(axis=1, initial=-1e4)
            rounds.append(improving_beams(alike_db, weights, in_hand_db, own, count))
        return np.array(rounds)

    def _mean_db(self, reports_db: NDArray) -> NDArray:
        return np.array([weights @ self.sweeps_db[rows] for rows, weights in self._lookalikes(reports_db)])

    def _lookalikes(self, reports_db: NDArray) -> Iterator[tuple[NDArray, NDArray]]:
        """For each user, the surveyed users who heard most alike, and their weights."""
        nearest = Lookalikes(self.sweeps_db).nearest(reports_db, _LOOKALIKES)
        for rows, own_db in zip(nearest, reports_db, strict=True):
            heard = np.flatnonzero(~np.isnan(own_db))
            distances = np.square(self.sweeps_db[rows[:, None], heard] - own_db[heard]).sum(axis=1, dtype=float)
            weights = np.exp(np.maximum((distances.min() - distances) / self.tolerance_db**2, -50))
            yield rows, weights / weights.sum()
