"""Where each sweep was measured, as two or three coordinates in metres."""

import re
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beamgym.files.arrays import list_arrays, pick_array
from beamgym.files.columns import chosen_columns, folded
from beamgym.files.sources import DataError, brief, is_table, kind_of, listing, reading, sources_of
from beamgym.files.tabular import open_table
from beamgym.files.text import Dialect

_DEGREES = re.compile(r"(^|[^a-z])(lat|latitude|lon|lng|longitude)([^a-z]|$)")


def are_apart(positions: Any) -> bool:
    """Whether `positions` is an array or files of its own. Otherwise it names a part of the sweeps' files."""
    if isinstance(positions, list | tuple):
        return any(np.ndim(each) or are_apart(each) for each in positions)
    return bool(kind_of(Path(positions))) if isinstance(positions, str | PathLike) else np.ndim(positions) > 1


def coordinate_columns(wanted: Any, names: list[str] | None, width: int) -> list[int]:
    columns = chosen_columns(wanted, names, width, "positions")
    labels = [names[column] if names else f"column {column}" for column in columns]
    if len(columns) not in (2, 3):
        raise DataError(f"positions must be two or three columns, not {len(columns)} ({listing(labels)})")
    if degrees := [label for label in labels if _DEGREES.search(folded(label))]:
        raise DataError(f"positions are in metres, and {brief(degrees[0])} names degrees: convert them")
    return columns


def as_coordinates(array: NDArray) -> NDArray:
    """As (rows, 2 or 3). The coordinates are the last axis, or else the first, as MATLAB users often have them."""
    array = array.squeeze() if array.ndim > 2 else array
    if array.dtype.kind not in "iuf" or array.ndim < 2 or {array.shape[0], array.shape[-1]}.isdisjoint((2, 3)):
        raise DataError(f"positions must be two or three real numbers a row, not {array.dtype} {array.shape}")
    array = array if array.shape[-1] in (2, 3) else np.moveaxis(array, 0, -1)
    return np.array(array, float).reshape(-1, array.shape[-1])


def read_positions(value: Any, dialect: Dialect) -> NDArray:
    """The rows of an array, or of files that hold nothing else."""
    parts = []
    for source in sources_of("positions", value):
        with reading(source):
            if is_table(source):
                table = open_table(source, dialect._replace(header=None, of_sweeps=False))
                parts.append(table.numbers(coordinate_columns(":", table.sample.names, table.sample.width), np.float64))
            else:
                arrays = list_arrays(source)
                if len(arrays) > 1:
                    raise DataError(f"a file of positions must hold one array, and this has {listing(list(arrays))}")
                parts.append(as_coordinates(arrays[pick_array(arrays, None)].load()))
    return joined_positions(parts)


def joined_positions(parts: list[NDArray]) -> NDArray:
    if len({part.shape[1] for part in parts}) > 1:
        raise ValueError("some positions have two coordinates and others three: give all the same")
    return np.concatenate(parts)
