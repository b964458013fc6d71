"""The adaptive agent."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamgym import checks
from beamgym.agents.base import STOP, RankingAgent, at_most, last_slot_db
from beamgym.agents.bayes import inference
from beamgym.agents.bayes.columns import NO_BEAM, Columns, grouped_beams, independent_aps
from beamgym.agents.bayes.geometry import imagined_levels
from beamgym.agents.bayes.model import Searcher, tune
from beamgym.agents.bayes.motion import LOOKS_BACK
from beamgym.agents.bayes.opening import best_opening
from beamgym.agents.bayes.places import placed, places_of
from beamgym.agents.bayes.prior import Prior, imagined_prior, learn_prior
from beamgym.agents.bayes.reports import ReportModel
from beamgym.games.observation import View
from beamgym.games.rules import Rules
from beamgym.games.spec import Game
from beamgym.options import option
from beamgym.task import Task

_TUNING_USERS = 400
_TRIAL_USERS = 1000
_OVERSTATED_DB = 0.4  # heavy tails overstate small gains: of a worth w, about w²/(w + this) comes true
_JUMP = 0.003  # tracking: the chance that a slot has nothing to do with the last
_WITHOUT_SURVEY = {"offset": 0.15, "extra": 0.1, "coarse": 0.15, "changed": 0.25, "foreign": 0.999}
_USERS_TO_TRUST = 50  # online: after this many, the next is as likely like them as not
_LEAST_FOREIGN = 0.05


@dataclass(eq=False)
class Bayes(RankingAgent):
    """Keeps a posterior over whole sweeps, and probes where it expects to gain most. When tracking, it is a filter.

    It uses probe-only beams and positions, stops when a probe is not worth its price, and learns online.

    Example:
        >>> beamgym.evaluate(Bayes(), "cell", probes=8, survey_size=300, episodes=50).mean_gap_db < 2
        True
    """

    ranks_by_level = True
    uses_probe_only = True
    hypotheses: int = option(64, "How many components of the posterior each decision looks at.", checks.integer)
    prior: Prior = field(init=False, repr=False)
    tuned: dict[str, float] = field(init=False, repr=False)
    aps: int = field(init=False, repr=False)  # the groups of columns
    columns: NDArray = field(init=False, repr=False)  # the beam in each
    silence_db: float = field(init=False, repr=False)  # the survey's
    opening: NDArray | None = field(init=False, repr=False, default=None)  # beams that are probed for what they tell

    def __post_init__(self) -> None:
        super().__post_init__()
        self._start_afresh()

    def _start_afresh(self) -> None:
        """Drop all that is not saved."""
        self._told_game: Game | None = None
        self._last_searcher: Searcher | None = None
        self._rounds: list[NDArray] = []  # the (episodes, probes) of each round so far
        self._expected: NDArray | None = None  # tracking: the (episodes, components) that the last slot leads to
        self._past: list[NDArray] = []  # under a horizon: the posteriors of the last few slots, the latest first

    @property
    def one_shot(self) -> bool:  # type: ignore[override]
        return not self.fitted or not self.prior.moves

    def learn(self, task: Task) -> None:
        self._start_afresh()
        game = task.game
        rng = np.random.default_rng(task.seed)
        aps = game.layout.shape[0]
        if not task.online:
            some_db = at_most(task.train.sweeps_db, _TUNING_USERS, rng)
            aps = independent_aps(some_db[:, : game.serving_beams], aps)
        groups = grouped_beams(game, aps)
        self.aps = len(groups)
        self.columns = groups.ravel()
        self.silence_db = game.silence_db
        self.opening = None
        columns = Columns.of(self.aps, self.columns, game.serving_beams)
        if task.online:
            levels = columns.arranged(imagined_levels(game, rng))
            self.prior = imagined_prior(levels, self.aps, game.observation.position, rng)
            self.tuned = dict(_WITHOUT_SURVEY)
            return

        self.prior = learn_prior(task, columns, rng)
        report_model = ReportModel.of(game.rules, game.floor_db)
        val_db = rng.permutation(task.val.sweeps_db)[:_TRIAL_USERS]
        val_levels = columns.arranged(report_model.levels(val_db))
        self.tuned = tune(self.prior, columns, report_model, self.hypotheses, val_levels[:_TUNING_USERS])
        if not self.prior.moves and self.prior.places is None:  # or else each user has an opening of its own
            searcher = Searcher(self.prior, columns, self.tuned, report_model)
            self.opening = best_opening(task, searcher, self.hypotheses, val_levels)

    def update(self, obs: NDArray) -> None:
        """Remember what these users' reports told, for later users who are like them. A filter stays as it is.

        Args:
            obs: (episodes, features), the final observations.
        """
        if self.prior.moves:
            return
        view = self.view(obs)
        means, variances = self._posterior(view)
        places = None
        if view.position_m is not None:
            places = places_of(view.position_m, self._rules.position_error_m or 0)
        self.prior.remember(means, np.sqrt(variances), places)
        foreign = max(_USERS_TO_TRUST / (_USERS_TO_TRUST + self.prior.remembered), _LEAST_FOREIGN)
        self.tuned = self.tuned | {"foreign": min(self.tuned["foreign"], foreign)}
        self._last_searcher = None

    def check(self, beams: int) -> None:
        columns = checks.stored_array("columns", self.columns, (None,), "i")
        if not np.array_equal(np.sort(columns[columns != NO_BEAM]), np.arange(beams)):
            raise ValueError("its columns are not its beams")
        if self.aps < 1 or len(columns) % self.aps:
            raise ValueError("its APs are impossible")
        self.prior.check(self.aps, len(columns))

    def reset(self, keys: ArrayLike, game: Game | None = None) -> None:
        super().reset(keys, game)
        self._told_game = game

    def begin(self, view: View) -> None:
        searcher = self._searcher
        self._repeats = np.zeros((len(view.probed), len(self.columns)), np.int32)
        self._rounds = []
        last_db = last_slot_db(view, np.nan)
        if last_db is None:
            self._expected = None
            self._past = []
        else:
            levels = searcher.columns.arranged(searcher.report_model.levels(last_db))
            posteriors, _ = inference.weigh(searcher.model, levels, self._at_start)
            if self.prior.forecaster:
                self._past = [posteriors, *self._past][: max(LOOKS_BACK)]
            moved = posteriors @ self.prior.move_matrix
            self._expected = np.ascontiguousarray((1 - _JUMP) * moved + _JUMP * searcher.beliefs)
        self._at_start: NDArray = self._beliefs(view)

    def plan(self, view: View, count: int) -> NDArray:
        searcher = self._searcher
        made = self.probes - view.left.max()
        users = len(view.left)
        np.maximum(self._repeats, searcher.columns.arranged(view.probed), out=self._repeats)
        if made or self._at_start is not searcher.beliefs:
            levels = self._levels(view)
            chosen, worth_db = inference.plan(
                searcher.model, levels, self._at_start, self.hypotheses, self._repeats.copy(), count, view.left > 0
            )
        else:
            chosen, worth_db = searcher.first_round(users, count)
        beams = searcher.columns.beams[chosen]
        is_made = _worth_its_price(worth_db, self._rules) if self.layout.stop else np.True_
        opening = self._opening_round(made, count)
        if opening is not None and is_made.all():
            beams[:] = opening
        np.add.at(self._repeats, (np.arange(users)[:, None], searcher.columns.of_beam[beams]), 1)
        self._rounds.append(beams)
        return np.where(is_made, beams, STOP)

    def estimate_db(self, view: View) -> NDArray:
        levels, _ = self._posterior(view)
        if forecaster := self.prior.forecaster:
            now, _ = inference.weigh(self._searcher.model, self._levels(view), self._beliefs(view))
            change = forecaster.predict(levels, [now, *self._past]) - levels
            levels += min(self._rules.horizon / forecaster.horizon, 1) * change
        return levels[:, self._searcher.columns.of_beam] + self.fitted_on.floor_db

    def posterior(self, obs: NDArray) -> tuple[NDArray, NDArray]:
        """What the agent believes of every beam now.

        Args:
            obs: One observation, or a batch as (episodes, features).

        Returns:
            Each beam's expected level and its standard deviation, in dB, as (beams,) or (episodes, beams).
        """
        means, variances = self._posterior(self.view(np.atleast_2d(obs)))
        of_beam = self._searcher.columns.of_beam
        mean_db = means[:, of_beam] + self.fitted_on.floor_db
        deviation_db = np.sqrt(variances[:, of_beam])
        if np.ndim(obs) == 1:
            return mean_db[0], deviation_db[0]
        return mean_db, deviation_db

    def _opening_round(self, made: int, count: int) -> NDArray | None:
        """This round of the opening, which holds only for the schedule on which it was tried."""
        if self.opening is None or made + count > len(self.opening) or self._schedule != self.fitted_on.rounds:
            return None
        can_be_used = len(self.opening) < self.probes or self._rules.serve == "chosen"
        return self.opening[made : made + count] if can_be_used else None

    def _posterior(self, view: View) -> tuple[NDArray, NDArray]:
        return inference.estimate(self._searcher.model, self._levels(view), self._beliefs(view), self.hypotheses)

    def _beliefs(self, view: View) -> NDArray:
        """The weight of each component before any report, as (1, components) or (episodes, components)."""
        beliefs = self._searcher.beliefs if self._expected is None else self._expected
        if view.position_m is None or self.prior.places is None:
            return beliefs
        return placed(beliefs, self.prior.places, view.position_m, self._rules.position_error_m or 0)

    def _levels(self, view: View) -> NDArray:
        searcher = self._searcher
        return searcher.columns.arranged(searcher.report_model.levels_in(view, self._rounds))

    @property
    def _rules(self) -> Rules:
        """Those of the fit, until it is told a game."""
        return (self._told_game or self.fitted_on).rules

    @property
    def _searcher(self) -> Searcher:
        """It is made again once the prior or the reports' errors have changed."""
        game = self._told_game
        new_noise_db = game.silence_db if game and game.silence_db > self.silence_db else None
        report_model = ReportModel.of(self._rules, (game or self.fitted_on).floor_db, new_noise_db)
        if self._last_searcher is None or self._last_searcher.report_model != report_model:
            columns = Columns.of(self.aps, self.columns, self.layout.serving_beams)
            self._last_searcher = Searcher(self.prior, columns, self.tuned, report_model)
        return self._last_searcher


def _worth_its_price(worth_db: NDArray, rules: Rules) -> NDArray:
    """Which probes of each user's round to make: as many of the first as gain the most, after their prices."""
    gains_db = np.square(worth_db) / (worth_db + _OVERSTATED_DB)
    net_db = np.cumsum(gains_db - rules.probe_cost_db, axis=1) - rules.round_cost_db
    best_from_here_db = np.maximum.accumulate(net_db[:, ::-1], axis=1)[:, ::-1]
    return best_from_here_db >= net_db.max(axis=1, keepdims=True, initial=0)
