"""Atomic writes, and the versioned archive of arrays and JSON that every stored format uses."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

type FilePath = str | os.PathLike[str]
HEADER = "beamgym_header"
VERSIONS = {"site": 2, "agent": 3, "table": 3, "run": 3, "results": 3, "drop": 1, "onnx": 1}


@contextmanager
def writing(path: FilePath) -> Iterator[None]:
    """Name the file in an error such as a full disk's, which names none, or only a scratch file."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error


@contextmanager
def replacing(path: FilePath, keeps_hard_links: bool = False) -> Iterator[Path]:
    """Yield a scratch file that takes the place of `path` only once the block has finished.

    A symbolic link leads to the new contents, and the file keeps its permissions. Its hard links, which may be backups,
    keep the old contents unless `keeps_hard_links`.
    """
    path = Path(path).expanduser()
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{uuid.uuid4().hex}.partial{path.suffix}")
    try:
        with writing(path):
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
            if target.exists():
                shutil.copymode(target, scratch)
            if keeps_hard_links and target.stat().st_nlink > 1:
                shutil.copyfile(scratch, target)
            else:
                scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def refuse_to_overwrite(path: Path, what: str, is_ours: Callable[[Path], bool]) -> None:
    """The one rule for replacing a file: it is missing or empty, or it is as beamgym wrote it."""
    if path.exists() and path.stat().st_size and not is_ours(path):
        raise ValueError(
            f"{path} exists, and is no {what} of beamgym's, or is not as beamgym wrote it: "
            "move it, or write somewhere else"
        )


@contextmanager
def undamaged(path: FilePath) -> Iterator[None]:
    """Name the file in whatever goes wrong while its contents are checked and put together."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is damaged, or was changed after beamgym wrote it: {cause}") from error


def write_text(path: FilePath, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def stamped(kind: str, header: Mapping[str, Any]) -> dict[str, Any]:
    return {"format": f"beamgym-{kind}", "version": VERSIONS[kind], **header}


def check_stamp(header: Mapping[str, Any], kind: str, path: FilePath) -> None:
    if header.get("format") != f"beamgym-{kind}":
        raise ValueError(f"{path} is not a beamgym {kind} file (its format is {header.get('format', 'unknown')})")
    if header.get("version") not in range(1, VERSIONS[kind] + 1):
        raise ValueError(f"{path} has {kind} format {header.get('version')}, which needs a newer beamgym: upgrade it")


def check_replaceable(path: FilePath, kind: str) -> None:
    """Raise unless an archive may be written to `path`: it is new, or beamgym wrote one of this kind there."""
    path = Path(path).expanduser()
    if path.suffix not in (".npz", ".mat"):
        raise ValueError(f"cannot save to {path}: the name must end in .npz or .mat")

    def is_ours(path: Path) -> bool:
        try:
            read_archive(path, kind)
        except ValueError:
            return False
        return True

    refuse_to_overwrite(path, f"{kind} file", is_ours)


def write_archive(path: FilePath, kind: str, header: Mapping[str, Any], arrays: Mapping[str, NDArray]) -> None:
    """Write `arrays` and a JSON `header` as .npz, or as MATLAB v5 if `path` ends in .mat."""
    check_replaceable(path, kind)
    text = json.dumps(stamped(kind, header))
    contents: dict[str, Any] = {**arrays, HEADER: np.array(text)}
    with replacing(path) as scratch:
        if scratch.suffix == ".mat":
            from scipy.io import savemat

            # MATLAB has no 1-D arrays, so the shapes travel in the header.
            shapes = {name: [array.shape, array.dtype.str] for name, array in arrays.items()}
            contents[HEADER] = json.dumps(stamped(kind, {**header, "arrays": shapes}))
            savemat(scratch, contents, do_compression=True, long_field_names=True)
        else:
            np.savez_compressed(scratch, **contents)


def read_archive(path: FilePath, kind: str) -> tuple[dict[str, Any], dict[str, NDArray]]:
    """Return the header and arrays of an archive. Nothing is unpickled."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise ValueError(f"there is no {kind} file at {path}: check the path")
    try:
        with path.open("rb") as file:
            if path.suffix == ".mat":
                from scipy.io import loadmat

                arrays = loadmat(file)
            else:
                arrays = dict(np.load(file))
        header = dict(json.loads(arrays.pop(HEADER).item()))
    except Exception as error:  # each reader has its own family of errors
        raise ValueError(f"{path} is not a beamgym {kind} file, or is damaged ({type(error).__name__})") from error
    check_stamp(header, kind, path)
    if shapes := header.pop("arrays", None):
        with undamaged(path):
            arrays = {name: arrays[name].reshape(shape).astype(dtype, "C") for name, (shape, dtype) in shapes.items()}
    return header, arrays
