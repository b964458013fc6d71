"""Arrays in .npy, .npz, .mat (v5 and v7.3) and HDF5 files. Shapes are known before any values are read."""

import math
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray
from scipy.io import loadmat, whosmat

from beamgym import checks
from beamgym.files.sources import DataError, refusing

_NOT_NUMBERS = ("char", "cell", "struct", "object", "sparse", "function", "opaque", "logical")


class Stored(NamedTuple):
    shape: tuple[int, ...]
    numeric: bool
    read: Callable[[], NDArray]

    def load(self, beam_axes: tuple[int, ...] = (-1,)) -> NDArray:
        beams = math.prod(self.shape[axis] for axis in beam_axes) if self.shape else 1
        with refusing():
            checks.table_size("the array", math.prod(self.shape) // max(beams, 1), beams)
        return self.read()


def list_arrays(source: Path | NDArray) -> dict[str, Stored]:
    if isinstance(source, np.ndarray):
        return {"array": Stored(source.shape, source.dtype.kind in "iufc", lambda: source)}
    suffix = source.suffix.lower()
    if suffix == ".npy":
        with source.open("rb") as file:
            return {source.stem: _from_header(file, partial(np.load, source, mmap_mode="r"))}
    if suffix == ".npz":
        with zipfile.ZipFile(source) as archive:
            names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
            return {name: _from_header(archive.open(f"{name}.npy"), partial(_read_npz, source, name)) for name in names}
    if suffix == ".mat" and not h5py.is_hdf5(source):
        return {
            name: Stored(shape, kind not in _NOT_NUMBERS, partial(_read_mat, source, name))
            for name, shape, kind in whosmat(source)
        }
    return _list_hdf5(source)


def pick_array(arrays: dict[str, Stored], name: str | None) -> Stored:
    """The named array, or the only numeric one that has more than one row and column."""
    described = {each: f"{each} {stored.shape}" for each, stored in arrays.items()}
    if name is None:
        candidates = [
            each for each, stored in arrays.items() if stored.numeric and sum(n > 1 for n in stored.shape) >= 2
        ]
        if len(candidates) > 1:
            raise DataError(
                f"it holds several arrays: {', '.join(map(described.__getitem__, candidates))}; "
                "choose one with array=NAME"
            )
        if not candidates:
            raise DataError(
                "it holds no numeric array with several rows and columns, only: "
                f"{', '.join(described.values()) or 'nothing'}"
            )
        name = candidates[0]
    if name not in arrays or not arrays[name].numeric:
        raise DataError(f"it has no numeric array {name!r}: it holds {', '.join(described.values())}")
    return arrays[name]


def _from_header(file: Any, read: Callable[[], Any]) -> Stored:
    shape, _, dtype = (npy.read_array_header_1_0 if npy.read_magic(file)[0] == 1 else npy.read_array_header_2_0)(file)
    return Stored(shape, dtype.kind in "iufc", read)


def _read_npz(path: Path, name: str) -> NDArray:
    with np.load(path) as archive:
        return archive[name]


def _read_mat(path: Path, name: str) -> NDArray:
    return loadmat(path, variable_names=[name])[name]


def _list_hdf5(path: Path) -> dict[str, Stored]:
    found = {}

    def note(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and item.shape and not name.startswith("#"):
            kind = np.bytes_(item.attrs.get("MATLAB_class", b"")).decode()
            numeric = (item.dtype.kind in "iufc" or item.dtype.names == ("real", "imag")) and kind not in _NOT_NUMBERS
            # MATLAB is column-major, so HDF5 shows its arrays transposed.
            found[name] = Stored(
                item.shape[::-1] if kind else item.shape, numeric, partial(_read_hdf5, path, name, bool(kind))
            )

    with h5py.File(path, "r") as file:
        file.visititems(note)
    return found


def _read_hdf5(path: Path, name: str, transposed: bool) -> NDArray:
    with h5py.File(path, "r") as file:
        values = file[name][()]
    values = values["real"] + 1j * values["imag"] if values.dtype.names else values
    return values.T if transposed else values
