"""What an option such as `data` names: arrays, files or patterns. And how a file is refused."""

import glob
import hashlib
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamgym import checks
from beamgym.describing import printable

IN_PYTHON = "For any other layout, make the array in Python and pass that"
_KINDS = {
    **{suffix + packed: "text file" for packed in ("", ".gz") for suffix in (".csv", ".tsv", ".txt", ".dat", ".log")},
    ".xlsx": "workbook",
    ".parquet": "Parquet file",
    ".npy": "NumPy array",
    **dict.fromkeys((".npz", ".mat", ".h5", ".hdf5"), "file of arrays"),
}
_KINDS_FOR_OPTION = {
    "array": ("file of arrays", "workbook"),
    **dict.fromkeys(("header", "decimal"), ("text file", "workbook")),
    **dict.fromkeys(("delimiter", "encoding"), ("text file",)),
}


@runtime_checkable
class Frame(Protocol):
    """A DataFrame of any library."""

    columns: object


type Source = Path | NDArray | Frame
type Given = str | PathLike[str] | ArrayLike | Frame | Sequence[Given]


class DataError(ValueError):
    """Our own refusal, whose message already names the cause."""


def sources_of(option: str, value: object) -> list[Source]:
    """A list of paths, arrays and DataFrames. A pattern's files come in natural order: BS2 before BS10."""
    if isinstance(value, str | PathLike):
        path = Path(value).expanduser()
        # Brackets in a name that exists are not a pattern.
        known = next(each for each in (path, *path.parents) if each.exists())
        pattern = Path(glob.escape(str(known))) / path.relative_to(known)
        matches = [Path(name) for name in sorted(glob.glob(str(pattern)), key=natural)]  # noqa: PTH207
        if not matches:
            raise ValueError(f"there is no file {printable(value)}: check the path in {option}")
        if unread := [match for match in matches if not match.is_file() or not kind_of(match)]:
            raise ValueError(f"cannot read {printable(unread[0])}: give a file that ends in {', '.join(_KINDS)}")
        return [*matches]
    if isinstance(value, list | tuple) and value and all(map(_is_source, value)):
        return [source for entry in value for source in sources_of(option, entry)]
    try:
        return [value if isinstance(value, Frame | np.ma.MaskedArray) else np.asarray(value)]
    except ValueError as error:
        raise ValueError(f"the rows of {option} differ in length: give a rectangular array") from error


def _is_source(entry: object) -> bool:
    return isinstance(entry, str | PathLike | Frame) or (isinstance(entry, np.ndarray) and entry.ndim > 1)


def kind_of(source: Source) -> str | None:
    if isinstance(source, Path):
        return _KINDS.get(source.suffix.lower()) or _KINDS.get("".join(source.suffixes[-2:]).lower())
    return "NumPy array" if isinstance(source, np.ndarray) else "DataFrame"


def name_of(source: Source) -> str:
    return printable(source.name) if isinstance(source, Path) else "the given data"


def is_table(source: Source) -> bool:
    return kind_of(source) not in ("NumPy array", "file of arrays")


def refuse_idle_options(sources: Iterable[Source], **options: object) -> None:
    """An option that no source has a use for is a misunderstanding, and must not pass in silence."""
    kinds = set(map(kind_of, sources))
    for name, needed in _KINDS_FOR_OPTION.items():
        if options.get(name) is not None and kinds.isdisjoint(needed):
            raise ValueError(f"{name} is only for a {' or a '.join(needed)}, and you gave none: leave it out")


def refuse_copies(parts: Iterable[tuple[str, NDArray]]) -> None:
    """Two sources with the same values would put the same rows in training and in the test."""
    seen: dict[bytes, str] = {}
    for name, values in parts:
        digest = hashlib.sha256(np.ascontiguousarray(values).data).digest()
        if digest in seen:
            raise ValueError(f"{seen[digest]} and {name} hold the same values, which would leak: leave one out")
        seen[digest] = name


def check_cells(*shape: int) -> None:
    if math.prod(shape) > checks.MAX_CELLS:
        raise DataError(f"it has about {math.prod(shape):,} cells, and the limit is 2³¹: use fewer rows")


def check_size(rows: int, beams: int) -> None:
    if beams > checks.MAX_BEAMS:
        raise DataError(f"it has {beams:,} beams or antennas, and the limit is 16,384: are its axes the right way?")
    check_cells(rows, beams)


@contextmanager
def reading(source: Source) -> Iterator[str]:
    """Yields the source's name, and turns whatever a reading library raises into one line that names it."""
    name = name_of(source)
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
    except UnicodeDecodeError as error:
        raise ValueError(
            f"{name} is not {error.encoding.upper()} text: set encoding to the one it was saved in"
        ) from error
    except MemoryError as error:
        raise ValueError(f"{name} is too large for this computer's memory: use fewer rows") from error
    except Exception as error:  # each library has its own family of errors
        kind = kind_of(source) or "file of this kind"
        raise ValueError(
            f"{name} cannot be read: it is no {kind}, or is truncated or damaged ({brief(error, 200)})"
        ) from error


def brief(text: object, most: int = 40) -> str:
    """Something from a file, cut to fit in a one-line message."""
    line = " ".join(str(text).split())
    return line if len(line) <= most else line[: most - 1] + "…"


def listing(names: Sequence[str], most: int = 6) -> str:
    shown = names if len(names) <= most else [*names[: most - 1], "…", names[-1]]
    return ", ".join(brief(name, 60) or "(unnamed)" for name in shown)


def natural(text: str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", text)]
