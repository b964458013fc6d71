"""Conditions the prior on reports.

Given the component, APs are independent, and each is in one of a few states. As surveyed, changed or blocked, its
beams are jointly Gaussian. Unknown, it owes nothing to the component, and follows one of the patterns that any AP may
show. Reports are taken in one at a time. A censored report says only that the level is no higher. Likelihoods are
Student-t with 4 degrees of freedom, so that no report rules a component out for good; their closed forms also need no
exponentials, so the loops vectorise.
"""

import math
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from beamgym.compiled import fast_inlined, fast_kernel, fast_lean_kernel, inlined
from beamgym.radio.decibels import f32

SHIFT, OFFSET_VAR, EXTRA_VAR = range(3)  # the columns of a state
AS_SURVEYED, CHANGED, BLOCKED, UNKNOWN = range(4)
MEAN, SPREAD, FACTORS = range(3)  # the rows of a component
_MAX_REPORTS = 48  # weak reports add little past this
_SCREENING_REPORTS = 8  # of an AP, weigh every component at a cubic cost; the others weigh only the likely ones

# A stage of `inference._infer_each`. Compiled apart, it would be optimised twice, and compiling take 40% longer.
stage_jit = partial(fast_kernel, inline="always")

type Update = tuple[np.float32, np.float32, np.float32]


class Mixture(NamedTuple):
    """Levels are over the floor. In state s of component k, two beams of one AP have the covariance

    factorsᵢ·factorsⱼ + (spreadᵢ·spreadⱼ + extra_s)·Cᵢⱼ + offset_s,  where Cᵢⱼ = sharedᵢ·sharedⱼ, and Cᵢᵢ = 1.
    """

    components: NDArray  # (components, 2 + rank, beams)
    by_beam: NDArray  # the same, as (beams, 2 + rank, components)
    variances: NDArray  # (components, beams), without the state's terms

    @classmethod
    def of(cls, components: NDArray) -> Self:
        return cls(components, components.T.copy(), np.square(components[:, SPREAD:]).sum(axis=1))


class Model(NamedTuple):
    sweeps: Mixture  # one component holds for all the APs
    patterns: Mixture  # an unknown AP draws its own
    pattern_odds: NDArray  # (aps, patterns)
    shared: NDArray  # (rank, beams)
    states: NDArray  # (states, 3)
    state_odds: NDArray  # (worlds, states): how likely each state is for an AP, in each kind of world
    world_odds: NDArray  # (worlds,)
    serving: NDArray  # the beams that can serve
    beams_per_ap: int
    noise_var: np.float32  # of a report about the model's level
    report_var: np.float32  # the part of that which a repeat draws afresh


class Evidence(NamedTuple):
    """One user's reports, by AP, strongest first."""

    first: NDArray  # (aps + 1,): where each AP's reports start
    beams: NDArray
    levels: NDArray
    correlations: NDArray  # (reports, beams of that AP): rows of C


class Weights(NamedTuple):
    """What the screening reports say."""

    components: NDArray  # the posterior
    worlds: NDArray  # (worlds, components), given the component
    likelihood: NDArray  # (aps, states, components)
    patterns: NDArray  # (aps, patterns), given that the AP is unknown
    total: float  # the likelihood of the reports


@stage_jit
def gather(model: Model, levels: NDArray) -> Evidence:
    """A level is 0 where there is no report, and −x where it is known only to be at most x."""
    width = model.beams_per_ap
    aps = len(levels) // model.beams_per_ap
    strongest = np.empty(_MAX_REPORTS + 1, np.int64)
    count = 0
    for beam in range(len(levels)):
        if levels[beam]:
            at = count
            while at and levels[strongest[at - 1]] < levels[beam]:
                strongest[at] = strongest[at - 1]
                at -= 1
            strongest[at] = beam
            count = min(count + 1, _MAX_REPORTS)
    first = np.zeros(aps + 1, np.int64)
    beams = np.empty(count, np.int64)
    heard = np.empty(count, f32)
    correlations = np.zeros((count, width), f32)
    at = 0
    for ap in range(aps):
        for beam in strongest[:count]:
            if beam // width == ap:
                beams[at] = beam
                heard[at] = levels[beam]
                for axis in model.shared:
                    block = axis[ap * width : (ap + 1) * width]
                    for other in range(width):
                        correlations[at, other] += axis[beam] * block[other]
                correlations[at, beam % width] = 1
                at += 1
        first[ap + 1] = at
    return Evidence(first, beams, heard, correlations)


@stage_jit
def weigh(model: Model, evidence: Evidence, belief: NDArray) -> Weights:
    size = len(belief)
    aps, patterns = model.pattern_odds.shape
    most = min(len(evidence.beams), _SCREENING_REPORTS)
    cross = np.empty((most, most, max(size, patterns)), f32)
    work = np.empty((2, most + 1, max(size, patterns)), f32)
    likelihood = np.empty((aps, UNKNOWN + 1, size))
    joint = np.empty((len(model.world_odds), size))
    of_pattern = np.empty(patterns)
    pattern_odds = model.pattern_odds.copy()
    for world in range(len(joint)):
        joint[world, :] = model.world_odds[world]
    for ap in range(aps):
        if evidence.first[ap] < evidence.first[ap + 1]:
            for state in range(UNKNOWN):
                _likelihood(model, model.sweeps, evidence, ap, model.states[state], cross, work, likelihood[ap, state])
            _likelihood(model, model.patterns, evidence, ap, model.states[UNKNOWN], cross, work, of_pattern)
            likelihood[ap, UNKNOWN, :] = _update(pattern_odds[ap], of_pattern)
            _multiply_in(joint, model.state_odds, likelihood[ap])
    in_any_world = np.full(size, 1e-290)
    posterior = belief.copy()
    for world in range(len(joint)):
        for k in range(size):
            in_any_world[k] += joint[world, k]
    for world in range(len(joint)):
        for k in range(size):
            joint[world, k] /= in_any_world[k]
    return Weights(posterior, joint, likelihood, pattern_odds, _update(posterior, in_any_world))


@fast_lean_kernel
def _update(odds: NDArray, likelihood: NDArray) -> float:
    """Bayes' rule, in place. Returns the mean likelihood."""
    total = 1e-300
    for k in range(len(odds)):
        odds[k] *= likelihood[k]
        total += odds[k]
    for k in range(len(odds)):
        odds[k] /= total
    return total


@fast_lean_kernel
def _multiply_in(joint: NDArray, state_odds: NDArray, likelihood: NDArray) -> None:
    for world in range(len(joint)):
        as_surveyed = state_odds[world, AS_SURVEYED]
        changed = state_odds[world, CHANGED]
        blocked = state_odds[world, BLOCKED]
        unknown = state_odds[world, UNKNOWN]
        for k in range(joint.shape[1]):
            joint[world, k] *= (
                as_surveyed * likelihood[AS_SURVEYED, k]
                + changed * likelihood[CHANGED, k]
                + blocked * likelihood[BLOCKED, k]
                + unknown * likelihood[UNKNOWN, k]
            )


@fast_lean_kernel
def _likelihood(
    model: Model,
    mixture: Mixture,
    evidence: Evidence,
    ap: int,
    terms: NDArray,
    cross: NDArray,
    work: NDArray,
    product: NDArray,
) -> None:
    """One AP's screening reports in one state, for all components at once: a Cholesky factorisation, row by row."""
    start = evidence.first[ap]
    size = len(product)
    shift = terms[SHIFT]
    offset_var = terms[OFFSET_VAR]
    extra_var = terms[EXTRA_VAR]
    pull = work[0]
    shrink = work[1]
    mean = work[0, -1]
    density = work[1, -1]
    product[:] = 1
    for j in range(min(evidence.first[ap + 1] - start, _SCREENING_REPORTS)):
        beam = evidence.beams[start + j]
        level = evidence.levels[start + j]
        own = mixture.by_beam[beam]
        for k in range(size):
            mean[k] = own[MEAN, k] + shift
        for i in range(j + 1):
            other = mixture.by_beam[evidence.beams[start + i]]
            row = cross[j, i]
            correlation = evidence.correlations[start + i, beam % model.beams_per_ap]
            constant = offset_var + extra_var * correlation + (model.noise_var if i == j else f32(0))
            for k in range(size):
                row[k] = constant + correlation * own[SPREAD, k] * other[SPREAD, k]
            for factor in range(FACTORS, len(own)):
                for k in range(size):
                    row[k] += own[factor, k] * other[factor, k]
            for h in range(i):
                for k in range(size):
                    row[k] -= shrink[h, k] * cross[j, h, k] * cross[i, h, k]
            if i < j:
                for k in range(size):
                    mean[k] += pull[i, k] * row[k]
        variance = cross[j, j]
        pull_j = pull[j]
        shrink_j = shrink[j]
        if level < 0:
            for k in range(size):
                density[k], pull_j[k], shrink_j[k] = _censored(-level - mean[k], max(variance[k], model.noise_var))
        else:
            for k in range(size):
                density[k], pull_j[k], shrink_j[k] = _heard(level - mean[k], max(variance[k], model.noise_var))
        for k in range(size):
            product[k] *= density[k]


@fast_inlined
def take_in(
    model: Model,
    mixture: Mixture,
    component: int,
    state: int,
    evidence: Evidence,
    ap: int,
    mean: NDArray,
    variance: NDArray,
    cross: NDArray,
) -> float:
    """Write the posterior of one AP's beams. Returns the likelihood of the reports that the screening left out."""
    own = mixture.components[component]
    width = len(mean)
    start = evidence.first[ap]
    likelihood = 1.0
    origin = np.uint64(ap * width)
    shift = model.states[state, SHIFT]
    offset_var = model.states[state, OFFSET_VAR]
    extra_var = model.states[state, EXTRA_VAR]
    for b in range(np.uint64(width)):
        mean[b] = own[MEAN, origin + b] + shift
    for b in range(np.uint64(width)):
        variance[b] = mixture.variances[component, origin + b] + (offset_var + extra_var)
    for j in range(evidence.first[ap + 1] - start):
        beam = evidence.beams[start + j]
        level = evidence.levels[start + j]
        row = cross[j]
        local = beam - ap * width
        spread = own[SPREAD, beam]
        for b in range(np.uint64(width)):
            row[b] = offset_var + (spread * own[SPREAD, origin + b] + extra_var) * evidence.correlations[start + j, b]
        for factor in range(FACTORS, len(own)):
            loading = own[factor, beam]
            for b in range(np.uint64(width)):
                row[b] += loading * own[factor, origin + b]
        for i in range(j):
            overlap = cross[i, width] * cross[i, local]
            for b in range(np.uint64(width)):
                row[b] -= overlap * cross[i, b]
        total = max(row[local], f32(0)) + model.noise_var
        if level < 0:
            density, pull, gain = _censored(-level - mean[local], total)
        else:
            density, pull, gain = _heard(level - mean[local], total)
        row[width] = gain
        for b in range(np.uint64(width)):
            mean[b] += pull * row[b]
            variance[b] -= gain * row[b] ** 2
        if j >= _SCREENING_REPORTS:
            likelihood *= density
    return likelihood


@inlined
def _heard(residual: np.float32, variance: np.float32) -> Update:
    """The likelihood, and what the mean gains and the covariance loses for each unit of covariance with the report."""
    precision = f32(1) / variance
    tail = f32(1) / (f32(1) + f32(0.25) * residual * residual * precision)
    return f32(0.375) * tail * tail * math.sqrt(tail * precision), residual * precision, precision


@inlined
def _censored(room: np.float32, variance: np.float32) -> Update:
    """As `_heard`, for a level known only to be at most `room` above the mean: a truncated Gaussian's moments."""
    scale = f32(1) / math.sqrt(variance)
    z = room * scale
    above = max(z, f32(0))
    # About φ(z)/Φ(z).
    hazard = f32(0.5) * (math.sqrt(z * z + f32(8 / math.pi)) - z) / (f32(1) + f32(0.5) * above * above * above)
    return _student_cdf(z), -hazard * scale, min(hazard * (hazard + z), f32(1)) * scale * scale


@inlined
def _student_cdf(z: np.float32) -> np.float32:
    x = z / math.sqrt(f32(4) + z * z)
    return f32(0.25) * (f32(1) + x) ** 2 * (f32(2) - x) + f32(1e-12)
