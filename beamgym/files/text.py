"""Reads text files, and workbooks by the same rules. Arrow turns the bytes into cells."""

import csv
import gzip
import io
import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from pathlib import Path

import pyarrow as pa
from pyarrow.csv import ConvertOptions, InvalidRow, ParseOptions, ReadOptions, read_csv
from python_calamine import CalamineWorkbook

from beamgym.files.cells import cell_kind
from beamgym.files.options import FileOptions
from beamgym.files.outline import SPACES, Outline, find_delimiter, has_decimal_commas
from beamgym.files.sources import DataError, brief, check_cells, listing
from beamgym.files.table import Table

_GLANCE_BYTES = 2**13


def read_text(path: Path, options: FileOptions) -> Table:
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        start = file.read(_GLANCE_BYTES)
        check_cells(max(len(start.split()), *map(start.count, b",;|")), path.stat().st_size // _GLANCE_BYTES)
        file.seek(0)
        content = file.read()
    if options.encoding or not content.isascii():  # ASCII is UTF-8 already
        content = content.decode(options.encoding or "utf-8").encode()
    return _parse(content.removeprefix("\ufeff".encode()), options)


def read_sheet(path: Path, options: FileOptions) -> Table:
    """The named sheet, or the only one with several rows of numbers."""
    with path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    name = options.array
    if name is not None and name not in book.sheet_names:
        raise DataError(f"it has no sheet {name!r}: set array to one of {listing(book.sheet_names)}")
    names = book.sheet_names if name is None else [name]
    sheets = {each: book.get_sheet_by_name(each, load_merged_cells=False).to_python() for each in names}
    valued_rows = {
        each: sum(any(cell_kind(str(cell)) not in ("word", "blank") for cell in row) for row in rows[:99])
        for each, rows in sheets.items()
    }
    if len(tables := [each for each in sheets if valued_rows[each] > 1]) > 1:
        raise DataError(f"it has several sheets of numbers ({listing(tables)}): set array to one of them")
    name = max(sheets, key=valued_rows.__getitem__)
    table = from_rows(sheets[name], options)
    return table._replace(note=f" in the sheet {brief(name)}{table.note}")


def from_rows(rows: Iterable[Iterable[object]], options: FileOptions) -> Table:
    file = io.StringIO()
    csv.writer(file, delimiter="\t").writerows(
        [f"{cell:.15g}".replace(".", options.decimal or ".") if isinstance(cell, float) else cell for cell in row]
        for row in rows
    )
    return _parse(file.getvalue().encode(), replace(options, delimiter="\t"))


def _parse(content: bytes, options: FileOptions) -> Table:
    if content[:100].count(0) > 9:
        raise DataError("it is not UTF-8 text: set encoding to the one it was saved in")
    last_quote = content.rfind(b'"')
    if last_quote >= 0 and content.count(b'"', 0, last_quote) % 2 == 0 and content[last_quote - 1] in b",;\t|\n":
        raise DataError(f"the quote in line {_line_at(content, last_quote):,} is never closed: correct it")
    delimiter = options.delimiter or find_delimiter("".join(_first_lines(content)), options.decimal)
    if delimiter == SPACES:
        content = _single_spaced(content)
    lines = _first_lines(content)
    reader = csv.reader((re.sub("^[#%] +", "", line) for line in lines), delimiter=delimiter)  # NumPy's headers
    numbered = [(reader.line_num, row) for row in islice(reader, 200)]
    rows = [[cell.strip() for cell in row] for _, row in numbered]
    outline = Outline(rows, options)
    above, names = outline.start()
    start = len("".join(lines[: numbered[above - 1][0]]).encode()) if above else 0
    end = _end_of_table(content, start, delimiter, outline)
    decimal = options.decimal or ("," if has_decimal_commas(rows[above:]) else ".")
    block_bytes = max(2**20, 2**10 * outline.width)
    numbers = list(map(str, range(outline.width)))
    misfits: list[InvalidRow] = []

    def skip(row: InvalidRow) -> str:
        if row.text.replace(delimiter, "").strip():
            misfits.append(row)
        return "skip"

    cells = read_csv(
        pa.py_buffer(content)[start:end],
        ReadOptions(use_threads=len(content) > block_bytes, block_size=block_bytes, column_names=numbers),
        ParseOptions(delimiter=delimiter, newlines_in_values=last_quote > start, invalid_row_handler=skip),
        ConvertOptions(null_values=["", "NA"], true_values=[], false_values=[], decimal_point=decimal),
    )
    if misfits:
        row = misfits[0]
        found = re.compile(rb"(?<![^\r\n])%b(?![^\r\n])" % re.escape(row.text.encode())).search(content, start)
        raise DataError(
            f"line {_line_at(content, found.start() if found else start):,} ({brief(row.text)}) has "
            f"{row.actual_columns:,} cells, and the others have {outline.width:,}: was it cut short? Correct it"
        )
    titles = sum(map(any, rows[: above - bool(names)]))
    notes = titles + len(content[end:].strip().splitlines())
    return Table(cells, names, options, f"; passed over {notes} lines of notes" if notes else "", decimal)


def _first_lines(content: bytes) -> list[str]:
    file = io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")
    return [*islice(file, 60), *file.readlines(_GLANCE_BYTES)]


def _single_spaced(content: bytes) -> bytes:
    content = content.replace(b"\t", b" ").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    while b"  " in content:
        content = content.replace(b"  ", b" ")
    return content.replace(b"\n ", b"\n").replace(b" \n", b"\n").strip(b" ")


def _end_of_table(content: bytes, start: int, delimiter: str, outline: Outline) -> int:
    """Where the closing lines begin."""
    end = position = len(content)
    for line in reversed(content[max(start, end - _GLANCE_BYTES) :].splitlines(keepends=True)[1:]):
        position -= len(line)
        row = [cell.strip() for cell in next(csv.reader([line.decode()], delimiter=delimiter), [])]
        if any(row):
            if line.count(b'"') % 2 or not outline.is_note(row):
                break
            end = position
    return end


def _line_at(content: bytes, position: int) -> int:
    return len(content[: position + 1].splitlines())
