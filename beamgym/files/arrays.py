"""Arrays in .npy, .npz, .mat (v5 and v7.3) and HDF5 files. A struct's fields are named as `struct/field`."""

import zipfile
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

import h5py
import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray
from scipy.io.matlab import MatlabOpaque, loadmat

from beamgym.files.sources import DataError, Source, brief, check_cells, listing


class Stored(NamedTuple):
    """An array whose shape is known before its values are read."""

    shape: tuple[int, ...]
    numeric: bool
    read: Callable[[], NDArray]

    def load(self) -> NDArray:
        check_cells(*self.shape)
        return self.read()


def list_arrays(source: Source) -> dict[str, Stored]:
    if not isinstance(source, Path):
        return {"": _in_memory(np.asanyarray(source))}
    suffix = source.suffix.lower()
    if suffix == ".npy":
        with source.open("rb") as file:
            return {"": _from_header(file, partial(np.load, source, mmap_mode="r"))}
    if suffix == ".npz":
        with zipfile.ZipFile(source) as archive:
            names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
            return {name: _from_header(archive.open(f"{name}.npy"), partial(_read_npz, source, name)) for name in names}
    if _is_old_mat(source):
        return {name[1:]: _in_memory(array) for name, array in _flattened(_load_mat(source)).items()}
    return _list_hdf5(source)


def has_array(path: Path, name: str) -> bool:
    """Quicker than `list_arrays`, which has to read all of an old .mat file to see into its structs."""
    return name in (_load_mat(path, [name]) if _is_old_mat(path) else list_arrays(path))


def pick_array(arrays: dict[str, Stored], name: str | None, vectors: bool = False) -> str:
    """The given name, or that of the only numeric matrix. With `vectors`, a vector will do if there is none."""
    long_axes = {each: sum(length > 1 for length in stored.shape) for each, stored in arrays.items() if stored.numeric}
    candidates = [each for each in long_axes if long_axes[each] > 1]
    if name is not None and "" not in arrays:
        candidates = [each for each in long_axes if each == spelled(name, arrays)]
    elif vectors and not candidates:
        candidates = [each for each in long_axes if long_axes[each]]
    held = listing([f"{brief(each)} {arrays[each].shape}".strip() for each in candidates or arrays], 8) or "nothing"
    if not candidates:
        wanted = "with several rows and columns" if name is None else repr(name)
        raise DataError(f"it has no numeric array {wanted}: it holds {held}")
    if len(candidates) > 1:
        raise DataError(f"it holds several arrays: {held}; set array to one of them")
    return candidates[0]


def spelled(name: str, arrays: dict[str, Stored]) -> str:
    """MATLAB's `run.rsrp` and HDF5's `/run/rsrp` are our `run/rsrp`."""
    return name if name in arrays else name.replace(".", "/").lstrip("/")


def _in_memory(array: NDArray) -> Stored:
    return Stored(array.shape, array.dtype.kind in "iufc", lambda: array)


def _from_header(file: IO[bytes], read: Callable[[], NDArray]) -> Stored:
    shape, _, dtype = (npy.read_array_header_1_0 if npy.read_magic(file)[0] == 1 else npy.read_array_header_2_0)(file)
    return Stored(shape, dtype.kind in "iufc", read)


def _read_npz(path: Path, name: str) -> NDArray:
    with np.load(path) as archive:
        return archive[name]


def _is_old_mat(path: Path) -> bool:
    return path.suffix.lower() == ".mat" and not h5py.is_hdf5(path)


def _load_mat(path: Path, names: list[str] | None = None) -> dict[str, NDArray]:
    with path.open("rb") as file:
        return {name: value for name, value in loadmat(file, variable_names=names).items() if name[:2] != "__"}


def _flattened(value: object) -> dict[str, NDArray]:
    """The arrays within a MATLAB value, by the path to them. The like entries of a cell array are stacked."""
    if isinstance(value, dict | np.void):
        fields = value if isinstance(value, dict) else value.dtype.names or ()
        return {f"/{field}{path}": array for field in fields for path, array in _flattened(value[field]).items()}
    if not isinstance(value, np.ndarray) or isinstance(value, MatlabOpaque) or not value.size:
        return {}
    if value.dtype.kind not in "OV":
        is_logical = value.dtype == np.uint8 and value.max() <= 1  # SciPy reads them as bytes
        return {"": value.astype(bool) if is_logical else value}
    if value.size == 1:
        return _flattened(value.flat[0])
    entries: dict[str, dict[int, NDArray]] = defaultdict(dict)
    for index, entry in enumerate(value.flat):
        for path, array in _flattened(entry).items():
            entries[path][index] = array.squeeze()
    found: dict[str, NDArray] = {}
    for path, arrays in entries.items():
        forms = {(array.shape, array.dtype.kind == "U") for array in arrays.values()}
        if len(forms) > 1:
            found |= {f"/{index + 1}{path}": array for index, array in arrays.items()}
            continue
        shape, is_text = forms.pop()
        empty = np.full(shape, "" if is_text else np.nan)
        stack = np.stack([arrays.get(index, empty) for index in range(value.size)])
        found[path] = stack.reshape(value.squeeze().shape + shape)
    return found


def _list_hdf5(path: Path) -> dict[str, Stored]:
    found: dict[str, Stored] = {}

    def note(name: str, item: h5py.HLObject) -> None:
        if not isinstance(item, h5py.Dataset) or not item.shape or name.startswith("#"):
            return
        kind = np.bytes_(item.attrs.get("MATLAB_class", b"")).decode()
        if h5py.check_ref_dtype(item.dtype) and path.suffix.lower() == ".mat":
            found.update({name + more: _in_memory(array) for more, array in _flattened(_from_hdf5(item)).items()})
        else:
            numeric = item.dtype.kind in "iufc" or item.dtype.names == ("real", "imag")
            shape = item.shape[::-1] if kind else item.shape
            found[name] = Stored(shape, numeric and kind not in ("char", "logical"), partial(_read_hdf5, path, name))

    with h5py.File(path, "r") as file:
        file.visititems(note)
    return found


def _read_hdf5(path: Path, name: str) -> NDArray:
    with h5py.File(path, "r") as file:
        return np.asarray(_from_hdf5(file[name]))


def _from_hdf5(item: h5py.Dataset | h5py.Group) -> NDArray | dict:
    """A dataset or group as `loadmat` would give it. MATLAB is column-major, so HDF5 shows its arrays transposed."""
    if isinstance(item, h5py.Group):
        return {field: _from_hdf5(member) for field, member in item.items()}
    if item.attrs.get("MATLAB_empty"):
        return np.empty(0)
    values = Stored(item.shape, True, lambda: item[()]).load()
    if h5py.check_ref_dtype(item.dtype):
        return np.frompyfunc(lambda reference: _from_hdf5(item.file[reference]), 1, 1)(values).T
    if np.bytes_(item.attrs.get("MATLAB_class", b"")) == b"char":
        return np.array(["".join(map(chr, row)) for row in values.T])
    values = values["real"] + 1j * values["imag"] if values.dtype.names else values
    return values.T if "MATLAB_class" in item.attrs else values
