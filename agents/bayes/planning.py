"""Chooses a round of probes greedily, by their expected improvement on the bar, which is the best level in hand."""

import math

import numpy as np
from numpy.typing import NDArray

from beamgym.agents.bayes.hypotheses import Guesses
from beamgym.agents.bayes.posterior import Model, stage_jit
from beamgym.compiled import fast_kernel, fast_lean_kernel, inlined
from beamgym.radio.decibels import f32


@stage_jit
def plan_round(
    model: Model, guesses: Guesses, levels: NDArray, repeats: NDArray, chosen: NDArray, worth: NDArray
) -> None:
    """Write one user's round to `chosen`, and each probe's `worth`. `repeats` counts each beam's probes."""
    strongest = f32(0)
    for beam in model.serving:
        strongest = max(strongest, levels[beam])
    bars = np.full(len(guesses.weights), strongest)
    gains = np.empty(len(levels), f32)
    for pick in range(len(chosen)):
        best, worth[pick] = _best(model, guesses, bars, repeats, gains)
        chosen[pick] = best
        repeats[best] += 1
        if repeats[best] == 1 and pick + 1 < len(chosen):
            _raise_bars(guesses, best, bars)


@fast_lean_kernel
def _best(model: Model, guesses: Guesses, bars: NDArray, repeats: NDArray, gains: NDArray) -> tuple[int, float]:
    """The serving beam that is worth the most, and its worth. Each guess has a bar."""
    width = model.beams_per_ap
    gains[:] = 0
    for ap in range(len(guesses.first) - 1):
        own = gains[ap * width : (ap + 1) * width]
        for at in range(guesses.first[ap], guesses.first[ap + 1]):
            weight = f32(guesses.weights[at])
            bar = bars[at]
            for b in range(width):
                own[b] += weight * _improvement(guesses.means[at, b] - bar, guesses.variances[at, b])
    best = 0
    most = -1.0
    for beam in model.serving:
        worth = gains[beam] + 1e-30
        if repeats[beam]:
            worth = _contention(guesses, model.report_var, bars, beam) / repeats[beam] ** 2
        if worth > most:
            best = beam
            most = worth
    return best, most


@fast_kernel
def _raise_bars(guesses: Guesses, beam: int, bars: NDArray) -> None:
    """A pick raises the bar under the hypotheses that it serves, so that the next goes to the others."""
    ap, b = divmod(beam, guesses.means.shape[1])
    count = len(guesses.hypotheses) + 1
    rises = np.zeros(count)
    totals = np.full(count, 1e-300)
    for at in range(guesses.first[ap], guesses.first[ap + 1]):
        rise = _improvement(guesses.means[at, b] - bars[at], guesses.variances[at, b])
        bars[at] += rise
        rises[guesses.owners[at]] += guesses.weights[at] * rise
        totals[guesses.owners[at]] += guesses.weights[at]
    for h in range(count):
        rises[h] /= totals[h]
    for at in range(guesses.first[-1]):
        if not guesses.first[ap] <= at < guesses.first[ap + 1]:
            bars[at] += rises[guesses.owners[at]]


@inlined
def _contention(guesses: Guesses, report_var: np.float32, bars: NDArray, beam: int) -> float:
    """How far report errors could carry a beam over the bar. Probing it again averages them down."""
    ap, b = divmod(beam, guesses.means.shape[1])
    total = 0.0
    if not report_var:
        return total
    for at in range(guesses.first[ap], guesses.first[ap + 1]):
        total += guesses.weights[at] * _improvement(min(guesses.means[at, b] - bars[at], f32(0)), report_var)
    return total


@inlined
def _improvement(excess: np.float32, variance: np.float32) -> np.float32:
    """E[max(level − bar, 0)] for a Student-t level (4 degrees of freedom) whose mean is `excess` above the bar."""
    spread = f32(2) * max(variance, f32(1e-6))
    root = math.sqrt(excess * excess + spread)
    return max(excess, f32(0)) + f32(0.25) * spread * spread / (root * (root + abs(excess)) ** 2)
