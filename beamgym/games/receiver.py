"""What a receiver measures of a beam, and what it reports of a round. `rules` is a record from `Rules.packed`."""

import math

import numpy as np
from numpy.typing import NDArray

from beamgym.compiled import Record, inlined, kernel, lean_kernel, record
from beamgym.games.observation import MAX_SPAN_DB
from beamgym.keys import normal, rough_normals
from beamgym.radio.decibels import amplitude, decibels, f32

FULL, NR = range(2)
NOBODY = -1
# NR's reports: TS 38.214 §5.2.1.4.3, and TS 38.133 tables 10.1.6.1-1 and -2.
NR_STEP_DB = 2.0  # of a difference to the strongest level
NR_RANGE_DB = 30.0  # the last code means this far under the strongest, or further
# Each kind of error has draws of its own, apart from the beam (bits 0 to 31) and the repeat (32 to 49).
_NEXT_DRAW = 1 << 50
_POSITION = 1 * _NEXT_DRAW
_BIAS = 2 * _NEXT_DRAW
_RECEIVER = 3 * _NEXT_DRAW  # and on, one for each sample that is drawn
_EXACT_SAMPLES = 8  # up to here, each sample's noise is drawn
_BEAM_BITS = 0xFFFFFFFF  # of a draw

# One entry for each distinct beam, in the order of first probing. It is small, since each step reads them all.
HISTORY = record(
    ("beam", "u2"),
    ("draws", "u2"),  # how often it was measured
    ("due", "u2"),  # of those, how many await the end of the round
    ("heard", "u2"),  # and how many were reported
    ("due_db", "f4"),  # the means of these two
    ("mean_db", "f4"),
)


@inlined
def draw_of(beam: int, repeat: int) -> np.int64:
    return (np.int64(repeat) << 32) + np.int64(beam)


@lean_kernel
def measure(rules: Record, levels_db: NDArray, episode_keys: NDArray, report_keys: NDArray, draws: NDArray) -> None:
    """Overwrite true levels with measurements of them. Each error is a loop of its own, so that it vectorises."""
    samples = rules.samples
    noise_power_db = rules.noise_power_db
    bias_db = rules.bias_db
    noise_db = rules.noise_db
    if samples > _EXACT_SAMPLES:
        for i in range(len(levels_db)):
            along, across = rough_normals(report_keys[i], _RECEIVER + draws[i])
            chi_squared = _chi_squared_by_cube(2 * samples - 1, across)
            levels_db[i] = noise_power_db + _over_noise_db(levels_db[i] - noise_power_db, samples, along, chi_squared)
    elif samples:
        for i in range(len(levels_db)):
            chi_squared = f32(0)
            for sample in range(samples):
                along, across = rough_normals(report_keys[i], _RECEIVER + sample * _NEXT_DRAW + draws[i])
                power = across * across
                if sample < samples - 1:  # the last `along` is the axis of the signal
                    power += along * along
                chi_squared += power
            levels_db[i] = noise_power_db + _over_noise_db(levels_db[i] - noise_power_db, samples, along, chi_squared)
    if bias_db:
        for i in range(len(levels_db)):
            levels_db[i] += bias_db * normal(episode_keys[i], _BIAS + (draws[i] & _BEAM_BITS))
    if noise_db:
        for i in range(len(levels_db)):
            levels_db[i] += noise_db * normal(report_keys[i], draws[i])


@inlined
def _over_noise_db(snr_db: float, samples: int, along: np.float32, chi_squared: np.float32) -> float:
    """The mean power of signal plus noise in N samples, over the noise: noncentral χ² with 2N degrees, over 2N.

    The signal lies along one of the 2N real axes, whose noise is the normal draw `along`. The others hold noise alone.
    """
    share = f32(0.5 / samples)
    with_signal = amplitude(snr_db) + along * math.sqrt(share)
    return decibels(with_signal * with_signal + chi_squared * share)


@inlined
def _chi_squared_by_cube(degrees: int, draw: np.float32) -> np.float32:
    """From a normal draw, after Wilson and Hilferty: with many degrees, the cube root of χ² is Gaussian."""
    variance = f32(2 / 9 / degrees)
    root = f32(1) - variance + math.sqrt(variance) * draw
    return f32(degrees) * root * root * root


@lean_kernel
def put_in_steps(rules: Record, levels_db: NDArray) -> None:
    step_db = rules.step_db
    floor_db = rules.floor_db
    for i in range(len(levels_db)):
        level_db = levels_db[i]
        if step_db:
            level_db = np.rint(level_db / step_db) * step_db
        levels_db[i] = _in_range(level_db, floor_db)


@inlined
def _in_range(level_db: float, floor_db: float) -> np.float32:
    return f32(min(max(level_db, floor_db), floor_db + MAX_SPAN_DB))


@inlined
def limit(rules: Record, entries: NDArray) -> int:
    """Drop what the round's report has no room for, and put the rest into NR's steps. Returns the strongest entry."""
    first = _next_strongest(entries, np.inf, NOBODY)
    if first == NOBODY:
        return first
    if rules.reported:
        _keep_strongest(entries, first, rules.reported)
    if rules.reports == NR:
        _put_in_nr_steps(rules, entries, entries[first].due_db)
    return first


@inlined
def _keep_strongest(entries: NDArray, first: int, count: int) -> None:
    last = first
    for _ in range(count - 1):
        following = _next_strongest(entries, entries[last].due_db, last)
        if following == NOBODY:
            return
        last = following
    last_db = entries[last].due_db
    for at in range(len(entries)):
        if _is_after(entries[at].due_db, at, last_db, last):
            entries[at].due = 0


@inlined
def _put_in_nr_steps(rules: Record, entries: NDArray, strongest_db: float) -> None:
    """Both kinds of step truncate. A difference is to the strongest level as measured, and not as reported."""
    top_db = min(np.floor(strongest_db), rules.nr_ceiling_db)
    for at in range(len(entries)):
        entry = entries[at]
        if entry.due:
            under_db = min(np.float64(strongest_db) - entry.due_db, NR_RANGE_DB)
            entry.due_db = _in_range(top_db - NR_STEP_DB * np.floor(under_db / NR_STEP_DB), rules.floor_db)


@inlined
def _is_after(level_db: float, at: int, other_db: float, other: int) -> bool:
    """Whether this entry comes after the other, in order of falling level and then of first probing."""
    return level_db < other_db or (level_db == other_db and at > other)


@inlined
def _next_strongest(entries: NDArray, after_db: float, after: int) -> int:
    """The strongest entry of this round that comes after the given one."""
    found = NOBODY
    for at in range(len(entries)):
        is_left = entries[at].due and _is_after(entries[at].due_db, at, after_db, after)
        if is_left and (found == NOBODY or entries[at].due_db > entries[found].due_db):
            found = at
    return found


@kernel
def sweep_reports_db(
    packed: NDArray, sweeps_db: NDArray, rows: NDArray, episode_keys: NDArray, report_keys: NDArray
) -> NDArray:
    """A full report of every beam, with the errors that probing it first would meet."""
    rules = packed[0]
    reports_db = np.empty((len(rows), sweeps_db.shape[1]), np.float32)
    draws = np.arange(sweeps_db.shape[1])
    levels_db = np.empty(len(draws))
    keys = np.empty((2, len(draws)), np.int64)
    for i in range(len(rows)):
        for beam in range(len(draws)):
            levels_db[beam] = sweeps_db[rows[i], beam]
            keys[0, beam] = episode_keys[i]
            keys[1, beam] = report_keys[i]
        measure(rules, levels_db, keys[0], keys[1], draws)
        put_in_steps(rules, levels_db)
        for beam in range(len(draws)):
            reports_db[i, beam] = levels_db[beam]
    return reports_db


@kernel
def round_reports_db(packed: NDArray, levels_db: NDArray, keys: NDArray, probes: int) -> None:
    """Overwrite rounds of `probes` true levels, laid end to end, with their reports, or NaN. Each has its own key."""
    measure(packed[0], levels_db, keys, keys, np.zeros_like(keys))
    report_rounds(packed[0], levels_db, probes)


@kernel
def report_rounds(rules: Record, levels_db: NDArray, probes: int) -> None:
    """Overwrite rounds of `probes` measurements, laid end to end, with their reports, or NaN."""
    if rules.reports != NR:
        put_in_steps(rules, levels_db)
        if not rules.reported:
            return
    entries = np.zeros(probes, HISTORY)
    for first in range(0, len(levels_db), probes):
        for at in range(probes):
            entries[at].due = 1
            entries[at].due_db = levels_db[first + at]
        limit(rules, entries)
        for at in range(probes):
            levels_db[first + at] = entries[at].due_db if entries[at].due else np.nan


@kernel
def told_positions_m(packed: NDArray, true_m: NDArray, report_keys: NDArray) -> NDArray:
    """x and y, each with its error."""
    told_m = np.empty((len(true_m), 2))
    for i in range(len(true_m)):
        for axis in range(2):
            told_m[i, axis] = true_m[i, axis] + packed[0].position_error_m * normal(report_keys[i], _POSITION + axis)
    return told_m
