"""Builds the model from a prior and a few settings, and runs its kernels on batches of users."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from beamgym.agents.bayes.hearing import Hearing
from beamgym.agents.bayes.hypotheses import estimate_each
from beamgym.agents.bayes.planning import Aim, plan_each
from beamgym.agents.bayes.posterior import Mixture, Model, f32, weigh_each
from beamgym.agents.bayes.prior import Prior
from beamgym.compiled import chunks, threaded

# Shift, deviation of the AP's common offset, and extra deviation of each beam, in the prior's units.
_CHANGED, _BLOCKED, _UNKNOWN = (0.0, 0.6, 0.5), (-2.2, 0.8, 0.6), (0.0, 0.3, 0.1)
# How likely an AP is as surveyed, changed, blocked or unknown: in a static, a changed and a foreign world.
_STATE_ODDS = np.array([[0.97, 0.02, 0.005, 0.005], [0.5, 0.2, 0.2, 0.1], [0, 0, 0, 1]])
# Tuned on the validation survey, starting from the first of each. The last three are never less than that, for a
# survey cannot show what will change after it.
CHOICES = {
    "offset": (0.05, 0.02, 0.1, 0.2, 0.4, 0.8),
    "extra": (0.05, 0.02, 0.1, 0.2, 0.4),
    "coarse": (0.4, 0.7, 0.9),
    "changed": (0.25, 0.5, 0.8),
    "foreign": (0.03, 0.1, 0.4),
}
_FIRST_CHOICES = {name: choices[0] for name, choices in CHOICES.items()}
_TUNING_PROBES = 8


def build(prior: Prior, aps: int, tuned: dict[str, float], hearing: Hearing) -> tuple[Model, NDArray]:
    """The model, and the prior weight of each component as (1, components)."""
    tuned = _FIRST_CHOICES | tuned
    states = np.array([(0, tuned["offset"], tuned["extra"]), _CHANGED, _BLOCKED, _UNKNOWN]) * prior.unit_db
    states[:, 1:] **= 2
    states[1:3, 1:] += states[0, 1:]
    patterns, patterns_by_beam, pattern_odds = prior.patterns_of_each_ap
    changed, foreign = tuned["changed"], tuned["foreign"]
    model = Model(
        Mixture(prior.components, prior.by_beam, states[:3].astype(f32)),
        Mixture(patterns, patterns_by_beam, states[3:].astype(f32)),
        np.broadcast_to(pattern_odds, (aps, len(patterns))).copy(),
        prior.shared,
        _STATE_ODDS,
        np.array([(1 - foreign) * (1 - changed), (1 - foreign) * changed, foreign]),
        prior.components.shape[2] // aps,
        f32(hearing.fresh_var + hearing.lasting_var + (0.02 * prior.unit_db) ** 2),
        f32(hearing.fresh_var),
    )
    shares = prior.shares * np.where(prior.is_coarse, tuned["coarse"], 1 - tuned["coarse"])
    return model, shares[None] / shares.sum()


def tune(prior: Prior, aps: int, hearing: Hearing, aim: Aim, sweeps: NDArray) -> dict[str, float]:
    """Search validation sweeps, then choose the settings under which the reports heard were likeliest."""
    tuned, levels = _FIRST_CHOICES, np.zeros_like(sweeps)
    users, repeats = np.arange(len(sweeps)), np.zeros(sweeps.shape, np.int32)
    model, beliefs = build(prior, aps, tuned, hearing)
    for _ in range(_TUNING_PROBES):
        beams = plan(model, levels, beliefs, aim, repeats, 1)[0][:, 0]
        levels[users, beams] = sweeps[users, beams]

    def log_likelihood(settings: dict[str, float]) -> float:
        model, beliefs = build(prior, aps, settings, hearing)
        return float(np.log(weigh(model, levels, beliefs)[1]).sum())

    for name, choices in CHOICES.items():
        tuned = max((tuned | {name: choice} for choice in choices), key=log_likelihood)
    return tuned


def weigh(model: Model, levels: NDArray, beliefs: NDArray) -> tuple[NDArray, NDArray]:
    """Each user's posterior over the components, and the likelihood of its reports."""
    posteriors, totals = np.empty((len(levels), beliefs.shape[1])), np.empty(len(levels))
    _in_parts(lambda p, own: weigh_each(model, levels[p], own, posteriors[p], totals[p]), levels, beliefs)
    return posteriors, totals


def estimate(model: Model, levels: NDArray, beliefs: NDArray, hypotheses: int) -> tuple[NDArray, NDArray]:
    """The posterior mean and variance of each user's levels."""
    means, variances = np.empty((2, *levels.shape))
    _in_parts(lambda p, own: estimate_each(model, levels[p], own, hypotheses, means[p], variances[p]), levels, beliefs)
    return means, variances


def plan(
    model: Model,
    levels: NDArray,
    beliefs: NDArray,
    aim: Aim,
    repeats: NDArray,
    count: int,
    searching: NDArray | None = None,
) -> tuple[NDArray, NDArray]:
    """Each searching user's round of `count` probes, and what each is worth in dB. `repeats` is kept up to date."""
    chosen, worth_db = np.zeros((len(levels), count), np.int64), np.zeros((len(levels), count))
    wanted = np.ones(len(levels), bool) if searching is None else searching

    def work(part: slice, beliefs: NDArray) -> None:
        plan_each(model, levels[part], beliefs, aim, wanted[part], repeats[part], chosen[part], worth_db[part])

    _in_parts(work, levels, beliefs)
    return chosen, worth_db


def _in_parts(work: Callable[[slice, NDArray], None], levels: NDArray, beliefs: NDArray) -> None:
    """`beliefs` has a row for each user, or one for all."""
    threaded(lambda part: work(part, beliefs if len(beliefs) == 1 else beliefs[part]), chunks(len(levels), 32))
