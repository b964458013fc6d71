"""What the cells of a text table are: numbers, blanks, titles or a header."""

import re
from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from beamgym.files.sources import DataError

BLANKS = ("", "na", "n/a", "#n/a", "null", "none", "-", "--")
COMPLEX = re.compile(r"\(?[-+]?[\d.][-+\d.eE ]*[ij]\)?")
_NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?|[-+]?(nan|inf|infinity)", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def has_decimal_commas(cells: list[str]) -> bool:
    commas = [cell for cell in cells if "," in cell and is_number(cell)]
    if commas and (all(map(_MAYBE_THOUSANDS.fullmatch, commas)) or any("." in cell for cell in cells)):
        raise DataError(f"the comma in {commas[0]} could mark decimals or thousands: set decimal to ',' or '.'")
    return bool(commas)


def find_start(rows: list[list[str]], blanks: Collection[str], header: bool | None) -> tuple[int, bool]:
    """How many rows are titles, which fill few cells; and whether the next is a header, unless `header` says."""

    def wordy(row: list[str]) -> bool:
        return 2 * sum(not (is_number(c) or COMPLEX.fullmatch(c) or c.lower() in blanks) for c in row) > len(row)

    filled = [[cell for cell in row if cell] for row in rows]
    fullest = max(map(len, filled))
    titles = next((i for i, row in enumerate(filled) if row and (2 * len(row) > fullest or not wordy(row))), 0)
    if header is None:
        header = wordy(filled[titles]) or _labels_beams(filled[titles], filled[titles + 1 :])
    return titles, header


def _labels_beams(first: list[str], rest: list[list[str]]) -> bool:
    """Whether a first row of numbers is beam indices or angles. Levels are seldom in order, or evenly spaced."""

    def steps(row: list[str]) -> NDArray:
        return np.diff([float(cell.replace(",", ".").replace("−", "-")) for cell in row if is_number(cell)])

    def in_order(row: list[str]) -> bool:
        with np.errstate(invalid="ignore"):
            return len(each := steps(row)) > 0 and bool((each > 0).all() or (each < 0).all())

    if not in_order(first) or 4 * sum(map(in_order, rest)) > len(rest):
        return False
    gaps = steps(first)
    if np.ptp(gaps) < 0.01 * abs(gaps[0]) and (len(gaps) >= 4 or (gaps[0] == 1 and {"0", "1"} & set(first))):
        return True
    if len(gaps) >= 7:
        raise DataError(
            f"the first row ({first[0]} … {first[-1]}) could be beam labels or levels: set header to true or false"
        )
    return False
