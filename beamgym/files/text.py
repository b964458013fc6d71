"""Text files and workbooks as lines, and how those lines form a table: its delimiter, titles and header."""

import csv
import gzip
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from python_calamine import CalamineWorkbook

from beamgym.files.cells import BLANKS, COMPLEX, is_number, is_word, number_or_nan
from beamgym.files.sources import DataError, brief, listing

SPACES = " "  # as a delimiter, any run of spaces and tabs


class Dialect(NamedTuple):
    """The user's options for a table. None leaves the choice to the file, where that is clear."""

    delimiter: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    header: bool | None = None
    blanks: Collection[str] = BLANKS
    of_sweeps: bool = True  # only sweeps have the options `header` and `missing`, so only they are advised of them


@contextmanager
def open_text(path: Path, encoding: str | None) -> Iterator[IO[str]]:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding=encoding or "utf-8") as file:
            yield file
    except UnicodeDecodeError as error:
        likely = "utf-16" if error.object[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8" if encoding else "cp1252"
        raise DataError(f"it is not {encoding or 'UTF-8'} text: name its encoding, such as encoding={likely}") from None


def next_lines(file: IO[str], size: int) -> str:
    """About `size` characters, up to the end of a line that is not within quotes."""
    parts = [file.read(size), file.readline()]
    quotes = sum(part.count('"') for part in parts if '"' in part)
    while quotes % 2 and parts[-1]:
        parts.append(file.readline())
        quotes += parts[-1].count('"')
    text = "".join(parts)
    before, _, after = text.rpartition('"') if quotes % 2 else ("-", "", "")
    if before[-1:] in ",;\t|\n":
        raise DataError(f"the quote before {brief(after[:99])!r} is never closed: correct it")
    return text.removeprefix("\ufeff")


def single_spaced(text: str) -> str:
    text = text.replace("\t", " ")
    while "  " in text:
        text = text.replace("  ", " ")
    return text.replace("\n ", "\n").replace(" \n", "\n").strip(" ")


def split_rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The rows, each with the number of its last line."""
    reader = csv.reader(io.StringIO(single_spaced(text) if delimiter == SPACES else text), delimiter=delimiter)
    return ((reader.line_num, [cell.strip() for cell in row]) for row in reader)


def as_text(rows: Iterable[Iterable[Any]], decimal: str | None = None) -> str:
    """Rows as tab-separated lines, so that they are read by the same rules as a text file."""
    csv.writer(file := io.StringIO(), delimiter="\t", lineterminator="\n").writerows(
        [f"{cell:.15g}".replace(".", decimal or ".") if isinstance(cell, float) else cell for cell in row]
        for row in rows
    )
    return file.getvalue()


def read_sheet(path: Path, name: str | None) -> tuple[str, list[list[Any]]]:
    """The name and rows of the named sheet, or of the only one with several rows of values."""
    with path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    if name is not None and name not in book.sheet_names:
        raise DataError(f"it has no sheet {name!r}: set array to one of {listing(book.sheet_names)}")
    names = book.sheet_names if name is None else [name]
    sheets = {each: book.get_sheet_by_name(each, load_merged_cells=False).to_python() for each in names}
    valued = {each: sum(any(not is_word(str(cell), ()) for cell in row) for row in sheets[each][:99]) for each in names}
    fullest = max(valued, key=valued.__getitem__)
    if len(tables := [each for each in sheets if valued[each] > 1]) > 1:
        raise DataError(f"it has several sheets of numbers ({listing(tables)}): choose one, such as array={fullest}")
    return fullest, sheets[fullest]


def find_delimiter(text: str, decimal: str | None) -> str:
    """The usual mark that parts all lines alike, or else that sets the most numbers apart; failing those, spaces."""
    head = "\n".join(text.split("\n", 50)[:50])
    lines = [line for line in re.sub(r'"[^"]*"|\[[^][\n]*\]', "0", head).split("\n") if line.strip()]
    middle = [line[:2000] for line in lines[len(lines) // 2 :][:3]]  # clear of titles and notes

    def merit(mark: str) -> tuple[bool, int, int]:
        cells = [cell.strip() for line in middle for cell in line.split(mark)]
        return len({line.count(mark) for line in lines}) == 1, sum(map(is_number, cells)), -len(cells)

    spaced = [cell for line in middle for cell in line.split()]
    otherwise = SPACES if len(spaced) > len(middle) else "\t"
    marks = [mark for mark in "\t;|," if mark in "".join(middle)]
    mark = marks[0] if len(marks) == 1 else max(marks, key=merit, default=otherwise)
    # Numbers that are aligned with spaces may hold decimal commas, or stray tabs.
    if mark in ",\t" and all(map(is_number, spaced)) and (decimal == mark or len(spaced) > merit(mark)[1]):
        return otherwise
    return mark


def find_start(rows: list[list[str]], dialect: Dialect) -> tuple[int, bool]:
    """How many rows are titles, and whether the next is a header."""
    width = Counter(map(len, reversed(rows[:200]))).most_common(1)[0][0]
    even = [row for row in rows[:200] if len(row) == width]
    even = even[:4] + even[-4:]
    used, fullest = max(len(_unpadded(row)) for row in even), max(sum(map(bool, row)) for row in even)

    def is_title(row: list[str]) -> bool:
        filled = [cell for cell in row if cell]
        if (len(row) == width and 2 * len(filled) > fullest) or not any(
            is_word(cell, dialect.blanks) for cell in filled
        ):
            return False
        if len(row) != width:
            return len(_unpadded(row)) != used and 2 * sum(map(is_number, filled)) <= max(len(filled), 4)
        return 2 * sum(is_word(cell, dialect.blanks) for cell in filled) > len(filled)

    titles = next((index for index, row in enumerate(rows) if not is_title(row)), 0)
    top, *below = rows[titles : titles + 2]
    if below and "" in top[1:] and len({cell for cell in below[0] if is_word(cell, dialect.blanks)}) == width:
        titles += not any(map(is_number, top))  # names of groups of columns, above the columns' own
    if dialect.header is not None:
        return titles, dialect.header
    header = _is_header(rows[titles], [row for row in rows[titles + 1 : titles + 51] if len(row) == width], dialect)
    above = _unpadded(rows[titles - 1])
    if titles and not header and dialect.of_sweeps and abs(len(above) - used) == 1 and used > 3:
        raise DataError(
            f"its header has {len(above)} names, and its rows have {used} cells: "
            "correct it, or set header=false to pass over it"
        )
    return titles, header


def _unpadded(row: list[str]) -> list[str]:
    return row[: next(end for end in range(len(row), 0, -1) if row[end - 1])]


def _is_header(first: list[str], rest: list[list[str]], dialect: Dialect) -> bool:
    """Whether words stand above most columns of values, or the first row's numbers label the beams."""
    words = [is_word(cell, dialect.blanks) for cell in first]
    if not rest:
        return 2 * sum(words) > len(words)
    if any(words):
        columns = [column for column, cell in enumerate(first[: len(rest[0])]) if cell]
        valued = [
            c for c in columns if any(row[c] and not is_word(row[c], dialect.blanks) for row in rest[:9])
        ] or columns
        if 2 * sum(words[column] for column in valued) > len(valued):
            return True
    if dialect.of_sweeps:
        return _labels_beams(first, rest)
    return all(map(is_number, filter(None, first))) and any(map(COMPLEX.fullmatch, rest[0]))


def _labels_beams(first: list[str], rest: list[list[str]]) -> bool:
    """Whether a first row of numbers is beam indices or angles. Levels are seldom in order, or evenly spaced."""

    def numbers(row: list[str]) -> NDArray:
        return np.array([number_or_nan(cell) for cell in row if is_number(cell)])

    def in_order(values: NDArray) -> bool:
        return len(values) > 1 and bool((values[1:] > values[:-1]).all() or (values[1:] < values[:-1]).all())

    labels = numbers(first)
    if len(labels) < 2 or len(first) != len(rest[0]) or not np.isfinite(labels).all():
        return False
    ordered = in_order(labels) and 4 * sum(in_order(numbers(row)) for row in rest) <= len(rest)
    gaps = np.diff(labels)
    if ordered and np.ptp(gaps) < 0.01 * abs(gaps[0]) and (len(gaps) >= 4 or (gaps[0] == 1 and labels[0] in (0, 1))):
        return True
    unlike = labels.min() >= 0 and gaps.all() and all((numbers(row) < 0).all() for row in rest)
    if unlike or (ordered and len(gaps) >= 7):
        raise DataError(
            f"the first row ({listing(first, 2)}) could be beam labels or levels: set header=true or header=false"
        )
    return False
