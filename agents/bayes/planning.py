"""Chooses a round of probes greedily, by what each may find and by what it would tell.

What a probe may find is its expected improvement on the bar, the best level in hand. What it would tell is the regret
of mistaking one hypothesis for another, summed over the pairs that its report would tell apart. Both are in dB.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamgym.agents.bayes.hypotheses import Guesses, guess, moments, thin
from beamgym.agents.bayes.posterior import Model, f32
from beamgym.compiled import fast_kernel, fast_lean_kernel, inlined

SERVES, PROBES_ONLY, PADDING = range(3)
_BLUR = 2.0  # two levels whose squared difference is this many variances are told apart three times in four


class Aim(NamedTuple):
    """What a round is chosen for."""

    roles: NDArray  # of each beam
    hypotheses: int
    curiosity: float  # the worth of what a probe tells, beside what it finds


class Rivals(NamedTuple):
    """Pairs of hypotheses that favour different beams."""

    pairs: NDArray  # (pairs, 2)
    weights: NDArray  # of each, falling as the round's probes tell the two apart
    best: NDArray  # (pairs, 2): the best level under each of the two,
    mistaken: NDArray  # and that of the beam which the other favours
    alike: NDArray  # (pairs, beams): the chance that a probe would not tell them apart


@fast_kernel
def plan_each(
    model: Model,
    levels: NDArray,
    beliefs: NDArray,
    aim: Aim,
    wanted: NDArray,
    repeats: NDArray,
    chosen: NDArray,
    worth: NDArray,
) -> None:
    """Write each wanted user's round to `chosen`, and each probe's `worth`. `repeats` counts each beam's probes."""
    for user in range(len(levels)):
        if not wanted[user]:
            continue
        guesses = guess(model, levels[user], beliefs[min(user, len(beliefs) - 1)], aim.hypotheses)
        strongest = f32(0)
        for beam in range(levels.shape[1]):
            strongest = max(strongest, levels[user, beam] if aim.roles[beam] == SERVES else f32(0))
        bars = np.full(len(guesses.weights), strongest)  # under each guess,
        held = np.full(len(guesses.hypotheses) + 1, strongest)  # and under each hypothesis
        rivals = _rivals(model, guesses, aim, strongest)
        found, told = np.empty(levels.shape[1], f32), np.empty(levels.shape[1], f32)
        for pick in range(chosen.shape[1]):
            _expect_improvements(guesses, bars, found)
            _expect_lessons(rivals, held, told)
            best, worth[user, pick] = _best(model, guesses, aim, bars, found, told, repeats[user])
            chosen[user, pick] = best
            repeats[user, best] += 1
            if repeats[user, best] == 1 and pick + 1 < chosen.shape[1]:
                for pair in range(len(rivals.weights)):
                    rivals.weights[pair] *= rivals.alike[pair, best]
                if aim.roles[best] == SERVES:
                    _raise_bars(guesses, best, bars, held)


@fast_lean_kernel
def _best(
    model: Model, guesses: Guesses, aim: Aim, bars: NDArray, found: NDArray, told: NDArray, repeats: NDArray
) -> tuple[int, float]:
    """The beam that is worth the most, and its worth."""
    best, most = 0, -1.0
    for beam, role in enumerate(aim.roles):
        worth = -1.0
        if role == SERVES and repeats[beam]:
            worth = _contention(guesses, model.report_var, bars, beam) / repeats[beam] ** 2
        elif role == SERVES:
            worth = found[beam] + aim.curiosity * told[beam] + 1e-30
        elif role == PROBES_ONLY and not repeats[beam]:
            worth = aim.curiosity * told[beam]
        if worth > most:
            best, most = beam, worth
    return best, most


@fast_kernel
def _rivals(model: Model, guesses: Guesses, aim: Aim, strongest: np.float32) -> Rivals:
    """A sample of the pairs, twice as many as there are hypotheses. Without curiosity there are none."""
    count, beams = len(guesses.hypotheses) if aim.curiosity else 0, len(aim.roles)
    mean, variance = moments(guesses, True) if count else (np.empty((0, beams), f32), np.empty((0, beams), f32))
    favourite, top = np.zeros(count, np.int64), np.full(count, f32(-1))
    for h in range(count):
        for beam in range(beams):
            if mean[h, beam] > top[h] and aim.roles[beam] == SERVES:
                favourite[h], top[h] = beam, mean[h, beam]
    stakes = np.zeros(count * count)  # of each pair, under the diagonal
    for h in range(count):
        for g in range(count):
            regret = _regret(top[h], mean[h, favourite[g]], strongest)
            stakes[max(h, g) * count + min(h, g)] += guesses.hypotheses[h] * guesses.hypotheses[g] * regret
    picked, weights = thin(stakes, 2 * aim.hypotheses)
    size = len(picked)
    rivals = Rivals(
        np.empty((size, 2), np.int64),
        weights,
        np.empty((size, 2), f32),
        np.empty((size, 2), f32),
        np.empty((size, beams), f32),
    )
    for pair in range(size):
        h, g = divmod(picked[pair], count)
        weights[pair] *= guesses.hypotheses[h] * guesses.hypotheses[g] / stakes[picked[pair]]
        for side, (own, other) in enumerate(((h, g), (g, h))):
            rivals.pairs[pair, side], rivals.best[pair, side] = own, top[own]
            rivals.mistaken[pair, side] = mean[own, favourite[other]]
        for beam in range(beams):
            blur = f32(_BLUR) * (variance[h, beam] + variance[g, beam] + f32(2) * model.noise_var)
            rivals.alike[pair, beam] = (blur / (blur + (mean[h, beam] - mean[g, beam]) ** 2)) ** 2
    return rivals


@inlined
def _regret(best: np.float32, mistaken: np.float32, bar: np.float32) -> np.float32:
    return max(best - max(mistaken, bar), f32(0))


@fast_lean_kernel
def _expect_lessons(rivals: Rivals, held: NDArray, told: NDArray) -> None:
    told[:] = 0
    for pair in range(len(rivals.weights)):
        stake = f32(0)
        for side in range(2):
            regret = _regret(rivals.best[pair, side], rivals.mistaken[pair, side], held[rivals.pairs[pair, side]])
            stake += f32(rivals.weights[pair]) * regret
        for beam in range(len(told)):
            told[beam] += stake * (f32(1) - rivals.alike[pair, beam])


@fast_lean_kernel
def _expect_improvements(guesses: Guesses, bars: NDArray, found: NDArray) -> None:
    width = guesses.means.shape[1]
    found[:] = 0
    for ap in range(len(guesses.first) - 1):
        own = found[ap * width : (ap + 1) * width]
        for at in range(guesses.first[ap], guesses.first[ap + 1]):
            weight, bar = f32(guesses.weights[at]), bars[at]
            for b in range(width):
                own[b] += weight * _improvement(guesses.means[at, b] - bar, guesses.variances[at, b])


@fast_kernel
def _raise_bars(guesses: Guesses, beam: int, bars: NDArray, held: NDArray) -> None:
    """A pick raises the bar under the hypotheses that it serves, so that the next goes to the others."""
    ap, b = divmod(beam, guesses.means.shape[1])
    rises, totals = np.zeros(len(held)), np.full(len(held), 1e-300)
    for at in range(guesses.first[ap], guesses.first[ap + 1]):
        rise = _improvement(guesses.means[at, b] - bars[at], guesses.variances[at, b])
        bars[at] += rise
        rises[guesses.owners[at]] += guesses.weights[at] * rise
        totals[guesses.owners[at]] += guesses.weights[at]
    for h in range(len(held)):
        rises[h] /= totals[h]
        held[h] += rises[h]
    for at in range(guesses.first[-1]):
        if not guesses.first[ap] <= at < guesses.first[ap + 1]:
            bars[at] += rises[guesses.owners[at]]


@inlined
def _contention(guesses: Guesses, report_var: np.float32, bars: NDArray, beam: int) -> float:
    """How far report errors could carry a beam over the bar. Probing it again averages them down."""
    (ap, b), total = divmod(beam, guesses.means.shape[1]), 0.0
    for at in range(guesses.first[ap], guesses.first[ap + 1] if report_var else 0):
        total += guesses.weights[at] * _improvement(min(guesses.means[at, b] - bars[at], f32(0)), report_var)
    return total


@inlined
def _improvement(excess: np.float32, variance: np.float32) -> np.float32:
    """E[max(level − bar, 0)] for a Student-t level (4 degrees of freedom) whose mean is `excess` above the bar."""
    spread = f32(2) * max(variance, f32(1e-6))
    root = math.sqrt(excess * excess + spread)
    return max(excess, f32(0)) + f32(0.25) * spread * spread / (root * (root + abs(excess)) ** 2)
