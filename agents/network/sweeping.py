"""Today's practice: periodic sweeps, and users served in turn."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from beamgym import checks
from beamgym.agents.learning.coverage import greedy_cover
from beamgym.agents.network.base import Scheduler
from beamgym.games.network.spec import NetworkGame, Seats
from beamgym.games.receiver import NOBODY
from beamgym.options import option
from beamgym.task import Task


@dataclass(eq=False)
class Sweeping(Scheduler):
    """For the network: each AP sweeps its most useful beams, and serves its users in turn on their strongest reports.

    It sweeps whenever it has no user, and in one slot of each `period`. The APs take different slots for that, so that
    each pause spares the others some interference.

    Example:
        >>> beamgym.evaluate(Sweeping(), "network", load=5, slots=200, episodes=2).mean_throughput > 3
        True
    """

    beams: int = option(8, "How many of its beams an AP sweeps.", checks.integer)
    period: int = option(8, "An AP that has users sweeps in one of so many slots.", checks.integer, 2)
    cycles: NDArray = field(init=False, repr=False)  # (APs, beams of an AP), from the most useful on

    def learn(self, task: Task) -> None:
        layout = task.game.layout
        useful = greedy_cover(task.train.sweeps_db, task.game.serving_beams)
        by_ap = useful[layout.ap[useful].argsort(kind="stable")].reshape(layout.shape[0], -1)
        self.cycles = by_ap[:, : self.beams] % by_ap.shape[1]

    def begin(self, episodes: int) -> None:
        self._swept = np.zeros((episodes, self._game.aps), int)

    def choose(self, seats: Seats) -> tuple[NDArray, NDArray]:
        slots = seats.slot[:, None]
        reporting = seats._replace(seated=seats.waited > 0)
        beams, targets = in_turn(self._game, reporting, seats.reports_db[reporting.seated], slots - self._swept)
        aps = np.arange(self._game.aps)
        is_sweeping = (targets == NOBODY) | ((slots + aps) % self.period == 0)
        self._swept += is_sweeping
        swept = self.cycles[aps, self._swept % self.cycles.shape[1]]
        return np.where(is_sweeping, swept, beams), np.where(is_sweeping, NOBODY, targets)


def in_turn(game: NetworkGame, seats: Seats, levels_db: NDArray, turns: NDArray) -> tuple[NDArray, NDArray]:
    """Each AP's beam and seat, if it serves by itself the users whose strongest beam it has.

    `levels_db` has a row for each seated user, and `turns` counts each AP's turns so far, as (networks, APs).
    """
    networks, user_seats = np.nonzero(seats.seated)
    aps, best = np.divmod(np.fmax(levels_db, -np.inf).argmax(axis=1), game.ap_beams)
    senders = networks * game.aps + aps
    order = np.lexsort((-seats.waited[seats.seated], senders))
    busy, first, count = np.unique(senders[order], return_index=True, return_counts=True)
    served = order[first + turns.flat[busy] % count]
    beams = np.zeros_like(turns)
    beams.flat[busy] = best[served]
    targets = np.full_like(turns, NOBODY)
    targets.flat[busy] = user_seats[served]
    return beams, targets
