"""What a receiver measures of a beam, and what it reports of a round. `rules` is a record from `Rules.packed`."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beamgym.compiled import inlined, kernel, record
from beamgym.envs.observation import MAX_SPAN_DB
from beamgym.keys import normal

FULL, NR = range(2)
NOBODY = -1
_NR_STEP_DB, _NR_RANGE_DB = 2.0, 30.0  # of the differences; TS 38.214 §5.2.1.4.2
# Each kind of error has draws of its own, apart from the beam (bits 0 to 31) and the repeat (32 to 49).
_NEXT_DRAW = 1 << 50
_POSITION, _BIAS, _IN_PHASE, _ACROSS = (kind * _NEXT_DRAW for kind in range(1, 5))
_EXACT_SAMPLES = 8

# One entry for each distinct beam, in the order of first probing.
HISTORY = record(
    ("beam", "u4"),
    ("draws", "u4"),  # how often it was measured
    ("due", "u4"),  # of those, how many await the end of the round
    ("heard", "u4"),  # and how many were reported
    ("due_db", "f4"),  # the means of these two
    ("mean_db", "f4"),
    ("shown", "f4"),
)


@inlined
def measured_db(rules: Any, true_db: float, episode_key: int, report_key: int, beam: int, repeat: int) -> float:
    """One measurement, before it is put into steps."""
    level_db, draw = np.float64(true_db), (np.int64(repeat) << 32) + np.int64(beam)
    if rules.samples:
        level_db = rules.noise_power_db + _over_noise_db(
            level_db - rules.noise_power_db, rules.samples, report_key, draw
        )
    if rules.bias_db:
        level_db += rules.bias_db * normal(episode_key, _BIAS + np.int64(beam))
    if rules.noise_db:
        level_db += rules.noise_db * normal(report_key, draw)
    return level_db


@inlined
def _over_noise_db(snr_db: float, samples: int, key: int, draw: int) -> float:
    """The mean power of signal plus noise in N samples, over the noise power: noncentral χ² with 2N degrees, over 2N.

    The signal lies along one of the 2N real axes, and the others hold noise alone.
    """
    axes = np.float32(2 * samples)
    amplitude = math.exp(np.float32(min(snr_db, 300.0) * (math.log(10) / 20)))
    in_phase = amplitude + np.float32(normal(key, _IN_PHASE + draw)) / math.sqrt(axes)
    if samples <= _EXACT_SAMPLES:
        across = np.float32(0)
        for axis in range(2 * samples - 1):
            across += np.float32(normal(key, _ACROSS + axis * _NEXT_DRAW + draw) ** 2)
    else:  # Wilson and Hilferty: the cube root of χ² is Gaussian
        variance = np.float32(2 / 9) / (axes - np.float32(1))
        root = np.float32(1) - variance + math.sqrt(variance) * np.float32(normal(key, _ACROSS + draw))
        across = (axes - np.float32(1)) * root * root * root
    return math.log(in_phase * in_phase + across / axes) * (10 / math.log(10))


@inlined
def in_steps(rules: Any, level_db: float) -> np.float32:
    if rules.step_db:
        level_db = np.rint(level_db / rules.step_db) * rules.step_db
    return _in_range(rules, level_db)


@inlined
def _in_range(rules: Any, level_db: float) -> np.float32:
    return np.float32(min(max(level_db, rules.floor_db), rules.floor_db + MAX_SPAN_DB))


@inlined
def measure(rules: Any, entry: Any, true_db: float, episode_key: int, report_key: int) -> None:
    """Measure the entry's beam once more. The result is due at the end of the round."""
    level_db = measured_db(rules, true_db, episode_key, report_key, entry.beam, entry.draws)
    if rules.reports != NR:
        level_db = np.float64(in_steps(rules, level_db))
    if entry.due:
        level_db = (np.float64(entry.due_db) * entry.due + level_db) / (entry.due + 1)
    entry.due_db, entry.due, entry.draws = level_db, entry.due + 1, entry.draws + 1


@inlined
def limit(rules: Any, entries: NDArray) -> int:
    """Drop what the round's report has no room for, and put the rest into NR's steps. Returns the strongest entry."""
    first = last = _next_strongest(entries, np.inf, NOBODY)
    if first == NOBODY:
        return first
    for _ in range(min(rules.reported, len(entries)) - 1):
        following = _next_strongest(entries, entries[last].due_db, last)
        last = last if following == NOBODY else following
    last_db, first_db = entries[last].due_db, np.rint(entries[first].due_db)
    for at in range(len(entries)):
        entry = entries[at]
        if rules.reported and _is_after(entry.due_db, at, last_db, last):
            entry.due = 0
        if rules.reports == NR and entry.due:
            under_db = 0.0 if at == first else _NR_STEP_DB * np.rint(max(first_db - entry.due_db, 0) / _NR_STEP_DB)
            entry.due_db = _in_range(rules, first_db - under_db)
            if under_db > _NR_RANGE_DB:
                entry.due = 0
    return first


@inlined
def _is_after(level_db: float, at: int, other_db: float, other: int) -> bool:
    return level_db < other_db or (level_db == other_db and at > other)


@inlined
def _next_strongest(entries: NDArray, after_db: float, after: int) -> int:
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
    rules, reports_db = packed[0], np.empty((len(rows), sweeps_db.shape[1]), np.float32)
    for i in range(len(rows)):
        for beam in range(sweeps_db.shape[1]):
            level_db = measured_db(rules, sweeps_db[rows[i], beam], episode_keys[i], report_keys[i], beam, 0)
            reports_db[i, beam] = in_steps(rules, level_db)
    return reports_db


@kernel
def round_reports_db(packed: NDArray, true_db: NDArray, keys: NDArray) -> NDArray:
    """What one round that probes each column once would report, with NaN where it would not."""
    rules, entries = packed[0], np.zeros(true_db.shape[1], HISTORY)
    reports_db = np.empty(true_db.shape, np.float32)
    for i in range(len(true_db)):
        for at in range(len(entries)):
            entry = entries[at]
            entry.beam, entry.draws, entry.due = at, 0, 0
            measure(rules, entry, true_db[i, at], keys[i], keys[i])
        if rules.reported or rules.reports == NR:
            limit(rules, entries)
        for at in range(len(entries)):
            reports_db[i, at] = entries[at].due_db if entries[at].due else np.nan
    return reports_db


@kernel
def told_positions_m(packed: NDArray, true_m: NDArray, report_keys: NDArray) -> NDArray:
    """x and y, each with its error."""
    told_m = np.empty((len(true_m), 2))
    for i in range(len(true_m)):
        for axis in range(2):
            told_m[i, axis] = true_m[i, axis] + packed[0].position_error_m * normal(report_keys[i], _POSITION + axis)
    return told_m
