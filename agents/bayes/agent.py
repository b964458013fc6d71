"""The adaptive agent."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamgym import checks
from beamgym.agents.base import STOP, RankingAgent, at_most, last_slot_db
from beamgym.agents.bayes import inference, model
from beamgym.agents.bayes.columns import NO_BEAM, Columns, grouped_beams, independent_aps
from beamgym.agents.bayes.geometry import imagined_levels
from beamgym.agents.bayes.hearing import Hearing
from beamgym.agents.bayes.motion import LOOKS_BACK
from beamgym.agents.bayes.opening import best_opening
from beamgym.agents.bayes.places import placed, places_of
from beamgym.agents.bayes.posterior import Model
from beamgym.agents.bayes.prior import Prior, imagined_prior, learn_prior
from beamgym.games.observation import View
from beamgym.games.rules import Rules
from beamgym.games.spec import Game
from beamgym.options import option
from beamgym.task import Task

_TUNING_USERS, _TRIAL_USERS = 400, 1000
_OVERSTATED_DB = 0.4  # heavy tails overstate small gains: of a worth w, about w²/(w + this) comes true
_JUMP = 0.003  # tracking: the chance that a slot has nothing to do with the last
_WITHOUT_SURVEY = {"offset": 0.15, "extra": 0.1, "coarse": 0.15, "changed": 0.25, "foreign": 0.999}
_USERS_TO_TRUST, _LEAST_FOREIGN = 50, 0.05  # online: after this many, the next is as likely like them as not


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

    @property
    def one_shot(self) -> bool:  # type: ignore[override]
        return not self.fitted or not self.prior.moves

    def learn(self, task: Task) -> None:
        self._forget("_expected", "_past", "_rules", "_horizon", "_hearing", "_rounds", "_columns", "_moves")
        rng, aps = np.random.default_rng(task.seed), task.layout.shape[0]
        if not task.online:
            aps = independent_aps(at_most(task.train.sweeps_db, _TUNING_USERS, rng)[:, : task.serving_beams], aps)
        groups = grouped_beams(task, aps)
        self.aps, self.columns, self.silence_db = len(groups), groups.ravel(), task.silence_db
        self._columns, self.opening = Columns.of(self.aps, self.columns, task.serving_beams), None
        if task.online:
            levels = self._columns.arranged(imagined_levels(task, rng))
            self.prior = imagined_prior(levels, self.aps, task.observation.position, rng)
            self.tuned = dict(_WITHOUT_SURVEY)
            return
        self.prior = learn_prior(task, self._columns, rng)
        self._hearing = Hearing.of(task.rules, task.floor_db)
        judges = self._columns.arranged(self._hearing.levels(rng.permutation(task.val.sweeps_db)[:_TRIAL_USERS]))
        self.tuned = model.tune(self.prior, self._columns, self._hearing, self.hypotheses, judges[:_TUNING_USERS])
        if not self.prior.moves and self.prior.places is None:  # or else each user has an opening of its own
            self.opening = best_opening(task, *self._model, self._columns, self.hypotheses, judges)

    def update(self, obs: NDArray) -> None:
        """Remember what these users' reports told, for later users who are like them. A filter stays as it is.

        Args:
            obs: (episodes, features), the final observations.
        """
        if self.prior.moves:
            return
        view = self.view(obs)
        means, variances = self._posterior(view)
        places = None if view.position_m is None else places_of(view.position_m, self._rules.position_error_m or 0)
        self.prior.remember(means, np.sqrt(variances), places)
        foreign = max(_USERS_TO_TRUST / (_USERS_TO_TRUST + self.prior.remembered), _LEAST_FOREIGN)
        self.tuned = self.tuned | {"foreign": min(self.tuned["foreign"], foreign)}
        self._forget()

    def check(self, beams: int) -> None:
        columns = checks.stored_array("columns", self.columns, (None,), "i")
        if not np.array_equal(np.sort(columns[columns != NO_BEAM]), np.arange(beams)):
            raise ValueError("its columns are not its beams")
        if self.aps < 1 or len(columns) % self.aps:
            raise ValueError("its APs are impossible")
        self.prior.check(self.aps, len(columns))

    def reset(self, keys: ArrayLike, game: Game | None = None) -> None:
        super().reset(keys, game)
        before = self._hearing
        for told in ("_rules", "_horizon", "_hearing"):
            vars(self).pop(told, None)
        if game:
            drowning_db = game.silence_db if game.silence_db > self.silence_db else None
            self._rules, self._horizon = game.rules, game.horizon
            self._hearing = Hearing.of(game.rules, game.floor_db, drowning_db)
        if self._hearing != before:
            self._forget()

    def begin(self, view: View) -> None:
        self._repeats, self._rounds = np.zeros((len(view.probed), len(self._columns.beams)), np.int32), []
        if (last_db := last_slot_db(view, np.nan)) is None:
            self._expected, self._past = None, []
        else:
            levels = self._columns.arranged(self._hearing.levels(last_db))
            posteriors, _ = inference.weigh(self._model[0], levels, self._at_start)
            self._past = [posteriors, *self._past][: max(LOOKS_BACK)] if self.prior.forecaster else []
            self._expected = np.ascontiguousarray((1 - _JUMP) * (posteriors @ self._moves) + _JUMP * self._model[1])
        self._at_start: NDArray = self._beliefs(view)

    def plan(self, view: View, count: int) -> NDArray:
        made, users = self.probes - view.left.max(), len(view.left)
        np.maximum(self._repeats, self._columns.arranged(view.probed), out=self._repeats)
        if made or self._at_start is not self._model[1]:
            levels, searching = self._levels(view), view.left > 0
            repeats = self._repeats.copy()
            chosen, worth_db = inference.plan(
                self._model[0], levels, self._at_start, self.hypotheses, repeats, count, searching
            )
        else:
            if count not in self._first_rounds:
                self._first_rounds[count] = inference.first_round(*self._model, count)
            chosen, worth_db = (part.repeat(users, axis=0) for part in self._first_rounds[count])
        beams = self._columns.beams[chosen]
        is_made = _worth_its_price(worth_db, self._rules) if self.layout.stop else np.True_
        if is_made.all() and (blind := self._blind(made, count)) is not None:
            beams[:] = blind
        np.add.at(self._repeats, (np.arange(users)[:, None], self._columns.of_beam[beams]), 1)
        self._rounds.append(beams)
        return np.where(is_made, beams, STOP)

    def estimate_db(self, view: View) -> NDArray:
        levels, forecaster = self._posterior(view)[0], self.prior.forecaster
        if forecaster:
            now, _ = inference.weigh(self._model[0], self._levels(view), self._beliefs(view))
            levels += min(self._horizon / forecaster.horizon, 1) * (
                forecaster.predict(levels, [now, *self._past]) - levels
            )
        return levels[:, self._columns.of_beam] + self.fitted_on.floor_db

    def posterior(self, obs: NDArray) -> tuple[NDArray, NDArray]:
        """What the agent believes of every beam now.

        Args:
            obs: One observation, or a batch as (episodes, features).

        Returns:
            Each beam's expected level and its standard deviation, in dB, as (beams,) or (episodes, beams).
        """
        mean, variance = (part[:, self._columns.of_beam] for part in self._posterior(self.view(np.atleast_2d(obs))))
        mean_db, deviation_db = mean + self.fitted_on.floor_db, np.sqrt(variance)
        return (mean_db, deviation_db) if np.ndim(obs) > 1 else (mean_db[0], deviation_db[0])

    def _blind(self, made: int, count: int) -> NDArray | None:
        """This round of the opening, which holds only for the schedule on which it was tried."""
        if self.opening is None or made + count > len(self.opening) or self._schedule != self.fitted_on.rounds:
            return None
        can_be_used = len(self.opening) < self.probes or self._rules.serve == "chosen"
        return self.opening[made : made + count] if can_be_used else None

    def _posterior(self, view: View) -> tuple[NDArray, NDArray]:
        return inference.estimate(self._model[0], self._levels(view), self._beliefs(view), self.hypotheses)

    def _beliefs(self, view: View) -> NDArray:
        """The weight of each component before any report, as (1, components) or (episodes, components)."""
        beliefs = self._model[1] if self._expected is None else self._expected
        if view.position_m is None or self.prior.places is None:
            return beliefs
        return placed(beliefs, self.prior.places, view.position_m, self._rules.position_error_m or 0)

    def _levels(self, view: View) -> NDArray:
        return self._columns.arranged(self._hearing.levels_in(view, self._rounds))

    def _forget(self, *more: str) -> None:
        for derived in ("_model", "_first_rounds", *more):
            vars(self).pop(derived, None)

    @cached_property
    def _rules(self) -> Rules:
        """Those of the fit, until it is told a game. So it is with the next two."""
        return self.fitted_on.rules

    @cached_property
    def _horizon(self) -> int:
        return self.fitted_on.options.get("horizon", 0)

    @cached_property
    def _hearing(self) -> Hearing:
        return Hearing.of(self._rules, self.fitted_on.floor_db)

    @cached_property
    def _rounds(self) -> list[NDArray]:
        return []

    @cached_property
    def _expected(self) -> NDArray | None:
        """When tracking, the (episodes, components) that the last slot leads it to expect."""
        return None

    @cached_property
    def _past(self) -> list[NDArray]:
        """Under a horizon, the posteriors of the last few slots, the latest first."""
        return []

    @cached_property
    def _columns(self) -> Columns:
        return Columns.of(self.aps, self.columns, self.layout.serving_beams)

    @cached_property
    def _model(self) -> tuple[Model, NDArray]:
        return model.build(self.prior, self._columns, self.tuned, self._hearing)

    @cached_property
    def _first_rounds(self) -> dict[int, tuple[NDArray, NDArray]]:
        return {}

    @cached_property
    def _moves(self) -> Any:
        from scipy.sparse import csr_array

        source, target, probability = self.prior.moves
        return csr_array((probability.astype(float), (source, target)), shape=2 * self.prior.shares.shape)


def _worth_its_price(worth_db: NDArray, rules: Rules) -> NDArray:
    """Which probes of each user's round to make: as many of the first as gain the most, after their prices."""
    gains_db = np.square(worth_db) / (worth_db + _OVERSTATED_DB)
    net_db = np.cumsum(gains_db - rules.probe_cost_db, axis=1) - rules.round_cost_db
    best_from_here_db = np.maximum.accumulate(net_db[:, ::-1], axis=1)[:, ::-1]
    return best_from_here_db >= net_db.max(axis=1, keepdims=True, initial=0)
