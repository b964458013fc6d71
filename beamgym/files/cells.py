"""What the cells of a table are: numbers, lists of numbers, blanks or words."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from beamgym.files.sources import DataError, brief

BLANKS = frozenset(("", "na", "n/a", "#n/a", "null", "none", "-", "--"))
COMPLEX = re.compile(r"\(?[-+]?[\d.][-+\d.eE ]*[ij]\)?")
_PLAIN = r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)"
_NUMBER = re.compile(r"[-+−]?((\d+([.,]\d{3})*[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")
GLANCE_ROWS = 50


class NotANumberError(Exception):
    """Its arguments are the cell's index and its text."""


def is_number(cell: str) -> bool:
    return len(cell) < 64 and bool(_NUMBER.fullmatch(cell))


def list_mark(cell: str) -> str | None:
    """What parts the entries of a list in one cell; None is white space."""
    return next((mark for mark in ";|," if mark in cell), None)


def list_entries(cell: str) -> list[str]:
    return [entry.strip() for entry in re.sub(r"[][(){}]", " ", cell).split(list_mark(cell))]


def is_list(cell: str) -> bool:
    if is_number(cell) or (cell[:1].isalpha() and cell[:3].lower() != "nan"):
        return False
    entries = list_entries(cell[:200])
    return sum(map(is_number, entries)) > max(len(entries) // 2, 0 if cell.startswith("[") else 2)


def is_word(cell: str, blanks: Collection[str]) -> bool:
    if is_number(cell) or cell.lower() in blanks:
        return False
    return not (COMPLEX.fullmatch(cell) or is_list(cell))


def number_or_nan(cell: str) -> float:
    try:
        return float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return np.nan


def marked_numbers(marks: Sequence[Any]) -> NDArray:
    """The marks for not heard, as they stand in a float32 table."""
    with np.errstate(over="ignore"):
        return np.array([number_or_nan(str(mark)) for mark in marks], np.float32)


@dataclass(frozen=True)
class Sample:
    """A table's first rows that are not empty, as text. `names` is None where there is no header."""

    names: list[str] | None
    rows: list[list[str]]
    blanks: Collection[str] = BLANKS

    @property
    def width(self) -> int:
        return len(self.rows[0])

    def label(self, column: int) -> str:
        return self.names[column] if self.names else f"column {column}"

    def filled(self, column: int) -> list[str]:
        return [row[column] for row in self.rows[:GLANCE_ROWS] if row[column].lower() not in self.blanks]

    def holds_numbers(self, column: int) -> bool:
        """True of a column of blanks too: its beam may not have been heard yet."""
        cells = self.filled(column)[:15]
        return 2 * sum(map(is_number, cells)) >= len(cells)

    def holds_lists(self, column: int) -> bool:
        cells = self.filled(column)[:3]
        return 2 * sum(map(is_list, cells)) > len(cells)

    def numbers(self, columns: Sequence[int]) -> NDArray:
        """A glance at these columns, or at the lists in one, with NaN for all that is not a number."""
        rows = [[row[column] for column in columns] for row in self.rows[:GLANCE_ROWS]]
        if len(columns) == 1 and self.holds_lists(columns[0]):
            rows = [list_entries(row[0]) for row in rows]
        width = max(map(len, rows))
        return np.array([[*map(number_or_nan, row), *[np.nan] * (width - len(row))] for row in rows])


def has_decimal_commas(cells: list[str]) -> bool:
    commas = [cell for cell in cells if "," in cell and is_number(cell)]
    if commas and (all(map(_MAYBE_THOUSANDS.fullmatch, commas)) or any("." in cell for cell in cells)):
        mark = "," if all(cell.rfind(",") > cell.rfind(".") for cell in commas) else "."
        raise DataError(
            f"the comma in {brief(commas[0])} could mark decimals or thousands: "
            f"set decimal={mark} or decimal={'.,'.replace(mark, '')} to name the decimal mark"
        )
    return bool(commas)


def to_numbers(cells: Any, kind: Any, blanks: Collection[str], decimal: str | None, commas: bool) -> NDArray:
    """Arrow cells as numbers, with NaN for blanks. `decimal` is the mark that was stated, and `commas` one seen."""
    if not commas and decimal != ",":
        with suppress(pa.ArrowInvalid):  # most cells need no tidying
            cells[:64].cast(kind, safe=False)  # a cast that fails is slow, so a few cells go first
            return cells.cast(kind, safe=False).to_numpy(zero_copy_only=False)
    text = pc.utf8_trim_whitespace(cells)
    tidy = pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(list(blanks))), None, text)
    tidy = pc.replace_substring(tidy, "−", "-")
    if decimal:
        tidy = pc.replace_substring_regex(tidy, rf"[{'.,'.replace(decimal, '')}](\d\d\d)\b", r"\1")
    if commas or decimal == ",":
        tidy = pc.replace_substring(tidy, ",", ".")
    try:
        return tidy.cast(kind).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        index = pc.index(pc.match_substring_regex(tidy, f"^{_PLAIN}$", ignore_case=True), False).as_py()
        raise NotANumberError(index, text[index].as_py()) from None
