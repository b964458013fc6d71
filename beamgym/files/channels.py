"""The user's own complex channels."""

import re

import numpy as np
from numpy.typing import NDArray

from beamgym.files.arrays import list_arrays, pick_array
from beamgym.files.codebooks import SET_AXIS, antennas_last, as_complex
from beamgym.files.columns import folded, in_number_order
from beamgym.files.opening import open_table
from beamgym.files.options import FileOptions
from beamgym.files.sources import IN_PYTHON, DataError, Source, brief, check_size, is_table, reading
from beamgym.files.table import Table

_WANTED = "channels must be complex, with the shape users × antennas"


def read_channels(source: Source, options: FileOptions, antenna_axis: int | None) -> tuple[NDArray, str]:
    """Channels as (users, antennas), without the rows that are all zero, and a note on what was read."""
    with reading(source) as name:
        if is_table(source):
            channels, note = _from_table(open_table(source, options))
        else:
            arrays = list_arrays(source)
            picked = "" if isinstance(source, np.ndarray) else pick_array(arrays, options.array)
            channels = as_complex(arrays[picked].load())
            note = f" in the array {brief(picked)}" if picked else ""
        channels = _users_by_antennas(channels, antenna_axis)
        if (bad := ~np.isfinite(channels).all(axis=1)).any():
            raise DataError(f"{bad.sum():,} rows hold NaN or infinity, from row {bad.argmax() + 1:,}: remove them")
    kept = channels[channels.any(axis=1)]
    zeros = f"{len(channels) - len(kept):,} rows of zeros dropped"
    return kept, f"{name}: {len(kept):,} users × {kept.shape[1]} antennas{note}; {zeros}"


def _users_by_antennas(channels: NDArray, antenna_axis: int | None) -> NDArray:
    shape = channels.shape
    if channels.dtype.kind != "c" or not channels.imag.any() or channels.squeeze().ndim != 2:
        kind = "complex" if channels.dtype.kind == "c" and channels.imag.any() else "real"
        raise DataError(f"{_WANTED}, and these are {kind}, with the axes {shape}. {IN_PYTHON}")
    # DeepMIMO's axes are users × the user's antennas × antennas × subcarriers.
    is_usual = len(shape) < 4 or (len(shape) == 4 and shape[1] == shape[3] == 1)
    channels = channels.squeeze() if antenna_axis is None else antennas_last(channels, antenna_axis).squeeze()
    if antenna_axis is None and not (is_usual and len(channels) > channels.shape[1]):
        doubt = "no more users than antennas" if is_usual else "further axes"
        raise DataError(f"its shape {shape} has {doubt}: {SET_AXIS}. {IN_PYTHON}")
    check_size(*channels.shape)
    return channels


def _from_table(table: Table) -> tuple[NDArray, str]:
    """Pairs of columns such as re0 and im0, or cells such as 1+2i."""
    real = _by_antenna(table, "re|real")
    imaginary = _by_antenna(table, "im|imag")
    if real and real.keys() == imaginary.keys():
        antennas = in_number_order({name: name for name in real})
        columns = [column for antenna in antennas for column in (real[antenna], imaginary[antenna])]
        channels = table.numbers(columns, np.float64).view(complex)
    elif columns := [column for column in range(table.width) if table.kind(column) == "complex"]:
        channels = table.complex_numbers(range(columns[0], columns[-1] + 1))
    else:
        held = table.labels(range(table.width), 6)
        raise DataError(f"{_WANTED}, in pairs of columns re0, im0, … or in cells like 1+2j. It has {held}. {IN_PYTHON}")
    return channels[~np.isnan(channels).all(axis=1)], f"{table.note} ({table.labels(columns)})"


def _by_antenna(table: Table, part: str) -> dict[str, int]:
    """The columns whose names hold this word, by the rest of their names."""
    found = [re.subn(rf"(?<![a-z])({part})(?![a-z])", "", folded(name)) for name in table.names or []]
    return {rest: column for column, (rest, count) in enumerate(found) if count}
