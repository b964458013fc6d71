"""Decides which columns are beams. Labels, indexes, times, positions and best-beam labels never are."""

import re
from collections import defaultdict
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beamgym.files.sources import DataError

_NOT_A_BEAM = re.compile(
    r"(^|[^a-z])(unnamed|label|best|top|optimal|target|time|timestamp|date|pos|position|loc|location|coord|gps|lat|lon|xyz?|[xyz])([^a-z]|$)"
)
_EDGE_COLUMNS = 6
_SAMPLE_ROWS = 5000


def chosen_columns(wanted: Any, names: list[str] | None, width: int, option: str = "columns") -> list[int]:
    """`wanted` is a name, a pattern such as "rsrp_*", an index from 0, a range such as "3:67", or a list of them."""
    if isinstance(wanted, list | tuple | range | np.ndarray):
        columns = [column for each in wanted for column in chosen_columns(each, names, width, option)]
        if len(set(columns)) < len(columns):
            raise DataError(f"{option} names a column twice")
        return columns
    if isinstance(wanted, int | np.integer) and -width <= wanted < width:
        return [int(wanted) % width]
    text = str(wanted)
    if names and text in names:
        return [names.index(text)]
    if span := re.fullmatch(r"(-?\d*):(-?\d*)", text):
        columns = list(range(width)[slice(*(int(end) if end else None for end in span.groups()))])
    else:
        columns = [column for column, name in enumerate(names or []) if fnmatchcase(name, text)]
    if not columns:
        raise DataError(
            f"{option}={wanted} matches none of its {width} columns"
            + (f" ({listing(names)})" if names else ", which have no names")
        )
    return columns


def named_beams(names: list[str], candidates: list[int]) -> list[int]:
    """The one family of names that differ only in their numbers, such as beam_0 … beam_63."""
    families = defaultdict(list)
    for column in candidates:
        name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", names[column]).lower()
        if re.search(r"\d", name) and not _NOT_A_BEAM.search(name):
            families[re.sub(r"\s*[-+]?\d+([.,]\d+)?\s*", "*", names[column])].append(column)
    numbered = {pattern: columns for pattern, columns in families.items() if len(columns) > 1}
    if not numbered:
        raise DataError(
            f"this is not a table of sweeps: its columns ({listing(names)}) are not numbered beams. "
            "Give a row for each sweep and a column for each beam, or name the beams with columns="
        )
    if len(numbered) > 1:
        raise DataError(
            f"several sets of columns could be the beams ({listing(list(numbered))}): choose with columns=PATTERN"
        )
    columns = next(iter(numbered.values()))
    if len({names[column] for column in columns}) < len(columns):
        raise DataError("two beam columns have the same name: rename one, or choose with columns=")
    return in_number_order({column: names[column] for column in columns})


def in_number_order(names: dict[Any, str]) -> list[Any]:
    """The keys, by the numbers in their names: tools that sort columns put beam_10 before beam_2."""
    number = r"(?:(?<![A-Za-z\d])-)?\d+(?:[.,]\d+)?"
    numbers = {key: tuple(float(n.replace(",", ".")) for n in re.findall(number, name)) for key, name in names.items()}
    return sorted(names, key=numbers.__getitem__) if len(set(numbers.values())) == len(names) else list(names)


def unnamed_beams(values: NDArray) -> slice:
    """Without names, drop counters and best-beam labels from the edges, and refuse other columns unlike the beams."""
    sample = np.asarray(values[:_SAMPLE_ROWS], float)
    sample = np.where(np.isfinite(sample), sample, np.nan)[~np.isnan(sample).all(axis=1)]
    start, stop = 0, values.shape[1]
    while stop - start > 2 and len(sample) >= 8:
        if _is_counter(sample[:, start]) or _is_label(sample[:, start], sample[:, start + 1 : stop]):
            start += 1
        elif _is_counter(sample[:, stop - 1]) or _is_label(sample[:, stop - 1], sample[:, start : stop - 1]):
            stop -= 1
        else:
            break
    edge = min(_EDGE_COLUMNS, (stop - start) // 3)
    inner = sample[:, start + edge : stop - edge]
    if edge and not np.isnan(inner).all():
        low, high = np.nanmin(inner), np.nanmax(inner)
        for column in (*range(start, start + edge), *range(stop - edge, stop)):
            if _is_foreign(sample[:, column], low, high):
                raise DataError(
                    f"column {column} (from 0) is unlike the others, so it may be a position, time or label: "
                    "name the beams with columns=FIRST:END"
                )
    return slice(start, stop)


def listing(names: list[str], most: int = 6) -> str:
    shown = [name or "(unnamed)" for name in names]
    return ", ".join(shown if len(shown) <= most else [*shown[: most - 1], "…", shown[-1]])


def _is_counter(column: NDArray) -> bool:
    steps = np.diff(column)
    return bool(column[0] >= 0 and steps[0] > 0 and np.ptp(steps) <= 0.02 * steps[0])


def _is_label(column: NDArray, others: NDArray) -> bool:
    """Whether it is the index, from 0 or 1, of the strongest of the other columns, past any columns at their edge."""
    if np.isnan(column).any() or (column % 1).any() or column.min() < 0 or np.ptp(column) == 0:
        return False
    offsets = column - np.nan_to_num(others, nan=-np.inf).argmax(axis=1)
    return any(np.mean(offsets == offset) > 0.9 for offset in (0, 1))


def _is_foreign(column: NDArray, low: float, high: float) -> bool:
    column = column[~np.isnan(column)]
    if len(column) < 8:
        return False
    if high < -5:  # levels in dBm
        return bool(column.max() >= 0 and column.max() > high + 10) or bool(column.min() > high + 10)
    span = high - low
    sorted_up = (np.diff(column) >= 0).all() and len(np.unique(column)) > 20
    return bool(
        sorted_up
        or np.median(column) > high + span
        or np.median(column) < low - span
        or column.min() < 0 <= low - 0.2 * span
    )
