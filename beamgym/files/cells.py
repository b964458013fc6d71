"""What the text in a cell is: a number, a complex number, a list of numbers, a blank or a word."""

import re
from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from beamgym.files.sources import DataError, brief, natural

type Kind = Literal["number", "complex", "list", "blank", "word"]

BLANKS = frozenset(("", "na", "n/a", "#n/a", "null", "none", "-", "--"))
BRACKETS = r"[\[\]{})]|^\(|np\.\w+\(|array\("  # Python prints a list of NumPy's numbers as [np.float64(1.5), …]
_COMPLEX = re.compile(r"\(?[-+]?[\d.][-+\d.eE ]*[ij]\)?")
_NUMBER = re.compile(r"[-+−]?((\d+([.,]\d{3})*([.,]\d+|\.)?|[.,]\d+)(e[-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE)


def is_number(cell: str) -> bool:
    return len(cell) < 64 and bool(_NUMBER.fullmatch(cell))


def list_mark(cell: str) -> str | None:
    """What parts the entries of a list; None is white space."""
    return next((mark for mark in ";|," if mark in cell), None)


@lru_cache(maxsize=4096)  # each rule of a table's outline asks about the same cells
def cell_kind(cell: str, blanks: frozenset[str] = BLANKS) -> Kind:
    if is_number(cell):
        return "number"
    if cell.lower() in blanks:
        return "blank"
    if _COMPLEX.fullmatch(cell):
        return "complex"
    entries = [entry.strip() for entry in re.sub(BRACKETS, " ", cell[:200]).split(list_mark(cell))]
    fewest = 2 if cell.startswith("[") else 3
    numbers = sum(map(is_number, entries))
    return "list" if numbers >= fewest and 2 * numbers > len(entries) and is_number(entries[0]) else "word"


def number_or_nan(cell: str) -> float:
    try:
        return float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return float("nan")


def parse_complex(texts: NDArray) -> NDArray:
    """Text such as 1+2j or 1+2i, with NaN for blanks."""
    values = np.empty(texts.shape, complex)
    for index, text in enumerate(texts.ravel().tolist()):
        try:
            values.flat[index] = complex(re.sub(r"i(?=\)?$)", "j", text.replace(" ", "").replace("+-", "-")) or "nan")
        except ValueError:
            raise DataError(f"{brief(text)!r} is not a complex number such as 1+2j: correct it") from None
    return values


def id_order(beam: str) -> list[tuple[float, list[str]]]:
    return [(number_or_nan(part), []) if is_number(part) else (np.inf, natural(part)) for part in beam.split("/")]
