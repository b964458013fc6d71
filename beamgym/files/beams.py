"""Which columns are the beams, where the user has not said. If there is more than one reading, it asks."""

import re

import numpy as np
from numpy.typing import NDArray

from beamgym.files.cells import number_or_nan
from beamgym.files.columns import families
from beamgym.files.sources import IN_PYTHON, DataError, brief
from beamgym.files.table import Table

GLANCE_ROWS = 2000
DBM_BELOW = -30.0  # levels that are mostly below this are in dBm
NAME_THE_BEAMS = "set columns to the beams, or long to [SWEEP, BEAM, LEVEL] if it is a log"


def only_beams(table: Table, free: list[int]) -> list[int]:
    """The one family of names, block of unnamed numbers or column of lists among the `free` columns."""
    if not table.names and table.column(free[-1]).null_count == len(table.cells):
        free = free[:-1]  # a delimiter at the end of each line
    table = table._replace(cells=table.cells[:GLANCE_ROWS])
    kinds = {column: table.kind(column) for column in free}
    numeric = [column for column in free if kinds[column] in ("number", "complex")]
    sets = [[column] for column in free if kinds[column] == "list"]
    if table.names:
        sets += [each for each in families(table.names, free) if any(kinds[c] in ("number", "complex") for c in each)]
        if len(sets) > 1:  # pandas names a second index Unnamed: 0.1
            sets = [each for each in sets if not all(_counts_rows(_glance(table, column)) for column in each)]
        if not sets and len(numeric) == 1:
            sets = [numeric]
    elif len(numeric) > len(sets):
        sets.append([column for column in free if numeric[0] <= column <= numeric[-1]])
    if not sets:
        held = table.labels(free, 6)
        raise DataError(f"none of its columns ({held}) are numbered as beams are: {NAME_THE_BEAMS}. {IN_PYTHON}")
    if len(sets) > 1:
        held = " and ".join(f"({table.labels(each)})" for each in sets[:4])
        raise DataError(f"several sets of columns could be beams, {held}: {NAME_THE_BEAMS}")
    _ask_about_the_rest(table, sets[0], sorted({*free} - {*sets[0]}))
    return sets[0]


def _ask_about_the_rest(table: Table, beams: list[int], rest: list[int]) -> None:
    numeric = [column for column in rest if table.kind(column) == "number"]
    if not numeric or len(table.cells) < 8 or table.kind(beams[0]) != "number":
        return
    levels = table.numbers(beams, float)
    others = np.column_stack([_glance(table, column) for column in numeric])
    for column, values, unlike in zip(numeric, others.T, unlike_levels(others, levels), strict=True):
        ever_falls = (np.diff(values[np.isfinite(values)]) < 0).any()  # a time, a trip or a setting does not
        if ever_falls and not unlike and not _labels_best(values, levels):
            raise DataError(f"its column {brief(table.label(column))} could be a beam too: {NAME_THE_BEAMS}")
        if len(beams) <= 4 and _goes_round(values):
            raise DataError(f"its column {brief(table.label(column))} could number the beams: {NAME_THE_BEAMS}")


def ask_if_rows_are_beams(table: Table) -> None:
    labels = table._replace(cells=table.cells[:GLANCE_ROWS]).text(0) if table.kind(0) != "list" else [""]
    says_beam = re.fullmatch(r"(?i)beams?[ _]?(id|index)?", table.label(0)) or labels[0].lower().startswith("beam")
    if says_beam and len(set(labels)) == len(labels) > 1 and table.width > 4:
        raise DataError("its first column seems to name beams: set beam_axes=0 if each row is one, or else set columns")


def _glance(table: Table, column: int) -> NDArray:
    cells = table.column(column).to_pylist()
    return np.array([number_or_nan(str(cell)) for cell in cells])


def without_counters(values: NDArray, missing: NDArray) -> slice:
    """Of columns without names, all but the row counters and best-beam labels at the edges."""
    start = 0
    stop = values.shape[1]
    first = np.asarray(values[:GLANCE_ROWS], float)
    first = np.where(np.isfinite(first), first, np.nan)[np.isfinite(first).any(axis=1)]
    heard = np.where(np.isin(first, missing), np.nan, first)
    while stop - start > 1:
        if _counts_rows(first[:, start]) or _labels_best(first[:, start], heard[:, start + 1 : stop]):
            start += 1
        elif _counts_rows(first[:, stop - 1]) or _labels_best(first[:, stop - 1], heard[:, start : stop - 1]):
            stop -= 1
        else:
            break
    return slice(start, stop)


def unlike_levels(columns: NDArray, levels: NDArray) -> NDArray:
    """Which of these columns, with NaN for blanks, are not of a kind with these levels."""
    levels = levels[np.isfinite(levels)]
    if not levels.size:
        return np.zeros(columns.shape[1], bool)
    low = levels.min()
    high = levels.max()
    span = high - low
    in_dbm = np.quantile(levels, 0.3) < DBM_BELOW
    has_fractions = np.mean(levels % 1 > 0) > 0.7

    def is_unlike(column: NDArray) -> bool:
        if len(column) < 8:
            return False
        if in_dbm:
            return bool(column.min() >= 0 or np.mean(column > max(high + 10, -20)) > 0.1)
        is_time = (np.diff(column) >= 0).all() and len(np.unique(column)) > 20
        is_label = has_fractions and len(column) >= 20 and _are_indices(column)
        is_outside = not low - span <= np.median(column) <= high + span or column.min() < 0 <= low - 0.2 * span
        return bool(is_time or is_label or is_outside or _goes_round(column))

    return np.array([is_unlike(column[np.isfinite(column)]) for column in columns.T])


def _are_indices(column: NDArray) -> bool:
    return bool(np.isfinite(column).all() and not (column % 1).any() and 0 <= column.min() < column.max())


def _counts_rows(column: NDArray) -> bool:
    steps = np.diff(column)
    if len(column) < 8:
        return len(column) > 3 and column[0] in (0, 1) and bool((steps == 1).all())
    return bool(column[0] >= 0 and steps[0] > 0 and np.ptp(steps) <= 0.02 * steps[0])


def _goes_round(column: NDArray) -> bool:
    """Whether it counts up and starts again, as the beam numbers in a log do."""
    steps = np.diff(column)
    return _are_indices(column) and 0.75 < np.mean(steps == np.median(steps)) < 1 and bool(np.median(steps) > 0)


def _labels_best(column: NDArray, others: NDArray) -> bool:
    """Whether it is the index, from 0 or 1, of the strongest of the other columns."""
    if len(column) < 8 or not _are_indices(column):
        return False
    others = np.nan_to_num(others, nan=-np.inf)
    is_best = others == others.max(axis=1, keepdims=True)
    offsets = column[:, None] - np.arange(others.shape[1])
    return any(np.sum(is_best & (offsets == first)) > 0.9 * len(column) for first in (0, 1))
