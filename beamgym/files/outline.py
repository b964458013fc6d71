"""Where the table is in lines of text: its delimiter, its decimal mark, its header, and the notes around it."""

import re
from collections import Counter

import numpy as np

from beamgym.files.cells import cell_kind, is_number, number_or_nan
from beamgym.files.options import FileOptions
from beamgym.files.sources import DataError, brief, listing

SPACES = " "  # as a delimiter, any run of spaces and tabs


def find_delimiter(text: str, decimal: str | None) -> str:
    """The usual mark that parts the most lines alike, and then the one that sets the most numbers apart."""
    lines = [line for line in re.sub(r'"[^"]*"|\[[^"\n]*\]', "0", text).splitlines() if line.strip()][:60]
    middle = slice(len(lines) // 2, len(lines) // 2 + 3)  # clear of titles and closing lines

    def merit(mark: str) -> tuple[bool, int, float]:
        rows = [line.split(None if mark == SPACES else mark) for line in lines]
        numbers = sum(cell_kind(cell.strip()) in ("number", "complex") for row in rows[middle] for cell in row)
        cells = len(rows[middle.start])
        alike = sum(len(row) == cells for row in rows)
        if mark == SPACES:  # labels and times hold spaces too
            return cells > 1 and numbers > 0, alike, numbers / 2
        return cells > 1, alike, numbers

    return max("\t;| " if decimal == "," and '"' not in text else "\t;|, ", key=merit) if lines else "\t"


def has_decimal_commas(rows: list[list[str]]) -> bool:
    """Whether some comma can only mark decimals, and no point could then mark thousands."""
    cells = "\n".join(cell for row in rows for cell in row if is_number(cell))
    commas = re.findall(r"(?m)^(?![1-9]\d{0,2},\d{3}$)[^.,\n]*,[^.,\n]*$", cells)
    return bool(commas) and not re.search(r"(?m)^[1-9]\d{0,2}\.\d{3}$", cells)


class Outline:
    """The form of a table, from its first rows: how many cells a row has, and which columns hold values."""

    def __init__(self, rows: list[list[str]], options: FileOptions) -> None:
        self._rows = rows
        self._options = options
        values_by_width: Counter[int] = Counter()
        for row in rows:
            values_by_width[len(row)] += len(self._values(row))
        if not values_by_width.total():
            last = brief(next((cell for row in reversed(rows) for cell in reversed(row) if cell), ""))
            raise DataError(f"it has no rows of numbers, only cells such as {last!r}: correct them, or set delimiter")
        self.width = values_by_width.most_common(1)[0][0]
        body = [row for row in rows if len(row) == self.width and self._values(row)][-20:]
        self._valued = {column for row in body for column in self._values(row)}
        self._labels = {column for row in body[-1:] for column in self._words(row)} - self._valued
        self._usual_values = np.median([len(self._values(row)) for row in body])

    def is_note(self, row: list[str]) -> bool:
        """A title or a closing line does not fit the table, and has at least as many words as numbers."""
        words = self._words(row) - self._labels
        misfits = any(row) and len(row) != self.width
        return bool(words or misfits) and len(words) >= len(self._values(row))

    def start(self) -> tuple[int, list[str] | None]:
        """How many rows lie above the data, and the names in the header if there is one."""
        rows = self._rows
        full = next((index for index, row in enumerate(rows) if self._is_full(row)), len(rows))
        named = [index for index in range(full) if self._names_columns(rows[index])]
        if named and self._options.header is not False:
            top = named[-1]
        else:
            top = next((index for index, row in enumerate(rows) if any(row) and not self.is_note(row)), 0)
            above = next((index + 1 for index in reversed(range(top)) if any(rows[index])), 0)
            if self._options.header is False or not (self._options.header or self._numbers_columns(top)):
                return above, None
        names = rows[top]
        if any(names[self.width :]) or len(names) <= max(self._valued):
            counts = f"{len(names)} names, and its rows have {self.width} cells"
            raise DataError(f"its header has {counts}: correct it, or for sweeps set header=false to pass over it")
        has_units = any(self.is_note(row) and not self._values(row) for row in rows[top + 1 : top + 2])
        return top + 1 + has_units, [*names, ""][: self.width]

    def _words(self, row: list[str]) -> set[int]:
        return {column for column, cell in enumerate(row) if cell_kind(cell, self._options.blanks) == "word"}

    def _values(self, row: list[str]) -> set[int]:
        return {column for column, cell in enumerate(row) if cell_kind(cell) not in ("word", "blank")}

    def _is_full(self, row: list[str]) -> bool:
        return len(row) == self.width and 2 * len(self._values(row)) > self._usual_values and not self.is_note(row)

    def _names_columns(self, row: list[str]) -> bool:
        """Whether different words stand above most columns of values."""
        names = {row[column] for column in self._words(row) & self._valued}
        return 2 * len(names) > len(self._valued) and abs(len(row) - self.width) <= (1 if self.width > 2 else 0)

    def _numbers_columns(self, top: int) -> bool:
        """Whether this row's numbers are beam indices or angles. Levels are seldom evenly spaced, or in order."""
        rows = [row for row in self._rows[top : top + 50] if len(row) == self.width and any(row)]
        numbers = [np.array([number_or_nan(cell) for cell in row if is_number(cell)]) for row in rows]
        if len(rows) < 2 or len(numbers[0]) < 2 or not np.isfinite(numbers[0]).all():
            return False
        first, *others = numbers
        steps = np.diff(first)
        in_order = [len(row) > 1 and bool(all(row[1:] > row[:-1]) or all(row[1:] < row[:-1])) for row in numbers]
        alone_in_order = in_order[0] and 4 * sum(in_order[1:]) <= len(others)
        is_index = first[0] in (0, 1) and steps[0] == 1
        if alone_in_order and np.ptp(steps) < 0.01 * abs(steps[0]) and (len(first) > 4 or is_index):
            return True
        alone_positive = first.min() >= 0 and steps.all() and all((row < 0).all() for row in others)
        if alone_positive or (in_order[0] and not any(in_order[1:]) and len(first) > 7):
            row = listing(rows[0], 2)
            raise DataError(f"the first row ({row}) could be beam labels or levels: set header=true or header=false")
        return False
