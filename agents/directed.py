"""Random search, and the D-MIMO paper's directed search around any imputer."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beamgym import checks
from beamgym.agents.base import BlindFirstAgent, RankingAgent, RoundAgent, leading_probes, shuffled_beams, top_unprobed
from beamgym.agents.imputers.calling import check_imputer, fit_imputer, imputed_db
from beamgym.agents.imputers.masking import Masking
from beamgym.agents.learning.coverage import greedy_cover
from beamgym.games.observation import View
from beamgym.options import option
from beamgym.task import Task


@dataclass(eq=False)
class RandomSearch(RoundAgent):
    """Probes distinct beams at random.

    Example:
        >>> beamgym.evaluate(RandomSearch(), "dmimo", probes=16, episodes=50).mean_gap_db > 5
        True
    """

    def begin(self, view: View) -> None:
        self._order = shuffled_beams(self.keys, view.probed.shape[1], self.probes)

    def plan(self, view: View, count: int) -> NDArray:
        made = self.probes - view.left[0]
        return self._order[:, made : made + count]


@dataclass(eq=False)
class DirectedSearch(BlindFirstAgent, RankingAgent):
    """A blind first round; before each later one, impute the unprobed beams and probe the strongest of them.

    When every probe is reported at once, the first half of them is the first round. If the imputer's `fit` takes
    `masking`, it gets the first round's `Masking`, to draw masks of its own.

    Example:
        >>> from sklearn.impute import SimpleImputer
        >>> beamgym.evaluate(DirectedSearch(SimpleImputer()), "cell", probes=[4, 4], episodes=50).mean_gap_db < 3
        True
    """

    ranks_by_level = True
    imputer: Any = option(None, "Has `fit` and `transform` on (users, beams) arrays in dB, where NaN means unprobed.")
    fit_on: str = option(
        "complete",
        'It is fitted on the survey\'s "complete" sweeps, or on copies "masked" as the first round would leave them.',
        checks.one_of,
        ("complete", "masked"),
    )
    oversample: int = option(1, "The masked copies of each sweep.", checks.integer)
    first: str | Sequence[int] = option(
        "random",
        'The first round: "random"; a list of beams; or "cover", the beams that together serve the survey best.',
    )
    cover: list[int] = field(default_factory=list, init=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._last_reports_db: NDArray | None = None
        check_imputer(self.imputer)
        if isinstance(self.first, str):
            checks.one_of("first (or a list of beams)", self.first, ("random", "cover"))
        else:
            self.first = list(checks.integers("first", self.first, low=0))

    @property
    def starts_afresh(self) -> bool:
        return super().starts_afresh and type(self.imputer).__module__.startswith("beamgym.")

    def learn(self, task: Task) -> None:
        self._last_reports_db = None
        size = _first_round(task.game.rounds)
        sweeps_db = task.train.sweeps_db
        if self.first == "cover":
            self.cover = greedy_cover(sweeps_db, min(size, task.game.beams)).tolist()
            masking = Masking(len(self.cover), self.cover, task.seed)
        elif isinstance(self.first, str):
            masking = Masking(min(size, task.game.beams), seed=task.seed)
        elif max(self.first) >= task.game.beams or (len(self.first) != size and max(task.game.rounds) > 1):
            raise ValueError(f"first must list the {size} beams of the first round, each below {task.game.beams}")
        else:
            masking = Masking(len(self.first), self.first, task.seed)
        if self.fit_on == "masked":
            rows_db, _ = masking.copies(sweeps_db, self.oversample)
        else:
            rows_db = sweeps_db.copy()
        fit_imputer(self.imputer, rows_db, masking)

    def check(self, beams: int) -> None:
        self.imputer.check(beams)

    def blind(self, beams: int, rounds: tuple[int, ...]) -> NDArray:
        if self.first == "random":
            return shuffled_beams(self.keys, beams, _first_round(rounds))
        first = self.cover if self.first == "cover" else self.first
        return np.tile(np.resize(first, max(len(first), rounds[0])), (len(self.keys), 1))

    def directed(self, view: View, count: int) -> NDArray:
        return top_unprobed(self.estimate_db(view), view.probed, count)

    def estimate_db(self, view: View) -> NDArray:
        if self._last_reports_db is not None and np.array_equal(self._last_reports_db, view.reports_db, equal_nan=True):
            return self._filled_db  # ranking and planning ask the same question, and imputers can be slow
        self._filled_db: NDArray = imputed_db(self.imputer, view.reports_db)
        self._last_reports_db = view.reports_db
        return self._filled_db


def _first_round(rounds: tuple[int, ...]) -> int:
    return rounds[0] if max(rounds) > 1 else leading_probes(rounds, 0.5)
