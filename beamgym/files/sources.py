"""What an option such as `data` names: arrays, files or patterns."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

ARRAY_SUFFIXES = (".npy", ".npz", ".mat", ".h5", ".hdf5")
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet")


class DataError(ValueError):
    """Our own refusal, whose message already names the cause."""


def sources_of(option: str, value: Any) -> list[Any]:
    """A list of paths, arrays and DataFrames. A pattern's files come in natural order: BS2 before BS10."""
    if isinstance(value, str | os.PathLike):
        path = Path(value).expanduser()
        matches = [path] if path.exists() else sorted(map(Path, glob.glob(str(path))), key=_natural)  # noqa: PTH207
        if not matches:
            raise ValueError(f"there is no file {value}: check the path in {option}")
        for match in matches:
            if not match.is_file() or match.suffix.lower() not in ARRAY_SUFFIXES + TABLE_SUFFIXES:
                raise ValueError(
                    f"cannot read {match}: give a file that ends in {', '.join(ARRAY_SUFFIXES + TABLE_SUFFIXES)}"
                )
        return matches
    if (
        isinstance(value, list | tuple)
        and value
        and all(isinstance(v, str | os.PathLike) or getattr(v, "ndim", 0) > 1 for v in value)
    ):
        return [source for entry in value for source in sources_of(option, entry)]
    if hasattr(value, "columns"):
        return [value]
    try:
        return [np.asarray(value)]
    except ValueError as error:
        raise ValueError(f"the rows of {option} differ in length: give a rectangular array") from error


def is_table(source: Any) -> bool:
    return source.suffix.lower() in TABLE_SUFFIXES if isinstance(source, Path) else hasattr(source, "columns")


@contextmanager
def reading(source: Any) -> Iterator[str]:
    """Yields the source's name, and turns whatever a reading library raises into one line that names it."""
    name = source.name if isinstance(source, Path) else "the given data"
    try:
        if isinstance(source, Path):
            with source.open("rb") as file:
                start = file.read(40)
            if not start:
                raise DataError("the file is empty")
            if start.startswith(b"version https://git-lfs"):
                raise DataError("this is a Git LFS pointer, not the data: run git lfs pull")
        yield name
    except DataError as error:
        raise ValueError(f"{name}: {error}") from error
    except Exception as error:  # each library has its own family of errors
        cause = str(error).strip().split("\n")[0][:300]
        raise ValueError(
            f"{name} cannot be read; it may be truncated, or not of the kind that its name says ({cause})"
        ) from error


@contextmanager
def refusing() -> Iterator[None]:
    """Marks the errors of our own checks, so that `reading` passes them on as they are."""
    try:
        yield
    except ValueError as error:
        raise DataError(str(error)) from error


def _natural(path: Path) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", str(path))]
