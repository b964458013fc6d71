"""Tables in CSV, TSV and Parquet files, and DataFrames. DuckDB finds the dialect and does the reading."""

import re
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

from beamgym import checks
from beamgym.files.cells import BLANKS, find_start, has_decimal_commas, is_number
from beamgym.files.sources import DataError, refusing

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


class Table:
    """`names` is None where there is no header. `sample` is the first rows of cells, as text."""

    def __init__(
        self, source: Any, header: bool | None = None, decimal: str | None = None, blank: str | None = None
    ) -> None:
        self._db = duckdb.connect(config={"autoinstall_known_extensions": False})
        self._db.execute("SET enable_progress_bar = false")
        self._decimal, self._blanks = decimal, (*BLANKS, (blank or "").strip().lower())
        self._skipped, self.title_lines = 0, 0
        if isinstance(source, Path) and source.suffix.lower() != ".parquet":
            self._open_text(source, header)
            return
        self._decimal = None  # these hold numbers, not text
        if isinstance(source, Path):
            self._from = f"read_parquet({_literal(source)})"
        else:
            self._db.register("frame", source)
            self._from = "frame"
        self.names: list[str] | None = self._db.sql(f"FROM {self._from}").columns
        rows = self._db.sql(f"SELECT count(*) FROM {self._from}").fetchall()[0][0]
        with refusing():
            checks.table_size("the table", rows, len(self.names), _SPARE_COLUMNS)
        self.sample = self._first_rows()

    @property
    def width(self) -> int:
        return len(self.sample[0])

    def holds_numbers(self, column: int) -> bool:
        """Whether most of its first cells that are not blank are numbers."""
        cells = [row[column] for row in self.sample if row[column].lower() not in self._blanks]
        return 2 * sum(map(is_number, cells)) >= len(cells)

    def numbers(self, columns: list[int], kind: str = "FLOAT") -> NDArray:
        """These columns as (rows, columns), with NaN for blanks. Any other text is refused."""
        cell = self._cell_reader(columns, kind)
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

    def _cell_reader(self, columns: list[int], kind: str) -> str:
        """SQL for the number in the cell {0}. Only a cell that a plain cast fails on is tidied first."""
        tidy = "replace(trim(cell, ' \t\u00a0'), '−', '-')"
        if self._decimal:
            thousands = "," if self._decimal == "." else "."
            tidy = rf"regexp_replace({tidy}, '[{thousands}](\d\d\d)\b', '\1', 'g')"
        if self._decimal == "," or (
            not self._decimal and has_decimal_commas([row[c] for row in self.sample for c in columns])
        ):
            tidy = f"replace({tidy}, ',', '.')"
        blank = f"lower(trim(coalesce(cell, ''))) IN ({', '.join(map(_literal, self._blanks))})"
        number = f"coalesce(try_cast({tidy} AS {kind}), error('{_NOT_A_NUMBER}' || cell))"
        self._db.execute(f"CREATE MACRO odd(cell) AS CASE WHEN {blank} THEN 'nan'::{kind} ELSE {number} END")
        odd = "odd(CAST({0} AS VARCHAR))"
        return odd if self._decimal == "," else f"coalesce(try_cast({{0}} AS {kind}), {odd})"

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
        cells = [
            cell for cell in self.sample[len(self.sample) // 2] if self.width == 1 or not re.search("[A-Za-z]{2}", cell)
        ]
        for mark in ";\t" if self.width > 1 else ";\t, ":
            if any(mark in cell for cell in cells):
                self._from = f"read_csv({settings}, header = false, delim = {_literal(mark)})"
                self.sample = self._first_rows()
                break
        sniffed = self._db.sql(f"SELECT Delimiter, SkipRows FROM sniff{self._from.removeprefix('read')}")
        separator, skipped_lines = sniffed.fetchall()[0]
        titles, header = find_start(self.sample, self._blanks, header)
        self.names = [name.removeprefix("# ") for name in self.sample[titles]] if header else None
        self.title_lines, self._skipped = skipped_lines + titles, titles + header
        self.sample = self.sample[self._skipped :]
        if not any(map(any, self.sample)):
            raise DataError("the table has no rows of data")
        if self._skipped == 1:  # OFFSET would halve the speed
            self._from = f"read_csv({settings}, header = true, delim = {_literal(separator)}, skip = {skipped_lines})"
            self._skipped = 0


def _check_size(path: Path) -> None:
    """Refuse a huge text table from its first lines, before DuckDB spends minutes on it."""
    with path.open("rb") as file:
        longest = max((file.readline(_MAX_LINE_BYTES) for _ in range(20)), key=len)
    cells = longest.count(b";") or longest.count(b"\t") or longest.count(b",")
    with refusing():
        checks.table_size("the table", int(0.9 * path.stat().st_size / len(longest)), cells + 1, _SPARE_COLUMNS)


def _literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"
