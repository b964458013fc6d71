"""Tables in CSV, TSV and Parquet files, and DataFrames. DuckDB finds the dialect and does the reading."""

import re
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

from beamgym import checks
from beamgym.scenarios.files.sources import DataError, refusing

_SAMPLE_ROWS, _MAX_LINE_BYTES = 200, 4_000_000
_SPARE_COLUMNS = 64  # beside the beams
_NOT_A_NUMBER = "not a number: "
_SUMMARY = "a summary row"
_NO_SUMMARY = f"""CASE WHEN lower(trim(CAST(#1 AS VARCHAR), ' :')) IN ('total', 'grand total', 'sum', 'mean', 'average')
    THEN error('{_SUMMARY}') ELSE true END"""
_UNEVEN = (
    "its lines do not form one table: is it cut short, or does it have a note below, a line of spaces, "
    "mixed line ends, or an encoding other than UTF-8?"
)
_BLANKS = ("", "na", "n/a", "#n/a", "null", "none", "-", "--")
_NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?|[-+]?(nan|inf|infinity)", re.IGNORECASE)
COMPLEX = re.compile(r"\(?[-+]?[\d.][-+\d.eE ]*[ij]\)?")
_MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")


class Table:
    """`names` is None where there is no header. `sample` is the first rows of cells, as text."""

    def __init__(
        self, source: Any, header: bool | None = None, decimal: str | None = None, blank: str | None = None
    ) -> None:
        self._db = duckdb.connect(config={"autoinstall_known_extensions": False})
        self._db.execute("SET enable_progress_bar = false")
        self._decimal, self._blanks = decimal, (*_BLANKS, (blank or "").strip().lower())
        self._skipped, self.title_lines = 0, 0
        if isinstance(source, Path) and source.suffix.lower() != ".parquet":
            self._open_text(source, header)
            return
        if isinstance(source, Path):
            self._from = f"read_parquet({_literal(source)})"
        else:
            self._db.register("frame", source)
            self._from = "frame"
        self.names: list[str] | None = self._db.sql(f"FROM {self._from}").columns
        with refusing():
            checks.table_size(
                "the table",
                self._db.sql(f"SELECT count(*) FROM {self._from}").fetchall()[0][0],
                len(self.names),
                _SPARE_COLUMNS,
            )
        self.sample = self._first_rows()

    @property
    def width(self) -> int:
        return len(self.sample[0])

    def holds_numbers(self, column: int) -> bool:
        """Whether most of its first cells that are not blank are numbers."""
        cells = [row[column] for row in self.sample if row[column].lower() not in self._blanks]
        return 2 * sum(map(_is_number, cells)) >= len(cells)

    def numbers(self, columns: list[int], kind: str = "FLOAT") -> NDArray:
        """These columns as (rows, columns), with NaN for blanks. Any other text is refused."""
        cells = [row[column] for row in self.sample for column in columns]
        commas = [cell for cell in cells if "," in cell and _is_number(cell)]
        if (
            self._decimal is None
            and commas
            and (all(map(_MAYBE_THOUSANDS.fullmatch, commas)) or any("." in cell for cell in cells))
        ):
            raise DataError(f"the comma in {commas[0]} could mark decimals or thousands: set decimal to ',' or '.'")
        tidy = "replace(trim(cell, ' \t\u00a0'), '−', '-')"
        if self._decimal == ".":
            tidy = f"replace({tidy}, ',', '')"
        elif self._decimal == ",":
            tidy = f"replace(replace({tidy}, '.', ''), ',', '.')"
        elif commas:
            tidy = f"replace({tidy}, ',', '.')"
        blank = f"lower(trim(coalesce(cell, ''))) IN ({', '.join(map(_literal, self._blanks))})"
        number = f"coalesce(try_cast({tidy} AS {kind}), error('{_NOT_A_NUMBER}' || cell))"
        odd = f"CASE WHEN {blank} THEN 'nan'::{kind} ELSE {number} END"
        self._db.execute(f"CREATE OR REPLACE MACRO odd(cell) AS {odd}")
        quick = "NULL" if self._decimal == "," else f"try_cast({{0}} AS {kind})"
        cell = f"coalesce({quick}, odd(CAST({{0}} AS VARCHAR)))"
        selected = ", ".join(f"{cell.format(f'#{column + 1}')} AS c{i}" for i, column in enumerate(columns))
        values = np.empty((0, len(columns)), np.float32 if kind == "FLOAT" else float)
        try:
            result = self._db.execute(f"SELECT {selected} FROM ({self._rows()}) WHERE {_NO_SUMMARY}")
            while len(part := result.fetch_df_chunk(max(256 // len(columns), 1))):
                with refusing():
                    checks.table_size("the table", len(values) + len(part), len(columns))
                values.resize((len(values) + len(part), len(columns)), refcheck=False)  # in place, so never held twice
                values[-len(part) :] = part.to_numpy()
        except duckdb.Error as error:
            if _SUMMARY in str(error):
                raise DataError("it has a row of totals or means, which is not a measurement: remove it") from error
            if _NOT_A_NUMBER not in str(error):
                raise
            text = str(error).split(_NOT_A_NUMBER)[-1].split("\n")[0]
            raise DataError(
                f"the cell {text!r} is not a number: correct it, or set missing if it means not heard"
            ) from error
        return values

    def text(self, columns: list[int]) -> NDArray:
        selected = ", ".join(
            f"trim(coalesce(CAST(#{column + 1} AS VARCHAR), '')) AS c{i}" for i, column in enumerate(columns)
        )
        return self._db.sql(f"SELECT {selected} FROM ({self._rows()})").df().to_numpy(str)

    def _is_word(self, cell: str) -> bool:
        return not (_is_number(cell) or COMPLEX.fullmatch(cell) or cell.lower() in self._blanks)

    def _rows(self) -> str:
        return f"FROM {self._from}" + (f" OFFSET {self._skipped}" if self._skipped else "")

    def _first_rows(self) -> list[list[str]]:
        try:
            rows = self._db.sql(f"FROM {self._from} LIMIT {_SAMPLE_ROWS}").fetchall()
        except duckdb.InvalidInputException as error:
            raise DataError(_UNEVEN) from error
        if not rows:
            raise DataError("the table has no rows")
        return [["" if cell is None else str(cell).strip() for cell in row] for row in rows]

    def _open_text(self, path: Path, header: bool | None) -> None:
        _check_size(path)
        # Cells are read as text, because DuckDB takes a header of numbers for data, and decimal commas for words.
        settings = f"{_literal(path)}, all_varchar = true, comment = '', quote = '\"', escape = '\"'"
        settings += f", sample_size = 2048, max_line_size = {_MAX_LINE_BYTES}"
        self._from = f"read_csv({settings}, header = false)"
        self.sample = self._first_rows()
        # It also prefers commas to semicolons and tabs, and gives up on spaces and ragged rows by reading one column.
        cells = self.sample[-1] if self.width > 1 else self.sample[len(self.sample) // 2]
        for mark in ";\t" if self.width > 1 else ";\t, ":
            if 3 * sum(mark in cell for cell in cells) >= len(cells):
                self._from = f"read_csv({settings}, header = false, delim = {_literal(mark)})"
                self.sample = self._first_rows()
                break
        sniffed = self._db.sql(f"SELECT Delimiter, SkipRows FROM sniff{self._from.removeprefix('read')}")
        separator, skipped_lines = sniffed.fetchall()[0]
        self.names, self.title_lines = None, skipped_lines
        self._find_header(header)
        if self._skipped == 1:  # OFFSET would halve the speed
            self._from = f"read_csv({settings}, header = true, delim = {_literal(separator)}, skip = {skipped_lines})"
            self._skipped = 0

    def _find_header(self, header: bool | None) -> None:
        """Skip titles, which fill few cells, and take the next row as the header unless it is a row of levels."""
        filled = [[cell for cell in row if cell] for row in self.sample]
        fullest = max(map(len, filled))
        wordy = [2 * sum(map(self._is_word, row)) > len(row) for row in filled]
        while self._skipped < len(filled) - 1 and (
            not filled[self._skipped] or (wordy[self._skipped] and 2 * len(filled[self._skipped]) <= fullest)
        ):
            self._skipped += 1
        self.title_lines += self._skipped
        if header is None:
            header = wordy[self._skipped] or _labels_beams(filled[self._skipped], filled[self._skipped + 1 :])
        if header:
            self.names = [name.removeprefix("# ") for name in self.sample[self._skipped]]
            self._skipped += 1
        self.sample = self.sample[self._skipped :]
        if not any(map(any, self.sample)):
            raise DataError("the table has no rows of data")


def _check_size(path: Path) -> None:
    """Refuse a huge text table from its first lines, before DuckDB spends minutes on it."""
    with path.open("rb") as file:
        longest = max((file.readline(_MAX_LINE_BYTES) for _ in range(20)), key=len)
    cells = longest.count(b";") or longest.count(b"\t") or longest.count(b",")
    with refusing():
        checks.table_size("the table", int(0.9 * path.stat().st_size / len(longest)), cells + 1, _SPARE_COLUMNS)


def _labels_beams(first: list[str], rest: list[list[str]]) -> bool:
    """Whether a first row of numbers is beam indices or angles. Levels are seldom in order, or evenly spaced."""

    def steps(row: list[str]) -> NDArray:
        return np.diff([float(cell.replace(",", ".").replace("−", "-")) for cell in row if _is_number(cell)])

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


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def _literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"
