"""The options that say how to read a file, and their checks. It imports no reading library."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamgym import checks
from beamgym.files.cells import BLANKS, number_or_nan
from beamgym.files.sources import Given
from beamgym.options import Options, option

type Columns = str | int | Sequence[Columns]  # a name, a pattern, an index from 0, a range, or a list of them

_UNITS = ("db", "linear", "amplitude")
_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " "}


def check_name(option: str, value: object) -> str:
    """A sheet may be named 2026, which the command line takes for a number."""
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise ValueError(f"{option} must be a name, not {value!r}")
    return str(value)


def check_delimiter(option: str, value: object) -> str:
    mark = _DELIMITERS.get(str(value), value)
    if not (isinstance(mark, str) and len(mark) == 1 and mark.isascii() and mark not in '"\r\n'):
        raise ValueError(f"{option} must be one character, or tab or space, not {value!r}")
    return mark


def check_encoding(option: str, value: str) -> str:
    try:
        "a".encode(value)
    except LookupError, TypeError:
        raise ValueError(f"{option} must name an encoding, such as cp1252 or utf-16, not {value!r}") from None
    return value


def check_marks(option: str, value: object) -> object:
    if not all(isinstance(each, str | Real) for each in (value if isinstance(value, list | tuple) else [value])):
        raise ValueError(f"{option} must be a number, a text or a list of them, not {value!r}")
    return value


def check_long(option: str, value: object) -> tuple[Columns | None, ...]:
    if isinstance(value, str):  # a shell takes the quotes out of ["time","beam","rsrp"]
        parts = [part.strip() for part in value.removeprefix("[").removesuffix("]").split(",")]
        value = [None if part == "null" else int(part) if re.fullmatch(r"-?\d+", part) else part for part in parts]
    if not isinstance(value, list | tuple) or len(value) != 3 or value[1] is None or value[2] is None:
        raise ValueError(f'{option} must be [SWEEP, BEAM, LEVEL], such as ["time","beam","rsrp"], not {value!r}')
    return tuple(value)


@dataclass(frozen=True, eq=False)
class FileOptions(Options):
    """The options that say how a file holds its sweeps."""

    array: str | None = option(None, "Which array of a file, or sheet of a workbook, to read.", check_name)
    columns: Columns | None = option(None, "The beams: names, a pattern, indexes from 0, or a range such as 3:67.")
    long: Sequence[Columns | None] | None = option(None, "A log's columns [SWEEP, BEAM, LEVEL].", check_long)
    beam_axes: int | Sequence[int] | None = option(None, "Which axes are beams. Of several, the first is the AP.")
    group: str | int | None = option(None, "The column or array that says which rows are held out together.")
    positions: Columns | Given | None = option(None, "Each sweep's coordinates in metres: columns, an array or a file.")
    unit: str | None = option(None, '"db", "linear" power, or "amplitude" (20·log₁₀).', checks.one_of, _UNITS)
    missing: ArrayLike | None = option(None, "The number or text that means not heard, or a list.", check_marks)
    header: bool | None = option(None, "Whether a table has one, where that is unclear.", checks.one_of, (True, False))
    decimal: str | None = option(None, 'The decimal mark, "." or ",", if that is unclear.', checks.one_of, (".", ","))
    delimiter: str | None = option(None, 'What parts cells: a character, "tab" or "space".', check_delimiter)
    encoding: str | None = option(None, "That of a text file; by default UTF-8.", check_encoding)

    @cached_property
    def marks(self) -> list[str]:
        """What means not heard, as text."""
        return [] if self.missing is None else [str(mark).strip().lower() for mark in np.ravel(self.missing)]

    @cached_property
    def marked_levels(self) -> NDArray:
        """The same, as it stands in a float32 table."""
        with np.errstate(over="ignore"):
            return np.array([number_or_nan(mark) for mark in self.marks], np.float32)

    @cached_property
    def blanks(self) -> frozenset[str]:
        return BLANKS | {mark for mark in self.marks if np.isnan(number_or_nan(mark))}
