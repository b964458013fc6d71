"""Weighs, estimates and plans for a batch of users. `beliefs` has a row for each user, or one for all."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamgym.agents.bayes.hypotheses import guess, write_moments
from beamgym.agents.bayes.planning import plan_round
from beamgym.agents.bayes.posterior import Model, gather
from beamgym.agents.bayes.posterior import weigh as weigh_one
from beamgym.compiled import chunks, fast_kernel, threaded
from beamgym.radio.decibels import f32

_FIRST_HYPOTHESES = 2048
_WIDER_FOR_ROUNDS = 2  # times as many hypotheses
_WIDER_FOR_ESTIMATES = 4
_USERS_AT_ONCE = 32


class _Findings(NamedTuple):
    """A row for each user. What is not asked for has no columns."""

    wanted: NDArray
    totals: NDArray
    posteriors: NDArray
    means: NDArray
    variances: NDArray
    repeats: NDArray
    chosen: NDArray
    worth_db: NDArray


def weigh(model: Model, levels: NDArray, beliefs: NDArray) -> tuple[NDArray, NDArray]:
    """Each user's posterior over the components, and the likelihood of its reports."""
    found = _infer(model, levels, beliefs, 0, posteriors=np.empty((len(levels), beliefs.shape[1])))
    return found.posteriors, found.totals


def estimate(model: Model, levels: NDArray, beliefs: NDArray, hypotheses: int) -> tuple[NDArray, NDArray]:
    """The posterior mean and variance of each user's levels."""
    means, variances = np.empty((2, *levels.shape))
    _infer(model, levels, beliefs, hypotheses * _WIDER_FOR_ESTIMATES, means=means, variances=variances)
    return means, variances


def plan(
    model: Model,
    levels: NDArray,
    beliefs: NDArray,
    hypotheses: int,
    repeats: NDArray,
    count: int,
    searching: NDArray | None = None,
) -> tuple[NDArray, NDArray]:
    """Each searching user's round of `count` probes, and what each is worth in dB. `repeats` is kept up to date."""
    chosen = np.zeros((len(levels), count), np.int64)
    worth_db = np.zeros((len(levels), count))
    if count > 1:
        hypotheses *= _WIDER_FOR_ROUNDS
    wanted = np.ones(len(levels), bool) if searching is None else searching
    _infer(model, levels, beliefs, hypotheses, wanted=wanted, repeats=repeats, chosen=chosen, worth_db=worth_db)
    return chosen, worth_db


def first_round(model: Model, beliefs: NDArray, count: int) -> tuple[NDArray, NDArray]:
    """As `plan`, for one user of whom nothing is known. It is the same for all, so it looks at many hypotheses."""
    unheard = np.zeros((1, model.shared.shape[1]), f32)
    return plan(model, unheard, beliefs, _FIRST_HYPOTHESES, unheard.astype(np.int32), count)


def _infer(model: Model, levels: NDArray, beliefs: NDArray, hypotheses: int, **asked: NDArray) -> _Findings:
    users = len(levels)
    nothing_asked = _Findings(
        wanted=np.ones(users, bool),
        totals=np.empty(users),
        posteriors=np.empty((users, 0)),
        means=np.empty((users, 0)),
        variances=np.empty((users, 0)),
        repeats=np.empty((users, 0), np.int32),
        chosen=np.empty((users, 0), np.int64),
        worth_db=np.empty((users, 0)),
    )
    found = nothing_asked._replace(**asked)

    def work(part: slice) -> None:
        own = beliefs if len(beliefs) == 1 else beliefs[part]
        _infer_each(model, levels[part], own, hypotheses, _Findings(*(column[part] for column in found)))

    threaded(work, chunks(users, _USERS_AT_ONCE))
    return found


@fast_kernel
def _infer_each(model: Model, levels: NDArray, beliefs: NDArray, hypotheses: int, found: _Findings) -> None:
    """One kernel does all three, because numba compiles what a kernel calls over again for each caller."""
    for user in range(len(levels)):
        if not found.wanted[user]:
            continue
        evidence = gather(model, levels[user])
        weights = weigh_one(model, evidence, beliefs[min(user, len(beliefs) - 1)])
        found.totals[user] = weights.total
        for k in range(found.posteriors.shape[1]):
            found.posteriors[user, k] = weights.components[k]
        if not hypotheses:
            continue
        guesses = guess(model, evidence, weights, hypotheses)
        if found.means.shape[1]:
            write_moments(guesses, found.means[user], found.variances[user])
        plan_round(model, guesses, levels[user], found.repeats[user], found.chosen[user], found.worth_db[user])
