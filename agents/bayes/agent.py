"""The adaptive agent."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamgym import checks
from beamgym.agents.base import STOP, RankingAgent, at_most
from beamgym.agents.bayes import model
from beamgym.agents.bayes.columns import NO_BEAM, grouped_beams, independent_aps, to_beams, to_columns
from beamgym.agents.bayes.geometry import imagined_levels
from beamgym.agents.bayes.hearing import Hearing
from beamgym.agents.bayes.places import placed, places_of
from beamgym.agents.bayes.planning import PADDING, PROBES_ONLY, SERVES, Aim
from beamgym.agents.bayes.posterior import MEAN, Model
from beamgym.agents.bayes.prior import K, Prior, Sweeps, imagined_prior, learn_prior
from beamgym.envs.game import Game
from beamgym.envs.observation import View
from beamgym.envs.rules import Rules
from beamgym.options import option
from beamgym.task import Task

_MAX_SWEEPS, _MAX_CELLS = 30_000, 30_000_000
_TUNING_USERS = 400
_WIDER_FOR_ROUNDS, _WIDER_FOR_ESTIMATES, _WIDER_FOR_OPENING = 2, 4, 16  # times as many hypotheses
_CURIOSITY_PER_PROBE, _CURIOSITY_TO_NAME = 0.15, 1.0
_OVERSTATED_DB = 0.4  # heavy tails overstate small gains: of a worth w, about w²/(w + this) comes true
_JUMP = 0.003  # tracking: the chance that a slot has nothing to do with the last
_PERSISTENCE = 0.5  # the share of a user's difference from its components that lasts over the horizon
_WITHOUT_SURVEY = {"offset": 0.15, "extra": 0.1, "foreign": 0.999}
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
    columns: NDArray | None = field(init=False, repr=False, default=None)  # the beam in each; by default in order
    silence_db: float | None = field(init=False, repr=False, default=None)  # the survey's; by default the floor

    _expected = None  # tracking: (episodes, components), once a slot has been seen

    @property
    def one_shot(self) -> bool:  # type: ignore[override]
        return not self.fitted or not self.prior.moves

    def learn(self, task: Task) -> None:
        self._forget("_expected", "_rules", "_horizon", "_hearing", "_rounds", "_columns", "_roles", "_moves")
        rng, aps = np.random.default_rng(task.seed), task.layout.shape[0]
        if not task.online:
            aps = independent_aps(at_most(task.train.sweeps_db, _TUNING_USERS, rng)[:, : task.serving_beams], aps)
        groups = grouped_beams(task, aps)
        self.aps, self.columns, self.silence_db = len(groups), groups.ravel(), task.silence_db
        if task.online:
            levels = to_columns(imagined_levels(task, rng), self.columns)
            self.prior = imagined_prior(levels, self.aps, task.observation.position, rng)
            self.tuned = dict(_WITHOUT_SURVEY)
            return
        self.prior = learn_prior(_sweeps(task, self.columns, rng), self.aps, rng)
        hearing = Hearing.of(task.rules, task.floor_db)
        levels = to_columns(hearing.levels(at_most(task.val.sweeps_db, _TUNING_USERS, rng)), self.columns)
        aim = Aim(_roles(self.columns, task.serving_beams), self.hypotheses, 0.0)
        self.tuned = model.tune(self.prior, self.aps, hearing, aim, levels)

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
        self.tuned = self.tuned | {"foreign": min(self.tuned.get("foreign", _LEAST_FOREIGN), foreign)}
        self._forget()

    def check(self, beams: int) -> None:
        columns = checks.stored_array("columns", self._columns, (None,), "i")
        if not np.array_equal(np.sort(columns[columns != NO_BEAM]), np.arange(beams)):
            raise ValueError("its columns are not its beams")
        if self.aps < 1 or len(columns) % self.aps:
            raise ValueError("its APs are impossible")
        self.prior.check(self.aps, len(columns))
        checks.number("silence_db", self.silence_db or 0)
        for name, value in self.tuned.items():
            checks.number(name, value, 1e-6, 1 - 1e-6)

    def reset(self, keys: ArrayLike, game: Game | None = None) -> None:
        super().reset(keys, game)
        before = self._hearing
        for told in ("_rules", "_horizon", "_hearing"):
            vars(self).pop(told, None)
        if game:
            surveyed_db = game.floor_db if self.silence_db is None else self.silence_db
            drowning_db = game.silence_db if game.silence_db > surveyed_db else None
            self._rules, self._horizon = game.rules, game.horizon
            self._hearing = Hearing.of(game.rules, game.floor_db, drowning_db)
        if self._hearing != before:
            self._forget()

    def begin(self, view: View) -> None:
        self._repeats, self._rounds = np.zeros((len(view.probed), len(self._columns)), np.int32), []
        if view.age is None or view.last_db is None or np.isinf(view.age).all():
            self._expected = None
        else:  # only now do all of the last slot's reports show
            levels = to_columns(self._hearing.levels(np.where(view.age == 1, view.last_db, np.nan)), self._columns)
            posteriors, _ = model.weigh(self._model[0], levels, self._at_start)
            self._expected = np.ascontiguousarray((1 - _JUMP) * (posteriors @ self._moves) + _JUMP * self._model[1])
        self._at_start: NDArray = self._beliefs(view)

    def plan(self, view: View, count: int) -> NDArray:
        aim, levels, beliefs = self._aim(count, view.left.max() > count), self._levels(view), self._at_start
        np.maximum(self._repeats, to_columns(view.probed, self._columns), out=self._repeats)
        if view.probed.any() or beliefs is not self._model[1]:
            chosen, worth_db = model.plan(self._model[0], levels, beliefs, aim, self._repeats, count, view.left > 0)
        else:  # the same for every user, so it can afford many more hypotheses
            if (key := (count, aim.curiosity)) not in self._openings:
                aim = aim._replace(hypotheses=_WIDER_FOR_OPENING * self.hypotheses)
                self._openings[key] = model.plan(self._model[0], levels[:1], beliefs, aim, self._repeats[:1], count)
            chosen, worth_db = (part.repeat(len(levels), axis=0) for part in self._openings[key])
            self._repeats[:] = np.bincount(chosen[0], minlength=levels.shape[1])
        beams = self._columns[chosen]
        self._rounds.append(beams)
        return np.where(_worth_its_price(worth_db, self._rules), beams, STOP) if self.layout.stop else beams

    def estimate_db(self, view: View) -> NDArray:
        levels, fitted_horizon = self._posterior(view)[0], self.fitted_on.options.get("horizon")
        if self.prior.ahead is not None and fitted_horizon:
            posteriors = model.weigh(self._model[0], self._levels(view), self._beliefs(view))[0].astype(np.float32)
            now, ahead = posteriors @ self.prior.components[:, MEAN].clip(0), posteriors @ self.prior.ahead
            levels += min(self._horizon / fitted_horizon, 1) * (
                ahead + K.get("rho", _PERSISTENCE) * (levels - now) - levels
            )
        return to_beams(levels, self._columns) + self.fitted_on.floor_db

    def posterior(self, obs: NDArray) -> tuple[NDArray, NDArray]:
        """What the agent believes of every beam now.

        Args:
            obs: One observation, or a batch as (episodes, features).

        Returns:
            Each beam's expected level and its standard deviation, in dB, as (beams,) or (episodes, beams).
        """
        mean, variance = (to_beams(part, self._columns) for part in self._posterior(self.view(np.atleast_2d(obs))))
        mean_db, deviation_db = mean + self.fitted_on.floor_db, np.sqrt(variance)
        return (mean_db, deviation_db) if np.ndim(obs) > 1 else (mean_db[0], deviation_db[0])

    def _aim(self, count: int, has_later_round: bool) -> Aim:
        """What a probe tells counts only if something can still be done with it, and more in a large round."""
        curiosity = K.get("curc", _CURIOSITY_TO_NAME) if self._rules.serve == "chosen" else 0.0
        if has_later_round:
            curiosity = (
                K.get("cur", _CURIOSITY_PER_PROBE)
                * count
                * (count > 1 or self.layout.beams > self.layout.serving_beams or K.get("always", 0))
            )
        return Aim(self._roles, self.hypotheses * (_WIDER_FOR_ROUNDS if count > 1 else 1), float(curiosity))

    def _posterior(self, view: View) -> tuple[NDArray, NDArray]:
        hypotheses = _WIDER_FOR_ESTIMATES * self.hypotheses
        return model.estimate(self._model[0], self._levels(view), self._beliefs(view), hypotheses)

    def _beliefs(self, view: View) -> NDArray:
        """The weight of each component before any report, as (1, components) or (episodes, components)."""
        beliefs = self._model[1] if self._expected is None else self._expected
        if view.position_m is None or self.prior.places is None:
            return beliefs
        return placed(beliefs, self.prior.places, view.position_m, self._rules.position_error_m or 0)

    def _levels(self, view: View) -> NDArray:
        return to_columns(self._hearing.levels_in(view, self._rounds), self._columns)

    def _forget(self, *more: str) -> None:
        for derived in ("_model", "_openings", *more):
            vars(self).pop(derived, None)

    @cached_property
    def _rules(self) -> Rules:
        """Those of the fit, until it is told a game. So it is with the next two."""
        options = self.fitted_on.options
        return Rules(**{each.name: options[each.name] for each in fields(Rules) if each.name in options})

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
    def _columns(self) -> NDArray:
        return np.arange(self.read_beams) if self.columns is None else self.columns

    @cached_property
    def _roles(self) -> NDArray:
        return _roles(self._columns, self.layout.serving_beams)

    @cached_property
    def _model(self) -> tuple[Model, NDArray]:
        return model.build(self.prior, self.aps, self.tuned, self._hearing)

    @cached_property
    def _openings(self) -> dict[tuple[int, float], tuple[NDArray, NDArray]]:
        return {}

    @cached_property
    def _moves(self) -> Any:
        from scipy.sparse import csr_array

        source, target, probability = self.prior.moves
        return csr_array((probability.astype(float), (source, target)), shape=2 * self.prior.shares.shape)


def _sweeps(task: Task, columns: NDArray, rng: np.random.Generator) -> Sweeps:
    """As much of the training survey as can be used. Under a horizon, those are the slots whose route goes on."""
    (sweeps_db, _, routes, positions_m), horizon = task.train, task.horizon
    rows, limit = np.arange(len(sweeps_db)), min(_MAX_SWEEPS, _MAX_CELLS // task.beams)
    if routes is not None and horizon:
        rows = np.flatnonzero(routes[horizon:] == routes[:-horizon])
        if not rows.size:
            raise ValueError(f"no surveyed route lasts for a horizon of {horizon} slots: raise survey_size")
    rows = at_most(rows, limit, rng) if routes is None else rows[:limit]

    def levels(rows: NDArray) -> NDArray:
        return to_columns(sweeps_db[rows] - np.float32(task.floor_db), columns)

    return Sweeps(
        levels(rows),
        None if routes is None else routes[rows],
        levels(rows + horizon) if horizon else None,
        None if positions_m is None else positions_m[rows],
        task.rules.position_error_m or 0,
    )


def _roles(columns: NDArray, serving_beams: int) -> NDArray:
    return np.select([columns == NO_BEAM, columns < serving_beams], [PADDING, SERVES], PROBES_ONLY)


def _worth_its_price(worth_db: NDArray, rules: Rules) -> NDArray:
    """Which probes of each user's round to make: as many of the first as gain the most, after their prices."""
    gains_db = np.square(worth_db) / (worth_db + K.get("over", _OVERSTATED_DB))
    net_db = np.cumsum(gains_db - rules.probe_cost_db, axis=1) - rules.round_cost_db
    best_from_here_db = np.maximum.accumulate(net_db[:, ::-1], axis=1)[:, ::-1]
    return best_from_here_db >= net_db.max(axis=1, keepdims=True, initial=0)
