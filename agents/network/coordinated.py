"""Imputes each user's whole sweep, and picks all APs' beams and users together."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beamgym import checks
from beamgym.agents.base import at_most
from beamgym.agents.imputers.calling import check_imputer, fit_imputer, imputed_db
from beamgym.agents.imputers.cgan import ConditionalGAN
from beamgym.agents.imputers.masking import Masking
from beamgym.agents.imputers.miss_forest import MissForest
from beamgym.agents.imputers.neighbours import NearestNeighbours
from beamgym.agents.imputers.random_forest import RandomForest
from beamgym.agents.network.base import Scheduler
from beamgym.games.network.scheduling import schedule
from beamgym.games.network.spec import Seats
from beamgym.games.receiver import NOBODY
from beamgym.options import option
from beamgym.task import Task

_IMPUTERS: dict[str, Callable[[], object]] = {
    "knn": partial(NearestNeighbours, neighbours=6),
    "rf": RandomForest,
    "mf": MissForest,
    "cgan": ConditionalGAN,
}
_WORTH_DB = 10.0  # a beam this far under a user's best is worth 1/e as much to probe
_NEWCOMER_SWEEPS = 32


@dataclass(eq=False)
class Coordinated(Scheduler):
    """For the network: it imputes each user's whole sweep, and picks all APs' beams and users together.

    The imputed weak beams tell which would interfere. A user is imputed anew after 1, 2, 4, 8 and more slots. One that
    has just come is taken to be any of a few surveyed users, so it is served blind when that harms nobody. An idle AP
    probes the unheard beam that is nearest to the users' best ones.

    Example:
        >>> beamgym.evaluate(Coordinated(), "network", slots=200, episodes=2).mean_throughput > 4.5
        True
    """

    imputer: Any = option("knn", '"knn", "rf", "mf", "cgan", or an object with `fit` and `transform`, as for `rf`.')
    usual_db: NDArray = field(init=False, repr=False)  # a sweep whose beams have their mean worth
    newcomers_db: NDArray = field(init=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.imputer, str):
            self.imputer = _IMPUTERS[checks.one_of("imputer (or an object)", self.imputer, _IMPUTERS)]()
        check_imputer(self.imputer)

    @property
    def starts_afresh(self) -> bool:
        return super().starts_afresh and type(self.imputer).__module__.startswith("beamgym.")

    def learn(self, task: Task) -> None:
        ap_count = task.game.layout.shape[0]
        sweeps_db = task.train.sweeps_db
        worth = _worth(sweeps_db).mean(axis=0, dtype=float)
        self.usual_db = (_WORTH_DB * np.log(worth)).astype(np.float32)
        self.newcomers_db = at_most(sweeps_db, _NEWCOMER_SWEEPS, np.random.default_rng(task.seed))
        # The imputer is to learn from masks like two slots of pilots, which favour the useful beams.
        favour = worth.reshape(ap_count, -1) ** 3
        chances = 1 - (1 - favour / favour.sum(axis=1, keepdims=True)) ** 2
        masking = Masking(2 * ap_count, seed=task.seed, chances=chances.ravel())
        is_masked = isinstance(self.imputer, MissForest)
        fit_imputer(self.imputer, masking.copies(sweeps_db, 2)[0] if is_masked else sweeps_db.copy(), masking)

    def check(self, beams: int) -> None:
        self.imputer.check(beams)

    def begin(self, episodes: int) -> None:
        self._imputed_db = np.tile(self.usual_db, (episodes, self._game.rules.seats, 1))

    def choose(self, seats: Seats) -> tuple[NDArray, NDArray]:
        self._imputed_db[seats.seated & (seats.waited == 0)] = self.usual_db
        is_due = np.bitwise_count(seats.waited) == 1
        if is_due.any():
            self._imputed_db[is_due] = imputed_db(self.imputer, seats.reports_db[is_due])
        reports_db = seats.reports_db[seats.seated]
        levels_db = np.where(np.isnan(reports_db), self._imputed_db[seats.seated], reports_db)
        beams, targets = self.serve(seats, levels_db)

        is_unheard = np.isnan(reports_db) & ~seats.unreported[seats.seated]
        worth = np.zeros((len(beams), self._game.serving_beams), np.float32)
        np.add.at(worth, np.nonzero(seats.seated)[0], _worth(levels_db) * is_unheard)
        probes = worth.reshape(*beams.shape, -1).argmax(axis=2)
        return np.where(targets == NOBODY, probes, beams), targets

    def serve(self, seats: Seats, levels_db: NDArray) -> tuple[NDArray, NDArray]:
        """Each AP's beam and seat, given what each seated user's levels are believed to be."""
        return schedule(self._game, seats, levels_db, self.newcomers_db)


def _worth(levels_db: NDArray) -> NDArray:
    return np.exp((levels_db - levels_db.max(axis=1, keepdims=True)) / _WORTH_DB)
