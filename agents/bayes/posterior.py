"""Conditions the prior on reports.

Given the component, APs are independent, and each is in one of a few states (as surveyed, changed, blocked) in which
its beams are jointly Gaussian. Reports are taken in one at a time. A report at the floor is censored: it says only
that the level is no higher. Likelihoods are Student-t with 4 degrees of freedom, so that no report rules a component
out for good; their closed forms also need no exponentials, so the loops vectorise.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamgym.compiled import fast_kernel, fast_lean_kernel, inlined

f32 = np.float32
SHIFT, OFFSET_VAR, EXTRA_VAR = range(3)  # the columns of a state
AS_SURVEYED, CHANGED, BLOCKED = range(3)
MEAN, SPREAD, FACTORS = range(3)  # the rows of a component
_MAX_REPORTS = 48  # the cost is cubic, and weak reports add little past this


class Model(NamedTuple):
    """Levels are over the floor. In state s of component k, two beams of one AP have the covariance

    factorsᵢ·factorsⱼ + (spreadᵢ·spreadⱼ + extra_s)·Cᵢⱼ + offset_s,  where Cᵢⱼ = sharedᵢ·sharedⱼ, and Cᵢᵢ = 1.
    """

    components: NDArray  # (components, 2 + rank, beams)
    by_beam: NDArray  # the same, as (beams, 2 + rank, components)
    shared: NDArray  # (rank, beams)
    states: NDArray  # (states, 3)
    state_odds: NDArray  # (worlds, states): how likely each state is for an AP, in a static and in a changed world
    world_odds: NDArray  # (worlds,)
    beams_per_ap: int
    noise_var: np.float32  # of a report about the model's level
    report_var: np.float32  # the part of that which a repeat draws afresh
    censored_below: np.float32


class Evidence(NamedTuple):
    """One user's reports, by AP, strongest first."""

    first: NDArray  # (aps + 1,): where each AP's reports start
    beams: NDArray
    levels: NDArray
    correlations: NDArray  # (reports, beams of that AP): rows of C


@fast_kernel
def gather(model: Model, levels: NDArray) -> Evidence:
    """`levels` is negative where a beam has no report."""
    width, aps = model.beams_per_ap, len(levels) // model.beams_per_ap
    strongest, count = np.empty(_MAX_REPORTS + 1, np.int64), 0
    for beam in range(len(levels)):
        if levels[beam] >= 0:
            at = count
            while at and levels[strongest[at - 1]] < levels[beam]:
                strongest[at] = strongest[at - 1]
                at -= 1
            strongest[at], count = beam, min(count + 1, _MAX_REPORTS)
    first, beams, heard = np.zeros(aps + 1, np.int64), np.empty(count, np.int64), np.empty(count, f32)
    correlations, at = np.zeros((count, width), f32), 0
    for ap in range(aps):
        for beam in strongest[:count]:
            if beam // width == ap:
                beams[at], heard[at] = beam, levels[beam]
                for axis in model.shared:
                    block = axis[ap * width : (ap + 1) * width]
                    for other in range(width):
                        correlations[at, other] += axis[beam] * block[other]
                correlations[at, beam % width] = 1
                at += 1
        first[ap + 1] = at
    return Evidence(first, beams, heard, correlations)


@fast_kernel
def weigh(model: Model, evidence: Evidence, belief: NDArray) -> tuple[NDArray, NDArray, NDArray, float]:
    """The posterior of each component, and of the world given it; each (AP, state)'s likelihood; and the total."""
    size, aps, states, worlds = len(belief), len(evidence.first) - 1, len(model.states), len(model.world_odds)
    most = 1
    for ap in range(aps):
        most = max(most, evidence.first[ap + 1] - evidence.first[ap])
    cross, work = np.empty((most, most, size), f32), np.empty((2, most + 1, size), f32)
    likelihood, joint = np.empty((aps, states, size)), np.empty((worlds, size))
    for world in range(worlds):
        joint[world, :] = model.world_odds[world]
    for ap in range(aps):
        if evidence.first[ap] < evidence.first[ap + 1]:
            for state in range(states):
                _likelihood(model, evidence, ap, state, cross, work, likelihood[ap, state])
            _multiply_in(joint, model.state_odds, likelihood[ap])
    posterior, total = np.empty(size), 0.0
    for k in range(size):
        both = joint[0, k] + joint[1, k] + 1e-290
        posterior[k], joint[1, k] = belief[k] * both, joint[1, k] / both
        joint[0, k] = 1 - joint[1, k]
        total += posterior[k]
    for k in range(size):
        posterior[k] /= total
    return posterior, joint, likelihood, total


@fast_kernel
def weigh_each(model: Model, levels: NDArray, beliefs: NDArray, posteriors: NDArray, totals: NDArray) -> None:
    """`beliefs` has a row for each user, or one for all."""
    for user in range(len(levels)):
        posterior, _, _, totals[user] = weigh(model, gather(model, levels[user]), beliefs[min(user, len(beliefs) - 1)])
        for k in range(len(posterior)):
            posteriors[user, k] = posterior[k]


@fast_lean_kernel
def _multiply_in(joint: NDArray, state_odds: NDArray, likelihood: NDArray) -> None:
    for world in range(len(joint)):
        a, b, c = state_odds[world, 0], state_odds[world, 1], state_odds[world, 2]
        for k in range(joint.shape[1]):
            joint[world, k] *= a * likelihood[0, k] + b * likelihood[1, k] + c * likelihood[2, k]


@fast_lean_kernel
def _likelihood(
    model: Model, evidence: Evidence, ap: int, state: int, cross: NDArray, work: NDArray, product: NDArray
) -> None:
    """One AP's reports in one state, for all components at once: a Cholesky factorisation, row by row."""
    start, size = evidence.first[ap], len(product)
    shift, offset_var, extra_var = (
        model.states[state, SHIFT],
        model.states[state, OFFSET_VAR],
        model.states[state, EXTRA_VAR],
    )
    pull, shrink, mean, density = work[0], work[1], work[0, -1], work[1, -1]
    product[:] = 1
    for j in range(evidence.first[ap + 1] - start):
        beam, level = evidence.beams[start + j], evidence.levels[start + j]
        own = model.by_beam[beam]
        for k in range(size):
            mean[k] = own[MEAN, k] + shift
        for i in range(j + 1):
            other, row = model.by_beam[evidence.beams[start + i]], cross[j, i]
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
        variance, pull_j, shrink_j = cross[j, j], pull[j], shrink[j]
        if level < model.censored_below:
            for k in range(size):
                density[k], pull_j[k], shrink_j[k] = _censored(
                    model.censored_below - mean[k], max(variance[k], model.noise_var)
                )
        else:
            for k in range(size):
                density[k], pull_j[k], shrink_j[k] = _heard(level - mean[k], max(variance[k], model.noise_var))
        for k in range(size):
            product[k] *= density[k]


@fast_lean_kernel
def predict(
    model: Model,
    evidence: Evidence,
    component: int,
    ap: int,
    state: int,
    mean: NDArray,
    variance: NDArray,
    cross: NDArray,
) -> None:
    """Write the posterior of one AP's beams, in one state of one component, to `mean` and `variance`."""
    width, start = model.beams_per_ap, evidence.first[ap]
    own, origin = model.components[component], np.uint64(ap * width)
    shift, offset_var, extra_var = (
        model.states[state, SHIFT],
        model.states[state, OFFSET_VAR],
        model.states[state, EXTRA_VAR],
    )
    for b in range(np.uint64(width)):
        mean[b], variance[b] = own[MEAN, origin + b] + shift, own[SPREAD, origin + b] ** 2 + offset_var + extra_var
    for factor in range(FACTORS, len(own)):
        for b in range(np.uint64(width)):
            variance[b] += own[factor, origin + b] ** 2
    for j in range(evidence.first[ap + 1] - start):
        beam, level, row = evidence.beams[start + j], evidence.levels[start + j], cross[j]
        local, spread = beam - ap * width, own[SPREAD, beam]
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
        if level < model.censored_below:
            _, pull, gain = _censored(model.censored_below - mean[local], total)
        else:
            _, pull, gain = _heard(level - mean[local], total)
        row[width] = gain
        for b in range(np.uint64(width)):
            mean[b] += pull * row[b]
            variance[b] -= gain * row[b] ** 2


@inlined
def _heard(residual: np.float32, variance: np.float32) -> tuple:
    """The likelihood, and what the mean gains and the covariance loses for each unit of covariance with the report."""
    precision = f32(1) / variance
    tail = f32(1) / (f32(1) + f32(0.25) * residual * residual * precision)
    return f32(0.375) * tail * tail * math.sqrt(tail * precision), residual * precision, precision


@inlined
def _censored(room: np.float32, variance: np.float32) -> tuple:
    """As `_heard`, for a level known only to be at most `room` above the mean: a truncated Gaussian's moments."""
    scale = f32(1) / math.sqrt(variance)
    z = room * scale
    above = max(z, f32(0))
    hazard = (
        f32(0.5) * (math.sqrt(z * z + f32(8 / math.pi)) - z) / (f32(1) + f32(0.5) * above * above * above)
    )  # ≈ φ(z)/Φ(z)
    return _student_cdf(z), -hazard * scale, min(hazard * (hazard + z), f32(1)) * scale * scale


@inlined
def _student_cdf(z: np.float32) -> np.float32:
    x = z / math.sqrt(f32(4) + z * z)
    return f32(0.25) * (f32(1) + x) ** 2 * (f32(2) - x) + f32(1e-12)
