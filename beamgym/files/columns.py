"""Finds columns by their names."""

import re
from collections import defaultdict
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache

import numpy as np

from beamgym.files.sources import DataError, brief, listing


@lru_cache(maxsize=4096)  # a folder's files repeat the same names
def folded(name: str) -> str:
    """Names match whatever their case and spaces."""
    return re.sub(r"[\s_]+", "_", name.strip().casefold())


def chosen_columns(wanted: object, names: list[str] | None, width: int, option: str) -> list[int]:
    """`wanted` is a name, a pattern such as "rsrp_*", an index from 0, a range such as "3:67", or a list of them."""
    if isinstance(wanted, list | tuple | range | np.ndarray):
        columns = [column for each in wanted for column in chosen_columns(each, names, width, option)]
        if not 0 < len(set(columns)) == len(columns):
            raise DataError(f"{option} names a column twice, or none")
        return columns
    if isinstance(wanted, int | np.integer) and not isinstance(wanted, bool) and -width <= wanted < width:
        return [int(wanted) % width]
    text = str(wanted)
    named = dict(enumerate(names or []))
    columns = [c for c in named if named[c] == text] or [c for c in named if folded(named[c]) == folded(text)]
    if len(columns) > 1:
        raise DataError(f"several columns are named {brief(text)}: give {option} an index")
    if not columns and (span := re.fullmatch(r"(-?\d*):(-?\d*)(?::([1-9]\d*))?", text)):
        ends = [int(end) if end else None for end in span.groups()]
        columns = list(range(width)[slice(*ends)]) if (ends[1] or 0) <= width else []
    elif not columns:
        columns = in_number_order({c: name for c, name in named.items() if fnmatchcase(folded(name), folded(text))})
    if not columns:
        held = listing(names) if names else "they have no names"
        raise DataError(f"{brief(wanted)} in {option} does not match its {width} columns ({held})")
    return columns


def families(names: list[str], columns: Iterable[int]) -> list[list[int]]:
    """The sets of columns whose names differ only in their numbers, such as beam_0 … beam_63, each in that order."""
    found: dict[str, dict[int, str]] = defaultdict(dict)
    for column in columns:
        stem, numbers = re.subn(r"_*[-+]?\d+([.,]\d+)?_*", "\0", folded(names[column]))
        if numbers:
            found[stem][column] = names[column]
    return [in_number_order(family) for family in found.values() if len(family) > 1]


def in_number_order[Key](names: dict[Key, str]) -> list[Key]:
    """The keys, by the numbers in their names: tools that sort columns put beam_10 before beam_2."""
    numbers = {key: _numbers(name) for key, name in names.items()}
    return sorted(names, key=numbers.__getitem__) if len(set(numbers.values())) == len(names) else list(names)


def _numbers(name: str) -> tuple[float, ...]:
    return tuple(float(n.replace(",", ".")) for n in re.findall(r"(?:(?<![A-Za-z\d])-)?\d+(?:[.,]\d+)?", name))
