"""What an option such as `data` names: arrays, files or patterns. And how a file is refused."""

import glob
import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beamgym.describing import printable

_KINDS = {
    **{suffix + packed: "text" for packed in ("", ".gz") for suffix in (".csv", ".tsv", ".txt", ".dat", ".log")},
    ".xlsx": "workbook",
    ".parquet": "frame",
    ".npy": "array",
    **dict.fromkeys((".npz", ".mat", ".h5", ".hdf5"), "arrays"),
}
_NEEDS = {
    "array": (("arrays", "workbook"), "files of several arrays or sheets"),
    "header": (("text", "workbook"), "text files and workbooks"),
    "decimal": (("text", "workbook"), "text files and workbooks"),
    "delimiter": (("text",), "text files"),
    "encoding": (("text",), "text files"),
}


class DataError(ValueError):
    """Our own refusal, whose message already names the cause."""


def sources_of(option: str, value: Any) -> list[Any]:
    """A list of paths, arrays and DataFrames. A pattern's files come in natural order: BS2 before BS10."""
    if isinstance(value, str | os.PathLike):
        path = Path(value).expanduser()
        # Brackets in a name that exists are not a pattern.
        known = next(each for each in (path, *path.parents) if each.exists())
        pattern = Path(glob.escape(str(known))) / path.relative_to(known)
        matches = [Path(name) for name in sorted(glob.glob(str(pattern)), key=natural)]  # noqa: PTH207
        if not matches:
            raise ValueError(f"there is no file {printable(value)}: check the path in {option}")
        for match in matches:
            if not match.is_file() or not kind_of(match):
                raise ValueError(f"cannot read {printable(match)}: give a file that ends in {', '.join(_KINDS)}")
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
        return [np.asanyarray(value) if np.ma.is_masked(value) else np.asarray(value)]
    except ValueError as error:
        raise ValueError(f"the rows of {option} differ in length: give a rectangular array") from error


def kind_of(source: Any) -> str | None:
    if isinstance(source, Path):
        return _KINDS.get(source.suffix.lower()) or _KINDS.get("".join(source.suffixes[-2:]).lower())
    return "frame" if hasattr(source, "columns") else "array"


def is_table(source: Any) -> bool:
    return kind_of(source) in ("text", "workbook", "frame")


def refuse_idle_options(sources: Iterable[Any], **options: Any) -> None:
    """An option that no source has a use for is a misunderstanding, and must not pass in silence."""
    kinds = set(map(kind_of, sources))
    for name, (needed, described) in _NEEDS.items():
        if options.get(name) is not None and kinds.isdisjoint(needed):
            raise ValueError(f"{name} is only for {described}, and you gave none: leave it out")


def refuse_copies(parts: Iterable[tuple[str, NDArray]]) -> None:
    """Two sources with the same values would put the same rows in training and in the test."""
    seen: dict[bytes, str] = {}
    for name, values in parts:
        digest = hashlib.sha256(np.ascontiguousarray(values).data).digest()
        if digest in seen:
            raise ValueError(
                f"{seen[digest]} and {name} hold the same values, which would be both trained and tested on: "
                "leave one out"
            )
        seen[digest] = name


@contextmanager
def reading(source: Any) -> Iterator[str]:
    """Yields the source's name, and turns whatever a reading library raises into one line that names it."""
    name = printable(source.name) if isinstance(source, Path) else "the given data"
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
    except MemoryError as error:
        raise ValueError(f"{name} is too large for this computer's memory: use fewer rows") from error
    except Exception as error:  # each library has its own family of errors
        raise ValueError(
            f"{name} cannot be read; it may be truncated, or not of the kind that its name says ({brief(error, 200)})"
        ) from error


@contextmanager
def refusing() -> Iterator[None]:
    """Marks the errors of our own checks, so that `reading` passes them on as they are."""
    try:
        yield
    except ValueError as error:
        raise DataError(str(error)) from error


def brief(text: object, most: int = 40) -> str:
    """Something from a file, cut to fit in a one-line message."""
    line = " ".join(str(text).split())
    return line if len(line) <= most else line[: most - 1] + "…"


def listing(names: Sequence[str], most: int = 6) -> str:
    shown = names if len(names) <= most else [*names[: most - 1], "…", names[-1]]
    return ", ".join(brief(name, 60) or "(unnamed)" for name in shown)


def natural(text: str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", text)]
