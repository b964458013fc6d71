"""Decides which columns are beams. Labels, indexes, times, positions and best-beam labels never are."""

import re
from collections import defaultdict
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beamgym.describing import typed
from beamgym.files.sources import DataError, brief, listing

_NOT_A_BEAM = re.compile(
    r"(^|[^a-z])(unnamed|labels?|best|top|optimal|target|time|timestamp|date|pos|positions?|locs?|locations?|coords?"
    r"|gps|lat|lon|xyz?|[xyz])([^a-z]|$)"
)
_EDGE_COLUMNS = 6
_SAMPLE_ROWS = 5000


@lru_cache(maxsize=4096)  # a folder's files repeat the same names
def folded(name: str) -> str:
    """Names match whatever their case and spaces."""
    return re.sub(r"[\s_]+", "_", name.strip().casefold())


@lru_cache(maxsize=4096)
def names_no_beam(name: str) -> bool:
    return bool(_NOT_A_BEAM.search(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def chosen_columns(wanted: Any, names: list[str] | None, width: int, option: str = "columns") -> list[int]:
    """`wanted` is a name, a pattern such as "rsrp_*", an index from 0, a range such as "3:67", or a list of them."""
    if isinstance(wanted, list | tuple | range | np.ndarray):
        columns = [column for each in wanted for column in chosen_columns(each, names, width, option)]
        if not 0 < len(set(columns)) == len(columns):
            raise DataError(f"{option} names a column twice, or none")
        return columns
    if isinstance(wanted, int | np.integer) and not isinstance(wanted, bool) and -width <= wanted < width:
        return [int(wanted) % width]
    text, named = str(wanted), dict(enumerate(names or []))
    columns = [c for c in named if named[c] == text] or [c for c in named if folded(named[c]) == folded(text)]
    if len(columns) > 1:
        raise DataError(
            f"the columns {columns[0]} and {columns[1]} are both named {brief(text)}: give {option} an index"
        )
    if not columns and (span := re.fullmatch(r"(-?\d*):(-?\d*)(?::([1-9]\d*))?", text)):
        ends = [int(end) if end else None for end in span.groups()]
        columns = list(range(width)[slice(*ends)]) if (ends[1] or 0) <= width else []
    elif not columns:
        columns = in_number_order({c: name for c, name in named.items() if fnmatchcase(folded(name), folded(text))})
    if not columns:
        raise DataError(
            f"{brief(wanted)} in {option} does not match its {width} columns"
            + (f" ({listing(names)})" if names else ", which have no names")
        )
    return columns


def naming(columns: list[int], names: list[str] | None) -> Any:
    """A short value for an option that chooses just these columns."""
    name = names[columns[0]].replace(" ", "_") if names else ""  # a shell would split the advice at a space
    if names and 0 < len(name) < 40 and "[" not in name and not name[0].isdigit():
        for pattern in (name, re.sub(r"-?\d+(\.\d+)?", "*", name), re.sub(r"\d+", "[0-9]*", name)):
            matches = {c: each for c, each in enumerate(names) if fnmatchcase(folded(each), folded(pattern))}
            if in_number_order(matches) == columns:
                return pattern
    if len(columns) == 1:
        return columns[0]
    if names and len(columns) == 2:
        return [naming([column], names) for column in columns]
    step = columns[1] - columns[0]
    if step > 0 and columns == list(range(columns[0], columns[-1] + 1, step)):
        return f"{columns[0]}:{columns[-1] + 1}" + (f":{step}" if step > 1 else "")
    return columns if len(columns) <= 32 else [*columns[:3], "…"]


def families(names: list[str], columns: Iterable[int]) -> list[list[int]]:
    """The sets of columns whose names differ only in their numbers, such as beam_0 … beam_63, each in that order."""
    found: dict[str, dict[int, str]] = defaultdict(dict)
    for column in columns:
        if "\0" in (stem := _stem(names[column])):
            found[stem][column] = names[column]
    return [in_number_order(family) for family in found.values() if len(family) > 1]


def in_number_order(names: dict[Any, str]) -> list[Any]:
    """The keys, by the numbers in their names: tools that sort columns put beam_10 before beam_2."""
    numbers = {key: _numbers(name) for key, name in names.items()}
    return sorted(names, key=numbers.__getitem__) if len(set(numbers.values())) == len(names) else list(names)


@lru_cache(maxsize=4096)
def _stem(name: str) -> str:
    return re.sub(r"_*[-+]?\d+([.,]\d+)?_*", "\0", folded(name))


@lru_cache(maxsize=4096)
def _numbers(name: str) -> tuple[float, ...]:
    return tuple(float(n.replace(",", ".")) for n in re.findall(r"(?:(?<![A-Za-z\d])-)?\d+(?:[.,]\d+)?", name))


def unnamed_beams(values: NDArray, columns: list[int], missing: NDArray) -> slice:
    """Without names, drop counters and best-beam labels from the edges, and refuse other columns unlike the beams.

    `columns` are the numbers that the file gives to the columns of `values`.
    """
    start, stop = 0, values.shape[1]
    if len(values) < 4 or stop < 2:
        return slice(start, stop)
    sample = np.asarray(values[:_SAMPLE_ROWS], float)
    sample = np.where(np.isfinite(sample), sample, np.nan)[np.isfinite(sample).any(axis=1)]
    heard = np.where(np.isin(sample.astype(np.float32), missing), np.nan, sample)
    while stop - start > 2 and len(sample) >= 4:
        if _is_counter(sample[:, start]) or _is_label(sample[:, start], heard[:, start + 1 : stop]):
            start += 1
        elif _is_counter(sample[:, stop - 1]) or _is_label(sample[:, stop - 1], heard[:, start : stop - 1]):
            stop -= 1
        else:
            break
    foreign = _foreign(heard[:, start:stop])
    if foreign.any():
        kept = columns[start:stop]
        others = [column for column, odd in zip(kept, foreign, strict=True) if not odd]
        advice = (
            f"set columns={typed(naming(others, None))}"
            if len(others) > 1
            else "set columns (or decimal, for a decimal comma)"
        )
        raise DataError(
            f"column {kept[foreign.argmax()]} (from 0) is unlike the others, so it may be a position, time or label: "
            f"{advice} to read only the beams, or set long if each row is one measurement"
        )
    return slice(start, stop)


def _is_counter(column: NDArray) -> bool:
    steps = np.diff(column)
    if len(column) < 8:
        return bool(column[0] in (0, 1) and (steps == 1).all())
    return bool(column[0] >= 0 and steps[0] > 0 and np.ptp(steps) <= 0.02 * steps[0])


def _is_label(column: NDArray, others: NDArray) -> bool:
    """Whether it is the index, from 0 or 1, of the strongest of the other columns, past any columns at their edge."""
    if len(column) < 8 or np.isnan(column).any() or (column % 1).any() or column.min() < 0 or np.ptp(column) == 0:
        return False
    offsets = column - np.nan_to_num(others, nan=-np.inf).argmax(axis=1)
    return any(np.mean(offsets == offset) > 0.9 for offset in (0, 1))


def _foreign(sample: NDArray) -> NDArray:
    """Which columns are not levels like the others."""
    width = sample.shape[1]
    foreign = np.zeros(width, bool)
    if np.isnan(sample).all():
        return foreign
    if width > 4 and np.isnan(sample[:, 1::2]).all():  # cells that two tabs part
        return np.arange(width) % 2 == 1
    # A highest value that columns share with levels is a mark for not heard, which is asked about later.
    marked = sample == np.nanmax(sample)
    sample = np.where(marked & marked[:, ~marked.all(axis=0)].any(), np.nan, sample)
    heard = [column[~np.isnan(column)] for column in sample.T]
    known = [index for index in range(width) if len(heard[index]) >= 8]
    in_dbm = [index for index in known if np.median(heard[index]) < -30]
    if in_dbm and 2 * len(in_dbm) >= len(known) - 2:  # then a column that is never negative is no level, wherever it is
        foreign[[index for index in known if heard[index].min() >= 0]] = True
    edge = min(_EDGE_COLUMNS, width // 3)
    inner = sample[:, edge : width - edge][:, ~foreign[edge : width - edge]]
    if not np.isnan(inner).all():
        low, high = np.nanmin(inner), np.nanmax(inner)
        for index in known:
            foreign[index] |= not edge <= index < width - edge and _is_outside(heard[index], low, high)
    return foreign


def _is_outside(column: NDArray, low: float, high: float) -> bool:
    if high < -5:  # levels in dBm
        return bool(np.mean(column > max(high + 10, 0)) > 0.1 or column.min() > high + 10)
    span = high - low
    sorted_up = (np.diff(column) >= 0).all() and len(np.unique(column)) > 20
    return bool(
        sorted_up
        or np.median(column) > high + span
        or np.median(column) < low - span
        or column.min() < 0 <= low - 0.2 * span
    )
