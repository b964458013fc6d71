"""Stands for one user's posterior by a few hypotheses, each conditioned on the reports."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamgym.agents.bayes.posterior import CHANGED, UNKNOWN, Evidence, Model, Weights, stage_jit, take_in
from beamgym.compiled import fast_kernel, fast_lean_kernel
from beamgym.radio.decibels import f32

_NEGLIGIBLE = 1e-3  # a state's probability, given the component
_MANY_REPORTS = 12  # of one AP; past this a hypothesis costs more, and fewer are still in doubt


class Guesses(NamedTuple):
    """Gaussian guesses at the beams of single APs, sorted by AP. The weights of each AP's guesses sum to 1.

    A hypothesis is a component, and has a guess for each state of each AP. The last one has all the guesses at
    unknown APs instead.
    """

    hypotheses: NDArray  # their weights, but for the last
    first: NDArray  # (aps + 1,): where each AP's guesses start
    owners: NDArray  # (guesses,): the hypothesis
    weights: NDArray
    means: NDArray  # (guesses, beams of an AP)
    variances: NDArray


@stage_jit
def guess(model: Model, evidence: Evidence, weights: Weights, count: int) -> Guesses:
    """The posterior of one user, from about `count` components and half as many patterns for each AP."""
    aps, patterns = model.pattern_odds.shape
    width = model.beams_per_ap
    most = _MANY_REPORTS
    for ap in range(aps):
        most = max(most, evidence.first[ap + 1] - evidence.first[ap])
    count = max(count * _MANY_REPORTS // most, 1)
    picked, shares = _thin(weights.components, count)
    room = aps * (UNKNOWN * len(picked) + min(count // 2 + 2, patterns))
    guesses = Guesses(
        hypotheses=shares,
        first=np.zeros(aps + 1, np.int64),
        owners=np.empty(room, np.int64),
        weights=np.empty(room),
        means=np.empty((room, width), f32),
        variances=np.empty((room, width), f32),
    )
    odds = np.empty((aps, len(picked), UNKNOWN + 1))
    work = np.empty((len(evidence.beams), width + 1), f32)
    for ap in range(aps):
        _state_odds(model, weights, picked, ap, evidence.first[ap] < evidence.first[ap + 1], odds[ap])
        own_patterns, pattern_shares = _thin(weights.patterns[ap], count // 2 + 1)
        _condition(model, evidence, ap, picked, own_patterns, pattern_shares, odds[ap], guesses, work)
    _reweigh(guesses, odds)
    return guesses


@fast_kernel
def _thin(weights: NDArray, count: int) -> tuple[NDArray, NDArray]:
    """Systematic sampling on the root of the weights, so that the runners-up are heard too. Returns new weights."""
    roots = np.empty(len(weights))
    total = 1e-300
    for k in range(len(weights)):
        roots[k] = math.sqrt(weights[k])
        total += roots[k]
    picked = np.empty(count + 1, np.int64)
    shares = np.empty(count + 1)
    taken = 0
    credit = 0.5
    step = count / total
    for k in range(len(weights)):
        chance = min(roots[k] * step, 1.0)
        credit += chance
        if credit >= 1 and taken < len(picked):
            picked[taken] = k
            shares[taken] = weights[k] / chance
            taken = taken + 1
            credit = credit - 1
    return picked[:taken], shares[:taken]


@fast_lean_kernel
def _state_odds(model: Model, weights: Weights, picked: NDArray, ap: int, heard: bool, odds: NDArray) -> None:
    """Write the probability of each state of this AP, given each picked component."""
    odds[:] = 0
    for h, k in enumerate(picked):
        for world, prior in enumerate(model.state_odds):
            total = 1e-290
            for state in range(len(prior)):
                total += prior[state] * (weights.likelihood[ap, state, k] if heard else 1)
            scale = weights.worlds[world, k] / total
            for state in range(len(prior)):
                odds[h, state] += scale * prior[state] * (weights.likelihood[ap, state, k] if heard else 1)
        odds[h, CHANGED] += 1e-9  # always allowed for, so that no belief is final


@fast_lean_kernel
def _condition(
    model: Model,
    evidence: Evidence,
    ap: int,
    picked: NDArray,
    patterns: NDArray,
    pattern_shares: NDArray,
    odds: NDArray,
    guesses: Guesses,
    work: NDArray,
) -> None:
    """Add one AP's guesses, weighted within their hypotheses. `odds` takes in the reports that were not screened."""
    at = guesses.first[ap]
    means = guesses.means
    variances = guesses.variances
    for h, k in enumerate(picked):
        for state in range(UNKNOWN):
            if odds[h, state] > _NEGLIGIBLE or state == CHANGED:
                odds[h, state] *= take_in(model, model.sweeps, k, state, evidence, ap, means[at], variances[at], work)
                guesses.owners[at] = h
                guesses.weights[at] = odds[h, state]
                at += 1
            else:
                odds[h, state] = 0
    start = at
    before = 1e-300
    after = 1e-300
    for i, k in enumerate(patterns):
        likelihood = take_in(model, model.patterns, k, UNKNOWN, evidence, ap, means[at], variances[at], work)
        weight = pattern_shares[i] * likelihood
        guesses.owners[at] = len(picked)
        guesses.weights[at] = weight
        at = at + 1
        before = before + pattern_shares[i]
        after = after + weight
    for i in range(start, at):
        guesses.weights[i] /= after
    for h in range(len(picked)):
        odds[h, UNKNOWN] *= after / before
    guesses.first[ap + 1] = at


@fast_kernel
def _reweigh(guesses: Guesses, odds: NDArray) -> None:
    """Weigh the hypotheses by all the reports, and each guess by its hypothesis."""
    aps, count, states = odds.shape
    shares = guesses.hypotheses
    fits = np.zeros((aps, count))
    scales = np.empty(count + 1)
    total = 1e-300
    for h in range(count):
        for ap in range(aps):
            for state in range(states):
                fits[ap, h] += odds[ap, h, state]
            shares[h] *= fits[ap, h]
        total += shares[h]
    for h in range(count):
        shares[h] /= total
    for ap in range(aps):
        scales[count] = 0
        for h in range(count):
            scales[h] = shares[h] / fits[ap, h]
            scales[count] += scales[h] * odds[ap, h, UNKNOWN]
        for at in range(guesses.first[ap], guesses.first[ap + 1]):
            guesses.weights[at] = max(guesses.weights[at] * scales[guesses.owners[at]], 1e-15)


@fast_lean_kernel
def write_moments(guesses: Guesses, mean: NDArray, variance: NDArray) -> None:
    width = guesses.means.shape[1]
    mean[:] = 0
    variance[:] = 0
    for ap in range(len(guesses.first) - 1):
        first = mean[ap * width : (ap + 1) * width]
        second = variance[ap * width : (ap + 1) * width]
        for at in range(guesses.first[ap], guesses.first[ap + 1]):
            for b in range(width):
                level = np.float64(max(guesses.means[at, b], f32(0)))
                first[b] += guesses.weights[at] * level
                second[b] += guesses.weights[at] * (level * level + max(guesses.variances[at, b], f32(0)))
    for b in range(len(mean)):
        variance[b] = max(variance[b] - mean[b] ** 2, 0)
