"""Chooses probes by expected improvement, over a few hypotheses that stand for the posterior."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamgym.agents.bayes.posterior import CHANGED, Evidence, Model, f32, gather, predict, weigh
from beamgym.compiled import fast_kernel, fast_lean_kernel, inlined

_NEGLIGIBLE = 1e-3  # a state's probability, given the component


class Hypotheses(NamedTuple):
    """Some components, conditioned on one user's reports."""

    weights: NDArray  # (hypotheses,)
    odds: NDArray  # (hypotheses, aps, states); where it is 0, the next two are not filled in
    means: NDArray  # (hypotheses, aps, states, beams of an AP)
    variances: NDArray


@fast_kernel
def decide(
    model: Model,
    levels: NDArray,
    beliefs: NDArray,
    count: int,
    repeats: NDArray,
    chosen: NDArray,
    mean: NDArray,
    variance: NDArray,
) -> None:
    """For each user, fill in `chosen` with a round of probes or, if it has no columns, `mean` and `variance`.

    `levels` is (users, beams), negative where there is no report. `repeats` counts each beam's probes, and is kept
    up to date. `count` hypotheses are used.
    """
    aps, states, width = levels.shape[1] // model.beams_per_ap, len(model.states), model.beams_per_ap
    for user in range(len(levels)):
        evidence = gather(model, levels[user])
        posterior, worlds, likelihood, _ = weigh(model, evidence, beliefs[min(user, len(beliefs) - 1)])
        picked, weights = _thin(posterior, count)
        shape = (len(picked), aps, states, width)
        guesses = Hypotheses(weights, np.zeros(shape[:3], f32), np.empty(shape, f32), np.empty(shape, f32))
        work = np.empty((len(evidence.beams), width + 1), f32)
        _condition(model, evidence, picked, worlds, likelihood, guesses, work)
        if chosen.shape[1]:
            bars, scores = np.empty(len(picked), f32), np.empty((aps, width), f32)
            _plan(guesses, model.report_var, levels[user], repeats[user], chosen[user], bars, scores)
        else:
            _moments(guesses, mean[user], variance[user])


@fast_kernel
def _thin(posterior: NDArray, count: int) -> tuple[NDArray, NDArray]:
    """Systematic sampling on the root of the posterior, so that the runners-up are heard too."""
    total = 0.0
    for p in posterior:
        total += math.sqrt(p)
    picked, weights = np.empty(len(posterior), np.int64), np.empty(len(posterior), f32)
    taken, credit = 0, 0.5
    for k, p in enumerate(posterior):
        chance = min(math.sqrt(p) * count / total, 1.0)
        credit += chance
        if credit >= 1:
            picked[taken], weights[taken] = k, max(p / chance, 1e-15)
            taken, credit = taken + 1, credit - 1
    return picked[:taken], weights[:taken]


@fast_lean_kernel
def _condition(
    model: Model,
    evidence: Evidence,
    picked: NDArray,
    worlds: NDArray,
    likelihood: NDArray,
    guesses: Hypotheses,
    work: NDArray,
) -> None:
    _, aps, states = guesses.odds.shape
    for h, k in enumerate(picked):
        for ap in range(aps):
            odds, heard = guesses.odds[h, ap], evidence.first[ap] < evidence.first[ap + 1]
            for world in range(len(worlds)):
                total = 1e-290
                for state in range(states):
                    total += model.state_odds[world, state] * (likelihood[ap, state, k] if heard else 1)
                for state in range(states):
                    odds[state] += (
                        worlds[world, k]
                        * model.state_odds[world, state]
                        * (likelihood[ap, state, k] if heard else 1)
                        / total
                    )
            for state in range(states):
                # That the AP has changed is always allowed for, so that no belief is final.
                odds[state] = max(odds[state], 1e-9) if odds[state] > _NEGLIGIBLE or state == CHANGED else 0
                if odds[state]:
                    predict(
                        model,
                        evidence,
                        k,
                        ap,
                        state,
                        guesses.means[h, ap, state],
                        guesses.variances[h, ap, state],
                        work,
                    )


@fast_lean_kernel
def _plan(
    guesses: Hypotheses,
    report_var: np.float32,
    levels: NDArray,
    repeats: NDArray,
    chosen: NDArray,
    bars: NDArray,
    scores: NDArray,
) -> None:
    """Pick greedily. Each pick raises the bar under the hypotheses that it serves, so the next goes to the others."""
    count, aps, states, width = guesses.means.shape
    strongest = f32(0)
    for level in levels:
        strongest = max(strongest, level)
    bars[:] = strongest
    for pick in range(len(chosen)):
        scores[:] = 0
        for h in range(count):
            for ap in range(aps):
                for state in range(states):
                    share, bar = guesses.weights[h] * guesses.odds[h, ap, state], bars[h]
                    for b in range(width if share else 0):
                        excess, variance = guesses.means[h, ap, state, b] - bar, guesses.variances[h, ap, state, b]
                        scores[ap, b] += share * _improvement(excess, variance)
        best, best_score = 0, -1.0
        for beam in range(len(levels)):
            ap, b = divmod(beam, width)
            score = scores[ap, b] + 1e-30
            if repeats[beam]:
                score = _contention(guesses, report_var, bars, ap, b) / repeats[beam] ** 2
            if score > best_score:
                best, best_score = beam, score
        chosen[pick] = best
        repeats[best] += 1
        ap, b = divmod(best, width)
        for h in range(count if repeats[best] == 1 else 0):
            bar = bars[h]
            for state in range(states):
                if guesses.odds[h, ap, state]:
                    excess, variance = guesses.means[h, ap, state, b] - bar, guesses.variances[h, ap, state, b]
                    bars[h] += guesses.odds[h, ap, state] * _improvement(excess, variance)


@inlined
def _contention(guesses: Hypotheses, report_var: np.float32, bars: NDArray, ap: int, b: int) -> float:
    """How far report errors could carry a beam over the bar. Probing it again averages them down."""
    total = 0.0
    for h in range(len(bars) if report_var else 0):
        for state in range(guesses.odds.shape[2]):
            if guesses.odds[h, ap, state]:
                excess = min(guesses.means[h, ap, state, b] - bars[h], f32(0))
                total += guesses.weights[h] * guesses.odds[h, ap, state] * _improvement(excess, report_var)
    return total


@inlined
def _improvement(excess: np.float32, variance: np.float32) -> np.float32:
    """E[max(level − bar, 0)] for a Student-t level (4 degrees of freedom) whose mean is `excess` above the bar."""
    spread = f32(2) * max(variance, f32(1e-6))
    root = math.sqrt(excess * excess + spread)
    return max(excess, f32(0)) + f32(0.25) * spread * spread / (root * (root + abs(excess)) ** 2)


@fast_lean_kernel
def _moments(guesses: Hypotheses, mean: NDArray, variance: NDArray) -> None:
    count, aps, states, width = guesses.means.shape
    total = 0.0
    for weight in guesses.weights:
        total += weight
    mean[:], variance[:] = 0, 0
    for h in range(count):
        for ap in range(aps):
            first, second = mean[ap * width : (ap + 1) * width], variance[ap * width : (ap + 1) * width]
            for state in range(states):
                share = guesses.weights[h] / total * guesses.odds[h, ap, state]
                for b in range(width if share else 0):
                    level = np.float64(max(guesses.means[h, ap, state, b], f32(0)))
                    first[b] += share * level
                    second[b] += share * (level * level + max(guesses.variances[h, ap, state, b], f32(0)))
    for b in range(len(mean)):
        variance[b] = max(variance[b] - mean[b] ** 2, 0)
