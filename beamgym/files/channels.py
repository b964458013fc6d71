"""The user's own complex channels."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beamgym import checks
from beamgym.files.arrays import list_arrays, pick_array
from beamgym.files.cells import COMPLEX
from beamgym.files.columns import in_number_order, listing
from beamgym.files.sources import DataError, is_table, reading, refusing, sources_of
from beamgym.files.tabular import Table
from beamgym.radio.ula import checked_channels

_REAL, _IMAGINARY = (re.compile(rf"(?<![a-z])({part})(?![a-z])", re.IGNORECASE) for part in ("re|real", "im|imag"))


def read_channels(value: Any, array: str | None) -> tuple[NDArray, tuple[str, ...]]:
    """Channels as (users, antennas), without the rows that are all zero, and a note on each source."""
    parts: list[NDArray] = []
    notes = []
    for source in sources_of("channels", value):
        with reading(source) as name:
            if is_table(source):
                channels = _from_table(Table(source))
            else:
                channels = source if isinstance(source, np.ndarray) else pick_array(list_arrays(source), array).load()
            with refusing():
                channels = checked_channels(as_complex(channels))
                checks.table_size("the channel array", *channels.shape)
            if channels.shape[1] < 2 or (parts and channels.shape[1] != parts[0].shape[1]):
                raise DataError(
                    "channels need two or more antennas, equally many in each file, and these have the shape "
                    f"{channels.shape}"
                )
        parts.append(channels[channels.any(axis=1)])
        notes.append(
            f"{name}: {len(channels):,} users × {channels.shape[1]} antennas; "
            f"{len(channels) - len(parts[-1]):,} rows of zeros dropped"
        )
    return np.concatenate(parts), tuple(notes)


def as_complex(values: Any) -> NDArray:
    """Complex numbers, or what JSON can hold of them: [real, imaginary] pairs, or text such as "1+2j"."""
    values = np.asarray(values)
    if values.dtype.kind == "U":
        return np.array(
            [complex(re.sub(r"i(?=\)?$)", "j", text.replace(" ", "")) or "nan") for text in values.flat]
        ).reshape(values.shape)
    if values.ndim == 3 and values.shape[2] == 2 and values.dtype.kind in "iuf":
        return values[..., 0] + 1j * values[..., 1]
    return values


def _from_table(table: Table) -> NDArray:
    """Pairs of columns such as re0 and im0, or cells such as 1+2i."""
    names = table.names or []
    real, imaginary = (
        {part.sub("", name): column for column, name in enumerate(names) if part.search(name)}
        for part in (_REAL, _IMAGINARY)
    )
    if real and real.keys() == imaginary.keys():
        antennas = in_number_order({name: name for name in real})
        parts = table.numbers(
            [column for antenna in antennas for column in (real[antenna], imaginary[antenna])], "DOUBLE"
        )
        return parts[~np.isnan(parts).all(axis=1)].view(complex)
    columns = [column for column, cell in enumerate(table.sample[0]) if COMPLEX.fullmatch(cell)]
    if not columns:
        raise DataError(
            f"it has no complex values in its columns ({listing(names)}): "
            "give pairs named re0, im0, re1, im1, …, or cells such as 1+2j"
        )
    cells = table.text(list(range(columns[0], columns[-1] + 1)))
    return cells[(cells != "").any(axis=1)]
