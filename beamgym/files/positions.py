"""Where each sweep was measured, as two or three coordinates in metres."""

import re
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from beamgym.files.arrays import list_arrays, pick_array
from beamgym.files.opening import open_table
from beamgym.files.options import FileOptions
from beamgym.files.sources import DataError, Frame, is_table, kind_of, reading, sources_of
from beamgym.files.sweeps import joined_positions
from beamgym.files.table import Table


def are_apart(positions: object) -> bool:
    """Whether `positions` is an array or files of its own. Otherwise it names a part of the sweeps' files."""
    if isinstance(positions, list | tuple):
        return any(np.ndim(each) or are_apart(each) for each in positions)
    if isinstance(positions, str | PathLike):
        return bool(kind_of(Path(positions)))
    return isinstance(positions, Frame) or np.asarray(positions).ndim > 1


def position_columns(wanted: object, table: Table) -> list[int]:
    columns = table.find(wanted, "positions")
    if len(columns) not in (0, 2, 3):
        raise DataError(f"positions must be two or three columns, not {len(columns)} ({table.labels(columns)})")
    if degrees := re.search(r"(?i)(?<![a-z])(lat(itude)?|lon(gitude)?|lng)(?![a-z])", table.labels(columns, 3)):
        raise DataError(f"positions are in metres, and {degrees[0]} names degrees: convert them")
    return columns


def as_coordinates(array: NDArray, rows: int | None = None) -> NDArray:
    """As (rows, 2 or 3). The coordinates are the last axis, or else the first, as MATLAB users often have them."""
    array = array.squeeze() if array.ndim > 2 else array
    if array.dtype.kind not in "iuf" or array.ndim < 2 or {array.shape[0], array.shape[-1]}.isdisjoint((2, 3)):
        raise DataError(f"positions must be two or three real numbers a row, not {array.dtype} {array.shape}")
    array = array if array.shape[-1] in (2, 3) else np.moveaxis(array, 0, -1)
    if rows not in (None, array[..., 0].size):
        raise DataError(f"it has {array[..., 0].size:,} positions for {rows:,} sweeps")
    return np.array(array, float).reshape(-1, array.shape[-1])


def read_positions(value: object, options: FileOptions) -> NDArray:
    """The rows of an array, or of files that hold nothing else."""
    parts = []
    for source in sources_of("positions", value):
        with reading(source):
            if is_table(source):
                table = open_table(source, replace(options, header=None, array=None))
                parts.append(table.numbers(position_columns(":", table), np.float64))
            elif len(arrays := list_arrays(source)) > 1:
                raise DataError(f"a file of positions must hold one array, and this has {len(arrays)}")
            else:
                parts.append(as_coordinates(arrays[pick_array(arrays, None)].load()))
    return joined_positions(parts)
