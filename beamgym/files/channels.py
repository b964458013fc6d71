"""The user's own complex channels."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beamgym import checks
from beamgym.files.arrays import list_arrays, pick_array
from beamgym.files.cells import COMPLEX
from beamgym.files.columns import folded, in_number_order
from beamgym.files.sources import (
    DataError,
    brief,
    is_table,
    listing,
    reading,
    refuse_copies,
    refuse_idle_options,
    refusing,
    sources_of,
)
from beamgym.files.tabular import Table, open_table, trimmed
from beamgym.files.text import Dialect
from beamgym.radio.ula import checked_channels

_REAL, _IMAGINARY = (re.compile(rf"(?<![a-z])({part})(?![a-z])") for part in ("re|real", "im|imag"))


def read_channels(
    value: Any, array: str | None, delimiter: str | None = None, encoding: str | None = None, decimal: str | None = None
) -> tuple[NDArray, tuple[str, ...]]:
    """Channels as (users, antennas), without the rows that are all zero, and a note on each source."""
    sources = sources_of("channels", value)
    refuse_idle_options(sources, array=array, delimiter=delimiter, encoding=encoding, decimal=decimal)
    parts: list[NDArray] = []
    names, notes = [], []
    for source in sources:
        with reading(source) as name:
            if is_table(source):
                table = open_table(source, Dialect(delimiter, encoding, decimal, of_sweeps=False), array)
                channels, columns = _from_table(table)
                chosen = f" in the sheet {brief(table.sheet)}" * bool(table.sheet)
                chosen += f" ({listing([table.sample.label(column) for column in columns], 2)})"
            elif isinstance(source, np.ndarray):
                channels, chosen = source, ""
            else:
                arrays = list_arrays(source)
                picked = pick_array(arrays, array)
                channels, chosen = arrays[picked].load(), f" in the array {brief(picked)}" * bool(picked)
            with refusing():
                # DeepMIMO keeps an axis for the user's antennas and one for subcarriers, even if there is one of each.
                channels = checked_channels(as_complex(channels.squeeze() if channels.ndim > 2 else channels))
                checks.table_size("the channel array", *channels.shape)
            if channels.shape[1] < 2 or (parts and channels.shape[1] != parts[0].shape[1]):
                raise DataError(
                    "channels need two or more antennas, equally many in each file, and these have the shape "
                    f"{channels.shape}"
                )
        parts.append(channels[channels.any(axis=1)])
        names.append(name)
        notes.append(
            f"{name}: {len(channels):,} users × {channels.shape[1]} antennas{chosen}; "
            f"{len(channels) - len(parts[-1]):,} rows of zeros dropped"
        )
    if len(parts) > 1:
        refuse_copies(zip(names, parts, strict=True))
    return np.concatenate(parts), tuple(notes)


def as_complex(values: Any) -> NDArray:
    """Complex numbers, or what JSON can hold of them: [real, imaginary] pairs, or text such as "1+2j"."""
    values = np.asarray(values)
    if values.dtype.kind == "U":
        return np.array([_complex(str(text)) for text in values.flat]).reshape(values.shape)
    if values.ndim == 3 and values.shape[2] == 2 and values.dtype.kind in "iuf":
        return values[..., 0] + 1j * values[..., 1]
    return values


def _complex(text: str) -> complex:
    try:
        return complex(re.sub(r"i(?=\)?$)", "j", text.replace(" ", "").replace("+-", "-")) or "nan")
    except ValueError:
        raise DataError(f"{brief(text)!r} is not a complex number such as 1+2j: correct it") from None


def _from_table(table: Table) -> tuple[NDArray, list[int]]:
    """Pairs of columns such as re0 and im0, or cells such as 1+2i; and which columns those are."""
    sample = table.sample
    names = [folded(name) for name in sample.names or []]
    real, imaginary = (
        {part.sub("", name): column for column, name in enumerate(names) if part.search(name)}
        for part in (_REAL, _IMAGINARY)
    )
    if real and real.keys() == imaginary.keys():
        antennas = in_number_order({name: name for name in real})
        columns = [column for antenna in antennas for column in (real[antenna], imaginary[antenna])]
        parts = table.numbers(columns, np.float64)
        return parts[~np.isnan(parts).all(axis=1)].view(complex), columns
    columns = [column for column in range(sample.width) if any(map(COMPLEX.fullmatch, sample.filled(column)))]
    if not columns:
        raise DataError(
            f"it has no complex values in its columns ({listing(sample.names or sample.rows[0])}): "
            "give pairs named re0, im0, re1, im1, …, or cells such as 1+2j"
        )
    columns = list(range(columns[0], columns[-1] + 1))
    table.check_size(len(columns))
    cells = np.column_stack([trimmed(each).to_numpy().astype(str) for each in table.cells(columns)])
    return cells[(cells != "").any(axis=1)], columns
