"""The adaptive agent."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beamgym import checks
from beamgym.agents.base import RankingAgent, at_most
from beamgym.agents.bayes.planning import decide
from beamgym.agents.bayes.posterior import Model, f32, weigh_each
from beamgym.agents.bayes.prior import Prior, learn_prior
from beamgym.compiled import chunks, threaded
from beamgym.envs.observation import View
from beamgym.options import option
from beamgym.task import Task

_MAX_SWEEPS, _MAX_CELLS = 30_000, 30_000_000
# Shift, deviation of the AP's common offset, and extra deviation of each beam, in the prior's units.
_CHANGED, _BLOCKED = (0.0, 0.6, 0.5), (-2.2, 0.8, 0.6)
_STATE_ODDS = np.array([[0.97, 0.025, 0.005], [0.5, 0.25, 0.25]])
_CHOICES = {  # tuned on the validation survey, starting from the first of each
    "offset": (0.05, 0.02, 0.1, 0.2, 0.4, 0.8),
    "extra": (0.05, 0.02, 0.1, 0.2, 0.4),
    "coarse": (0.15, 0.4, 0.7, 0.9),
    "changed": (0.25, 0.5, 0.8),  # never less: the survey cannot show what will change after it
}
_TUNING_USERS, _TUNING_PROBES = 400, 8
_JUMP = 0.003  # tracking: the chance that a slot has nothing to do with the last


@dataclass(eq=False)
class Bayes(RankingAgent):
    """Keeps a posterior over whole sweeps, and probes where it expects to gain most. When tracking, it is a filter.

    Example:
        >>> beamgym.evaluate(Bayes(), "cell", probes=8, survey_size=300, episodes=50).mean_gap_db < 2
        True
    """

    ranks_by_level = True
    hypotheses: int = option(64, "How many components of the posterior each decision looks at.", checks.integer)
    prior: Prior = field(init=False, repr=False)
    tuned: dict[str, float] = field(init=False, repr=False)
    aps: int = field(init=False, repr=False)
    noise_db: float = field(init=False, repr=False)
    step_db: float = field(init=False, repr=False)

    _beliefs = None  # tracking: (episodes, components), once a slot has been seen

    @property
    def one_shot(self) -> bool:  # type: ignore[override]
        return not self.fitted or not self.prior.moves

    def learn(self, task: Task) -> None:
        rng = np.random.default_rng(task.seed)
        survey, limit = task.train, min(_MAX_SWEEPS, _MAX_CELLS // task.beams)
        sweeps_db = at_most(survey.sweeps_db, limit, rng) if survey.routes is None else survey.sweeps_db[:limit]
        self.aps, self.noise_db, self.step_db = task.layout.shape[0], task.noise_db, task.step_db
        self.prior = learn_prior(
            sweeps_db - f32(task.floor_db), self.aps, None if survey.routes is None else survey.routes[:limit], rng
        )
        for derived in ("_beliefs", "_by_beam", "_model", "_openings", "_moves"):
            vars(self).pop(derived, None)
        self.tuned = self._tune(at_most(task.val.sweeps_db, _TUNING_USERS, rng) - f32(task.floor_db))

    def check(self, beams: int) -> None:
        self.prior.check(beams)
        if self.aps < 1 or beams % self.aps or min(self.noise_db, self.step_db) < 0:
            raise ValueError("its APs or report errors are impossible")
        for name in _CHOICES:
            checks.number(name, self.tuned[name], 1e-6, 1 - 1e-6)

    def begin(self, view: View) -> None:
        self._repeats = np.zeros(view.probed.shape, np.int32)
        if view.age is None or view.last_db is None or np.isinf(view.age).all():
            self._beliefs = None
            return
        # Only now do all of the last slot's reports show.
        levels = self._levels(np.where(view.age == 1, view.last_db, np.nan))
        posteriors, _ = _weigh(self._model[0], levels, self._current_beliefs())
        self._beliefs = np.ascontiguousarray((1 - _JUMP) * (posteriors @ self._moves) + _JUMP * self._model[1])

    def plan(self, view: View, count: int) -> NDArray:
        model, levels, beliefs = self._model[0], self._levels(view.reports_db), self._current_beliefs()
        if view.probed.any() or self._beliefs is not None:
            np.maximum(self._repeats, view.probed, out=self._repeats)
            return _decide(model, levels, beliefs, self.hypotheses, self._repeats, count)[0]
        if count not in self._openings:  # the same for every user, so it can afford every component
            self._openings[count] = _decide(model, levels[:1], beliefs, 2**40, self._repeats[:1], count)[0][0]
        self._repeats[:] = np.bincount(self._openings[count], minlength=levels.shape[1])
        return np.tile(self._openings[count], (len(levels), 1))

    def estimate_db(self, view: View) -> NDArray:
        return self._posterior(view)[0]

    def posterior(self, obs: NDArray) -> tuple[NDArray, NDArray]:
        """What the agent believes of every beam.

        Args:
            obs: One observation, or a batch as (episodes, features).

        Returns:
            Each beam's expected level and its standard deviation, in dB, as (beams,) or (episodes, beams).
        """
        mean_db, deviation_db = self._posterior(self.view(np.atleast_2d(obs)))
        return (mean_db, deviation_db) if np.ndim(obs) > 1 else (mean_db[0], deviation_db[0])

    def _posterior(self, view: View) -> tuple[NDArray, NDArray]:
        levels, repeats = self._levels(view.reports_db), view.probed.astype(np.int32)
        _, mean, variance = _decide(self._model[0], levels, self._current_beliefs(), 4 * self.hypotheses, repeats, 0)
        return mean + self.fitted_on.floor_db, np.sqrt(variance)

    def _current_beliefs(self) -> NDArray:
        return self._model[1] if self._beliefs is None else self._beliefs

    def _levels(self, reports_db: NDArray) -> NDArray:
        """Over the floor, with −1 for no report."""
        return np.where(np.isnan(reports_db), -1, np.maximum(reports_db - self.fitted_on.floor_db, 0)).astype(f32)

    def _tune(self, sweeps: NDArray) -> dict[str, float]:
        """Search the validation sweeps, then choose the settings under which the reports heard were likeliest."""
        tuned = {name: choices[0] for name, choices in _CHOICES.items()}
        levels = np.full_like(sweeps, -1)
        users, repeats = np.arange(len(sweeps)), np.zeros(sweeps.shape, np.int32)
        model, beliefs = self._model_with(tuned)
        for _ in range(_TUNING_PROBES):
            beams = _decide(model, levels, beliefs, self.hypotheses, repeats, 1)[0][:, 0]
            levels[users, beams] = np.maximum(sweeps[users, beams], 0)

        def log_likelihood(settings: dict[str, float]) -> float:
            model, beliefs = self._model_with(settings)
            return float(np.log(_weigh(model, levels, beliefs)[1]).sum())

        for name, choices in 2 * list(_CHOICES.items()):
            tuned = max((tuned | {name: choice} for choice in choices), key=log_likelihood)
        return tuned

    def _model_with(self, tuned: dict[str, float]) -> tuple[Model, NDArray]:
        """The model, and the prior weight of each component as (1, components)."""
        prior = self.prior
        states = np.array([(0, tuned["offset"], tuned["extra"]), _CHANGED, _BLOCKED]) * prior.unit_db
        states[:, 1:] **= 2
        states[1:, 1:] += states[0, 1:]
        model = Model(
            prior.components,
            self._by_beam,
            prior.shared,
            states.astype(f32),
            _STATE_ODDS,
            np.array([1 - tuned["changed"], tuned["changed"]]),
            prior.components.shape[2] // self.aps,
            f32(self.noise_db**2 + self.step_db**2 / 12 + (0.02 * prior.unit_db) ** 2),
            f32(self.noise_db**2),
            f32(max(self.step_db / 2, 1e-3)),
        )
        return model, (prior.shares * np.where(prior.is_coarse, tuned["coarse"], 1 - tuned["coarse"]))[None]

    @cached_property
    def _model(self) -> tuple[Model, NDArray]:
        return self._model_with(self.tuned)

    @cached_property
    def _by_beam(self) -> NDArray:
        return np.ascontiguousarray(self.prior.components.transpose(2, 1, 0))

    @cached_property
    def _openings(self) -> dict[int, NDArray]:
        return {}

    @cached_property
    def _moves(self) -> Any:
        from scipy.sparse import csr_array

        source, target, probability = self.prior.moves
        return csr_array((probability.astype(float), (source, target)), shape=2 * self.prior.shares.shape)


def _decide(
    model: Model, levels: NDArray, beliefs: NDArray, hypotheses: int, repeats: NDArray, count: int
) -> tuple[NDArray, ...]:
    users, beams = levels.shape
    outputs = repeats, np.empty((users, count), np.int64), *np.empty((2, users, 0 if count else beams))
    threaded(
        lambda p: decide(model, levels[p], _part(beliefs, p), hypotheses, *(o[p] for o in outputs)), chunks(users, 32)
    )
    return outputs[1:]


def _weigh(model: Model, levels: NDArray, beliefs: NDArray) -> tuple[NDArray, NDArray]:
    posteriors, totals = np.empty((len(levels), beliefs.shape[1])), np.empty(len(levels))
    threaded(
        lambda p: weigh_each(model, levels[p], _part(beliefs, p), posteriors[p], totals[p]), chunks(len(levels), 32)
    )
    return posteriors, totals


def _part(beliefs: NDArray, part: slice) -> NDArray:
    return beliefs if len(beliefs) == 1 else beliefs[part]
