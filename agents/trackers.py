"""The classic beam trackers. Each tunes its few settings on validation routes when it is fitted."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from beamgym.agents.base import RoundAgent, heard_db, mean_score_db, top_unprobed
from beamgym.agents.coarse_to_fine import spread_to_neighbours
from beamgym.agents.learning.coverage import greedy_cover
from beamgym.agents.learning.tuning import coordinate_search
from beamgym.games.observation import View
from beamgym.task import Task

_TUNING_ROUTES = 64
_OLDEST = 1e5  # stands for never, in slots


@dataclass(eq=False)
class Hold(RoundAgent):
    """Watches the serving beam, and sweeps the others in turn, those that cover the most users first.

    Tuned: the `swept` share of the beams, and how many of the last slot's strongest are `watched`.

    Example:
        >>> beamgym.evaluate(Hold(), "tracking", beam_grid=(1, 2), slots=8, episodes=9).mean_gap_db < 12
        True
    """

    one_shot: ClassVar[bool] = False
    choices: ClassVar[dict[str, tuple[float, ...]]] = {"swept": (0.1, 0.05, 0.2, 0.4, 1.0), "watched": (1, 2)}
    order: NDArray = field(init=False, repr=False)
    shape: list[int] = field(init=False, repr=False)
    tuned: dict[str, float] = field(init=False, repr=False)

    def learn(self, task: Task) -> None:
        if not task.game.observation.memory:
            raise ValueError("a tracker follows a user from slot to slot: use it on the tracking environment")
        sweeps_db = task.train.sweeps_db
        self.order = greedy_cover(sweeps_db, task.game.beams)
        self.shape = list(task.game.layout.shape)
        envs = task.make_env("val", _TUNING_ROUTES)
        self.fitted_on = task.record()

        def gap_db(tuned: dict[str, float]) -> float:
            self.tuned = tuned
            self.reset(np.arange(_TUNING_ROUTES))
            return mean_score_db(envs, self.act, task.seed)

        self.tuned = coordinate_search(self.choices, gap_db, passes=2)

    def plan(self, view: View, count: int) -> NDArray:
        assert view.age is not None and view.last_db is not None
        age = np.minimum(view.age, _OLDEST).astype(float)
        last_slot_db = np.where(age == 1, view.last_db, -np.inf)
        swept = self.order[: max(round(self.tuned["swept"] * len(self.order)), 1)]
        priority = np.full(age.shape, -1.0)
        priority[:, swept] = age[:, swept] - np.arange(len(swept)) / len(swept)
        self._add_neighbours(priority, view, age, last_slot_db, count)
        strongest_first = np.argsort(-last_slot_db, axis=1, kind="stable")
        for rank, beams in enumerate(strongest_first.T[: int(self.tuned["watched"])]):
            rows = np.flatnonzero(last_slot_db[np.arange(len(beams)), beams] > self.fitted_on.floor_db)
            priority[rows, beams[rows]] = 10 * _OLDEST - rank
        return top_unprobed(priority, view.probed, count)

    def _add_neighbours(self, priority: NDArray, view: View, age: NDArray, last_slot_db: NDArray, count: int) -> None:
        """Raise the priority of the beams around the serving one, in a tracker that searches there."""


@dataclass(eq=False)
class Neighbours(Hold):
    """Watches the serving beam and searches around it; sweeps wide on failure.

    Tuned too: failure is a fall of `drop_db`, or a level within `weak_db` of the floor;
    how many probes of every slot sweep `wide`, and the slots for which a neighbour's report is `fresh`.

    Example:
        >>> beamgym.evaluate(Neighbours(), "tracking", beam_grid=(1, 2), slots=8, episodes=9).mean_gap_db < 12
        True
    """

    choices: ClassVar[dict[str, tuple[float, ...]]] = {
        "wide": (1, 0, 2),
        "weak_db": (10, 0, 5, 20, 30),
        "drop_db": (20, 5, 10, 30, 100),
        "fresh": (2, 0, 1, 4, 8, 16),
        **Hold.choices,
    }

    def _add_neighbours(self, priority: NDArray, view: View, age: NDArray, last_slot_db: NDArray, count: int) -> None:
        known_db = heard_db(view) if view.probed.any() else last_slot_db
        level_db = known_db.max(axis=1, keepdims=True)
        tuned = self.tuned
        weak = level_db <= self.fitted_on.floor_db + tuned["weak_db"]
        fallen = level_db <= last_slot_db.max(axis=1, keepdims=True) - tuned["drop_db"]
        centre = np.where(np.arange(age.shape[1]) == known_db.argmax(axis=1)[:, None], 0.0, -np.inf)
        adjacent = spread_to_neighbours(centre, self.shape, 1.0) == -1
        near = adjacent & ~weak & ~fallen & (age > tuned["fresh"]) & ~view.probed
        room = min(count, int(view.left[0] - tuned["wide"]))
        if not view.probed.any():
            room -= int(tuned["watched"])
        if room > 0:
            beams = top_unprobed(np.where(near, age, -1), view.probed, room)
            rows, places = np.nonzero(np.take_along_axis(near, beams, axis=1))
            priority[rows, beams[rows, places]] = 2 * _OLDEST + age[rows, beams[rows, places]]
