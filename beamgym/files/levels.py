"""Turns the numbers of a file into levels in dB, and refuses those that cannot be levels."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamgym.compiled import kernel
from beamgym.describing import typed
from beamgym.files.cells import marked_numbers

_REACH_DB = 400.0  # no level is this far from the middle ones
_MOST_DBM = 40.0  # 10 W
_MARK_GAP_DB = 30.0


class Levels(NamedTuple):
    heard: NDArray  # cells in each row
    lowest: float
    highest: float
    next_highest: float


def to_levels_db(
    option: str, values: NDArray, unit: str | None, marks: list[Any], floored: bool, place: Callable[[int, int], str]
) -> Levels:
    """Overwrite `values` with dB, and NaN for not heard.

    `marks` mean not heard. If the user has `floored` the levels, none is too low. `place` names a row and beam.
    """
    levels = _blank_out(values, marked_numbers(marks))
    if not levels.heard.any():
        raise ValueError(f"nothing is heard in {option}: every cell is missing")

    def refuse(bad: NDArray, fault: str, otherwise: str = "") -> ValueError:
        row, beam = divmod(int(bad.argmax()), values.shape[1])
        found = [_as_written(value) for value in np.unique(values[bad])[:7]]
        advice = f"set {_missing([*marks, *found])} if that means not heard" if len(found) < 7 else ""
        return ValueError(
            f"{option} has {bad.sum():,} cells {fault}; the first is {_as_written(values[row, beam])}, in "
            f"{place(row, beam)}: " + ", or ".join(filter(None, ["correct them", advice, otherwise]))
        )

    if unit == "linear":
        if levels.highest <= 0:
            raise ValueError(f"no value of {option} is positive, so it is not linear power: set unit=db")
        if levels.lowest < 0 or levels.highest == np.inf:
            raise refuse((values < 0) | (values == np.inf), "that are impossible as linear power", "set unit=db")
        with np.errstate(divide="ignore"):
            np.log10(values, out=values)
        values *= 10
        return _blank_out(values, np.empty(0, np.float32))
    if unit is None and levels.lowest >= 0:
        raise ValueError(
            f"no value of {option} is negative, so it could be dB or linear power: set unit=db or unit=linear"
        )

    rows = np.flatnonzero(levels.heard)
    distinct = np.unique(values[rows[:: len(rows) // 100 + 1]])
    distinct = distinct[np.abs(distinct) < _REACH_DB]
    middle_db = float(np.median(distinct)) if len(distinct) else 0.0
    low_db = -np.inf if floored else middle_db - _REACH_DB
    high_db = _MOST_DBM if middle_db < -30 else middle_db + _REACH_DB
    if levels.lowest < low_db or levels.highest > high_db:
        linear = "set unit=linear" * (levels.lowest >= 0)
        raise refuse((values < low_db) | (values > high_db), "that are impossible as levels in dB", linear)
    top = levels.highest
    is_level = any(str(mark).lower() == "nan" for mark in marks)
    if top - levels.next_highest > (15 if top == 0 else _MARK_GAP_DB) and len(distinct) > 10 and not is_level:
        keep = f"{_missing([*marks, 'nan'])} if it is a level"
        raise refuse(values == top, "far above every other level", keep)
    return levels


def _as_written(value: np.float32) -> float:
    """The shortest number that is this float32. The usual marks 2³¹ − 1 and 2³² − 1 were rounded up."""
    if value in (2**31, 2**32):
        return int(value) - 1
    return int(value) if abs(value) < 1e10 and value % 1 == 0 else float(str(value))


def _missing(marks: list[Any]) -> str:
    return f"missing={typed(marks if len(marks) > 1 else marks[0])}"


@kernel
def _blank_out(values: NDArray, missing: NDArray) -> Levels:
    """Replace `missing` and −inf with NaN, and sum up the rest, in one pass and without a copy."""
    heard, lowest, highest, next_highest = np.zeros(len(values), np.int64), np.inf, -np.inf, -np.inf
    for row in range(len(values)):
        for beam in range(values.shape[1]):
            value = np.float64(values[row, beam])
            unheard = not value > -np.inf
            for mark in range(len(missing)):
                unheard |= value == missing[mark]
            if unheard:
                values[row, beam] = np.nan
                continue
            heard[row] += 1
            if value < lowest:
                lowest = value
            if value > next_highest and value != highest:
                highest, next_highest = max(highest, value), min(highest, value)
    return Levels(heard, lowest, highest, next_highest)
