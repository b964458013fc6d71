"""A user's codebook: an array, a file with one array, or a saved agent that brings one."""

from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamgym.files.arrays import list_arrays, pick_array
from beamgym.files.cells import parse_complex
from beamgym.files.sources import IN_PYTHON, DataError, reading
from beamgym.storage import HEADER, read_archive

SET_AXIS = "set antenna_axis to the axis of the antennas, counted from 0"


def read_codebook(
    value: str | PathLike[str] | ArrayLike, name: str, antennas: int, antenna_axis: int | None
) -> NDArray:
    """With the antennas last. `name` is that of the array in a saved agent, or in a file that has several."""
    if not isinstance(value, str | PathLike):
        return antennas_last(as_complex(value), antenna_axis)
    path = Path(value).expanduser()
    if not path.is_file():
        raise ValueError(f"there is no codebook file at {path}: check the path")
    with reading(path):
        arrays = list_arrays(path)
        if HEADER not in arrays:
            if len(arrays) > 1 and name not in arrays:
                raise DataError(f"it holds {len(arrays)} arrays: save the codebook alone, or name it {name}")
            codebook = arrays[pick_array(arrays, name if name in arrays else None)].load()
            if not codebook.imag.any() and abs(codebook).max() > 1:
                raise DataError(f"it holds real numbers above 1, perhaps phases, and not complex weights. {IN_PYTHON}")
            could_be_first = codebook.ndim == 2 and len(codebook) == antennas
            if antenna_axis is None and could_be_first and not np.array_equal(codebook.round(5), codebook.T.round(5)):
                raise DataError(f"it has the shape {codebook.shape}, so its beams may be columns: {SET_AXIS}")
            return antennas_last(codebook, antenna_axis)
    _, stored = read_archive(path, "agent")
    if name not in stored:
        raise ValueError(f"{path} holds an agent without a {name}: train one that brings its own")
    return stored[name]


def antennas_last(values: NDArray, axis: int | None) -> NDArray:
    if axis is not None and not (-values.ndim <= axis < values.ndim and values.shape[axis] > 1):
        raise DataError(f"antenna_axis={axis} is no axis of several antennas in the shape {values.shape}")
    return values if axis is None else np.moveaxis(values, axis, -1)


def as_complex(given: ArrayLike) -> NDArray:
    """Complex numbers, or what JSON can hold of them: [real, imaginary] pairs, or text such as "1+2j"."""
    values = np.asarray(given)
    if values.dtype.kind == "U":
        return parse_complex(values)
    if values.ndim > 2 and values.shape[-1] == 2 and values.dtype.kind in "iuf":
        return values[..., 0] + 1j * values[..., 1]
    return values
