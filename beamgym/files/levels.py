"""The one check of the finished table: it turns the numbers into dB, and refuses what is no set of sweeps."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamgym.files.beams import DBM_BELOW, GLANCE_ROWS, NAME_THE_BEAMS, unlike_levels
from beamgym.files.options import FileOptions
from beamgym.files.sources import DataError
from beamgym.files.sweeps import Sweeps

_REACH_DB = 400.0  # no level is this far from the middle ones
_MOST_DBM = 40.0  # 10 W
_MARK_GAP_DB = 30.0
_SET_UNIT = "set unit=db, unit=linear or unit=amplitude"
_OVERRULE = f'{NAME_THE_BEAMS}. If every column is a beam, set columns=":"'


class Levels(NamedTuple):
    heard: NDArray  # how many beams each row hears
    lowest: float
    highest: float
    next_highest: float


def to_levels_db(values: NDArray, options: FileOptions, floored: bool, place: Callable[[int, int], str]) -> Levels:
    """Overwrite `values` with dB, and NaN for not heard.

    If the user has `floored` the levels, none is too low. `place` names a row and beam.
    """
    levels = _blank_out(values, options.marked_levels)
    heard, lowest, highest, next_highest = levels
    if not heard.any():
        raise DataError("nothing is heard: every cell is missing")

    def refuse(bad: NDArray, fault: str, remedy: str) -> DataError:
        row, beam = divmod(int(bad.argmax()), values.shape[1])
        return DataError(
            f"{bad.sum():,} cells are {fault}. The first is {values[row, beam]!s}, in {place(row, beam)}: "
            f"correct them, set missing if that means not heard, or {remedy}"
        )

    if options.unit in ("linear", "amplitude"):
        if lowest < 0 or highest in (0, np.inf):
            raise refuse((values <= 0) | (values == np.inf), f"impossible with unit={options.unit}", "check the unit")
        with np.errstate(divide="ignore"):
            np.log10(values, out=values)
        values *= 10 if options.unit == "linear" else 20
        return _blank_out(values, np.empty(0, np.float32))
    rows = np.flatnonzero(heard)
    distinct = np.unique(values[rows[:: len(rows) // 100 + 1]])
    distinct = distinct[np.abs(distinct) < _REACH_DB]
    if options.unit is None and lowest >= -1 and not (distinct % 1).any():  # −1 pads lists of beam numbers
        raise DataError(
            f"its whole numbers may be labels or beam numbers, and not levels. If they are levels, {_SET_UNIT}"
        )
    if options.unit is None and lowest >= 0:
        raise DataError(f"no value is negative, so the unit is unclear: {_SET_UNIT}")
    middle_db = np.median(distinct) if len(distinct) else 0.0
    low_db = -np.inf if floored else middle_db - _REACH_DB
    high_db = _MOST_DBM if middle_db < DBM_BELOW else middle_db + _REACH_DB
    if lowest < low_db or highest > high_db:
        raise refuse((values < low_db) | (values > high_db), "impossible as levels in dB", NAME_THE_BEAMS)
    stands_alone = highest - next_highest > (15 if highest == 0 else _MARK_GAP_DB) and len(distinct) > 10
    if stands_alone and "nan" not in options.marks:
        raise refuse(values == highest, "far above every other level", 'add "nan" to missing if it is a level')
    return levels


def refuse_non_sweeps(sweeps: Sweeps, heard: NDArray, may_dominate: bool) -> None:
    """`sweeps` are in dB, and `heard` counts each row's beams."""
    rows = np.flatnonzero(heard)
    if len(rows) < 8:
        return
    if (alone := np.sum(heard == 1)) >= 0.9 * len(rows):
        raise DataError(f"{alone:,} of its {len(rows):,} sweeps hear one beam alone, so there is nothing to search")
    some_db = sweeps.values[rows[:: len(rows) // GLANCE_ROWS + 1]]
    steps_db = np.diff(some_db.reshape(-1, sweeps.shape[-1]))
    rises = (steps_db > 0).any(axis=1).mean()
    falls = (steps_db < 0).any(axis=1).mean()
    if "log" not in sweeps.form and sweeps.shape[-1] > 2 and min(rises, falls) == 0 and max(rises, falls) > 0.5:
        raise DataError(
            f"every row {'descends' if falls else 'ascends'}, so its columns are ranks and not beams: "
            "if other columns say which beam each level is of, read the file with long"
        )
    is_best = some_db == np.nanmax(some_db, axis=1, keepdims=True)
    wins = is_best[is_best.sum(axis=1) == 1].sum(axis=0) / len(some_db)
    if not may_dominate and wins.max() > (0.9 if sweeps.form == "named" else 0.8):
        label = sweeps.label(int(wins.argmax()))
        raise DataError(f"one column ({label}) is best in nearly every row ({wins.max():.0%}): {_OVERRULE}")


def refuse_other_columns(sweeps: Sweeps, first_rows: NDArray) -> None:
    """Without names, only its numbers tell a beam from a position or a time. `first_rows` are in the file's unit."""
    columns = first_rows.reshape(-1, sweeps.shape[-1]).astype(float)
    edge = min(6, columns.shape[1] // 3)
    if edge > 1 and np.isnan(columns[:, 1::2]).all():
        raise DataError(f"every second column is empty, as if two tabs parted the cells: {NAME_THE_BEAMS}")
    if (unlike := unlike_levels(columns, columns[:, edge : columns.shape[1] - edge])).any():
        label = sweeps.label(int(unlike.argmax()))
        raise DataError(f"one column ({label}) is unlike the others, as a position or a label would be: {_OVERRULE}")


def refuse_censored(lists_db: NDArray, is_ranked: bool) -> None:
    """A list of the strongest few says only that the other beams are weaker. Each row of `lists_db` is one list."""
    listed = ~np.isnan(lists_db[:: len(lists_db) // GLANCE_ROWS + 1])
    counts = listed[listed.any(axis=1)].sum(axis=1)
    most = int(np.quantile(counts, 0.95)) if len(counts) else 0
    beams = listed.any(axis=0).sum()
    if most < beams and (is_ranked or (np.mean(counts >= most) > 0.5 and most <= 0.75 * beams)):
        raise DataError(
            f"its sweeps list {most} of {beams} beams, so the others are weaker but unknown: set unlisted=floor to put "
            "them at the floor, or unlisted=weakest for just under the weakest listed. Their true levels are between"
        )


def _blank_out(values: NDArray, missing: NDArray) -> Levels:
    """Replace `missing` and −inf with NaN, and find each row's count and the extremes of the rest."""
    for mark in (*missing, -np.inf):
        values[values == mark] = np.nan
    heard = values.shape[1] - np.isnan(values).sum(axis=1)
    highest = float(np.fmax.reduce(values, None))
    next_highest = float(values.max(where=values < highest, initial=-np.inf))
    return Levels(heard, float(np.fmin.reduce(values, None)), highest, next_highest)
