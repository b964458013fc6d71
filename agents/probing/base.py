"""What the agents with probes of their own share."""

import math
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamgym.agents.base import RankingAgent, leading_probes, top_unprobed
from beamgym.games.observation import View
from beamgym.games.spec import Game

PRIOR_WEIGHT = 0.5  # in dB of report, for each nat of a network's log-odds and each dB² of report error


@dataclass(eq=False)
class ProbingAgent(RankingAgent):
    """Starts with its own probes, ranks the serving beams by their reports, and confirms the top K.

    The first probes fill as many whole rounds as fit in two thirds of the budget, and at least one.
    """

    uses_probe_only: ClassVar[bool] = True
    probing_codebook: NDArray = field(init=False, repr=False)

    @property
    def set_b(self) -> NDArray:
        """The indices of the probes that it starts with."""
        return np.arange(self.layout.serving_beams, self.read_beams)

    def first_probes(self, game: Game) -> int:
        """How many probes it starts with in this game. Raises `ValueError` if it cannot play it."""
        count = leading_probes(game.rounds)
        if count == game.probes and game.serve != "chosen":
            raise ValueError('its own probes cannot serve, so it needs a second round, or serve="chosen"')
        return count

    def reset(self, keys: ArrayLike, game: Game | None = None) -> None:
        super().reset(keys, game)
        if game and game.probes <= len(self.set_b) and game.serve != "chosen":
            raise ValueError(
                f"it starts with {len(self.set_b)} probes that cannot serve, so {game.probes} in all are too few: "
                "fit it for this schedule"
            )

    def scores(self, view: View) -> NDArray:
        """(episodes, serving beams), higher for the beams that are likelier to be best."""
        raise NotImplementedError

    def plan(self, view: View, count: int) -> NDArray:
        made = self.probes - int(view.left[0])
        first = np.tile(self.set_b[made : made + count], (len(view.left), 1))
        if first.shape[1] == count:
            return first
        return np.hstack([first, self.confirming(view, count - first.shape[1])])

    def confirming(self, view: View, count: int) -> NDArray:
        """The serving beams to probe next, as (episodes, count)."""
        return top_unprobed(self.scores(view), view.probed[:, : self.layout.serving_beams], count)

    def estimate_db(self, view: View) -> NDArray:
        return confirmed_db(view, self.scores(view), self.score_weight_db)

    @property
    def score_weight_db(self) -> float:
        """What a unit of score is worth beside a confirming report."""
        return 1e-3


def confirmed_db(view: View, scores: NDArray, score_weight_db: float) -> NDArray:
    """The scores; or, once there are any, the confirming reports, with the scores as far as they still count."""
    reports_db = view.reports_db[:, : scores.shape[1]]
    confirmed = ~np.isnan(reports_db)
    weighed_db = np.where(confirmed, reports_db + score_weight_db * scores, -np.inf)
    return np.where(confirmed.any(axis=1, keepdims=True), weighed_db, scores)


def report_error_db(game: Game) -> float:
    return math.hypot(game.noise_db, game.rules.bias_db, game.step_db / 12**0.5)
