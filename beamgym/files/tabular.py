"""Tables in text files, workbooks, Parquet files and DataFrames. Arrow reads them, and is left nothing to guess."""

import io
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv, parquet

from beamgym import checks
from beamgym.compiled import THREADS
from beamgym.files import text
from beamgym.files.cells import NotANumberError, Sample, has_decimal_commas, is_number, list_mark, to_numbers
from beamgym.files.sources import DataError, brief, kind_of
from beamgym.files.text import Dialect

_SAMPLE_ROWS, _SAMPLE_CHARACTERS, _BLOCK_CHARACTERS, _BLOCK_CELLS = 2000, 2**17, 2**21, 2**20
_SUMMARIES = frozenset(
    case(word) + end
    for word in ("total", "grand total", "sum", "mean", "average")
    for case in (str.lower, str.title, str.capitalize, str.upper)
    for end in ("", ":")
)


def open_table(source: Any, dialect: Dialect, sheet: str | None = None, transposed: bool = False) -> Table:
    """`transposed` makes the source's rows the table's columns."""
    table: Table
    plain = dialect._replace(header=False) if transposed else dialect
    if kind_of(source) == "text":
        size = 0 if source.suffix.lower() == ".gz" else source.stat().st_size
        table = _TextTable(partial(text.open_text, source, dialect.encoding), size, plain)
    elif kind_of(source) == "workbook":
        sheet, rows = text.read_sheet(source, sheet)
        table = _from_rows(rows, plain)
        table.sheet = sheet
    else:
        table = _TypedTable(source, dialect._replace(decimal=None))
    if not transposed:
        return table
    table.check_size(table.sample.width)
    columns = np.array([trimmed(each).to_numpy() for each in table.cells(range(table.sample.width))])
    filled = np.flatnonzero((columns != "").any(axis=0))
    columns = columns[:, filled[0] : filled[-1] + 1]
    turned = _from_rows(np.c_[table.sample.names, columns] if table.sample.names else columns, dialect)
    turned.sheet, turned.title_lines = table.sheet, table.title_lines
    return turned


class Table(ABC):
    """Rows that are read a block at a time, and a `sample` of the first, from which the columns are chosen."""

    sample: Sample
    sheet, title_lines = "", 0
    _dialect: Dialect
    _least_rows: int

    def check_size(self, columns: int) -> None:
        if self._least_rows * columns > checks.MAX_CELLS:
            raise DataError(
                f"it has {self._least_rows:,} × {columns:,} cells or more, and the limit is 2³¹: use fewer rows"
            )

    def numbers(self, columns: Sequence[int], dtype: type = np.float32) -> NDArray:
        """These columns as (rows, columns), with NaN for blanks. Any other text is refused."""
        self.check_size(len(columns))
        glance = [row[column] for row in self.sample.rows[:200] for column in columns]
        convert = self._converter(glance, dtype)

        def block_numbers(block: Any) -> NDArray:
            cells = self._end_to_end(block, columns)
            try:
                return convert(cells).reshape(len(columns), -1).T
            except NotANumberError as error:
                index, cell = error.args
                raise self._refusal(columns[index * len(columns) // len(cells)], cell) from None

        values: NDArray = np.empty((0, len(columns)), dtype)
        for part in self._map(block_numbers):
            self._least_rows = max(self._least_rows, len(values) + len(part))  # a gzip file's size says little
            self.check_size(len(columns))
            values.resize((len(values) + len(part), len(columns)), refcheck=False)  # in place, so never held twice
            values[len(values) - len(part) :] = part
        return values

    def cells(self, columns: Sequence[int]) -> list[pa.ChunkedArray]:
        """These columns as they are."""
        blocks = list(self._map(lambda block: self._columns(block, columns)))
        return [pa.chunked_array(parts) for parts in zip(*blocks, strict=True)]

    def text(self, column: int) -> NDArray:
        return trimmed(self.cells([column])[0]).to_numpy().astype(str)

    def lists(self, column: int) -> tuple[NDArray, NDArray]:
        """The numbers in a column of lists, end to end, and how many each row has."""
        glance = self.sample.filled(column)
        mark = list_mark("".join(glance))
        convert = self._converter([entry.strip() for cell in glance for entry in cell.split(mark)], np.float32)

        def block_lists(block: Any) -> tuple[NDArray, NDArray]:
            (cells,) = self._columns(block, [column])
            if not pa.types.is_nested(cells.type):
                cells = pc.utf8_trim(cells, "[](){} \t\n")
                cells = pc.if_else(pc.is_in(pc.utf8_lower(cells), pa.array([*self.sample.blanks, "nan"])), None, cells)
                cells = pc.split_pattern(cells, mark) if mark else pc.utf8_split_whitespace(cells)
            try:
                return convert(pc.list_flatten(cells)), pc.list_value_length(cells).fill_null(0).to_numpy()
            except NotANumberError as error:
                raise self._refusal(column, error.args[1]) from None

        values, lengths = zip(*self._map(block_lists), strict=True)
        return np.concatenate(values), np.concatenate(lengths)

    @abstractmethod
    def _map(self, work: Callable[[Any], Any]) -> Iterable[Any]:
        """`work` on each block, in order."""

    @abstractmethod
    def _columns(self, block: Any, columns: Sequence[int]) -> list[pa.Array]: ...

    def _end_to_end(self, block: Any, columns: Sequence[int]) -> Any:
        """The block's cells in these columns, one column after another."""
        first, *parts = self._columns(block, [0, *columns])
        is_text = first.type in (pa.string(), pa.large_string())
        if is_text and pc.any(pc.is_in(pc.ascii_trim_whitespace(first), pa.array(list(_SUMMARIES)))).as_py():
            raise DataError("it has a row of totals or means, which is not a measurement: remove it")
        numeric = all(pa.types.is_floating(part.type) or pa.types.is_integer(part.type) for part in parts)
        return pa.chunked_array([part.cast(pa.float64() if numeric else pa.string(), safe=False) for part in parts])

    def _converter(self, glance: list[str], dtype: type) -> Callable[[Any], NDArray]:
        decimal = self._dialect.decimal
        commas = not decimal and has_decimal_commas(glance)
        return partial(
            to_numbers, kind=pa.from_numpy_dtype(dtype), blanks=self.sample.blanks, decimal=decimal, commas=commas
        )

    def _line_of(self, column: int, cell: str) -> str:
        return ""

    def _refusal(self, column: int, cell: str) -> DataError:
        advice = ""
        if "," in cell and is_number(cell) and isinstance(self, _TextTable):
            advice = ", or set decimal=, if the comma marks decimals"
        elif self._dialect.of_sweeps and brief(cell) == cell and re.fullmatch(r"#.*|\D*", cell):
            advice = f", or set missing={cell} if it means not heard"
        place = self._line_of(column, cell) + brief(self.sample.label(column))
        return DataError(f"the cell {brief(cell)!r} is not a number ({place}): correct it{advice}")


def trimmed(cells: Any) -> Any:
    return pc.utf8_trim_whitespace(cells.cast(pa.string())).fill_null("")


class _TextTable(Table):
    """A block is some whole lines, or the rows of a file that the sample already holds."""

    def __init__(self, opened: Callable[[], AbstractContextManager[IO[str]]], size: int, dialect: Dialect) -> None:
        self._opened, self._dialect = opened, dialect
        with opened() as file:
            head = text.next_lines(file, _SAMPLE_CHARACTERS)
            while (more := text.next_lines(file, _SAMPLE_CHARACTERS)) and head.count("\n") < 12:
                head += more
        if head[:100].count("\0") > 9:
            order = "be" if head[0] == "\0" else "le"
            raise DataError(f"it is not plain text: set encoding=utf-16-{order} if it is UTF-16")
        self._least_rows = int(0.8 * size * head.count("\n") / (len(head.encode(dialect.encoding or "utf-8")) + 1))
        head = re.sub(r"(?m)^[#%] +", "", head) if head[:1] in "#%" else head  # NumPy writes a header as a comment
        self._delimiter = dialect.delimiter or text.find_delimiter(head, dialect.decimal)
        numbered = list(islice(text.split_rows(head, self._delimiter), _SAMPLE_ROWS))
        filled = [(line, row) for line, row in numbered if any(row)]
        rows = [row for _, row in filled]
        self.title_lines, header = text.find_start(rows, dialect) if rows else (0, False)
        start = self.title_lines + header
        if not rows[start:]:
            raise DataError("the table has no rows of data")
        # Without a header, rows of blanks at the top are sweeps in which nothing was heard.
        self._skipped_lines = filled[start - 1][0] if start else 0
        self._width = Counter(map(len, rows[start:])).most_common(1)[0][0]
        body = [row for line, row in numbered if line > self._skipped_lines and (any(row) or len(row) == self._width)]
        if any(len(row) != self._width for row in body):
            raise self._uneven()
        self._small = body if not more and len(numbered) < _SAMPLE_ROWS else None
        names = (rows[start - 1] + [""] * self._width)[: self._width] if header else None
        self.sample = Sample(names, rows[start:], dialect.blanks)

    def _blocks(self) -> Iterator[str]:
        with self._opened() as file:
            for _ in range(self._skipped_lines):
                file.readline()
            yield from iter(partial(text.next_lines, file, _BLOCK_CHARACTERS), "")

    def _map(self, work: Callable[[Any], Any]) -> Iterable[Any]:
        if self._small:  # 10,000 files of one sweep take five times as long through Arrow's parser
            yield work(self._small)
            return
        with ThreadPoolExecutor(THREADS) as pool:
            yield from pool.map(work, self._blocks(), buffersize=THREADS + 1)

    def _columns(self, block: Any, columns: Sequence[int]) -> list[pa.Array]:
        if self._small:
            return [pa.array([row[column] for row in block], pa.string()) for column in columns]
        content = (text.single_spaced(block) if self._delimiter == text.SPACES else block).encode() + b"\n"
        names = [str(column) for column in range(self._width)]
        wanted = {names[column]: pa.string() for column in columns}
        try:
            table = csv.read_csv(
                pa.BufferReader(content),
                csv.ReadOptions(column_names=names, use_threads=False, block_size=len(content)),
                csv.ParseOptions(
                    delimiter=self._delimiter, newlines_in_values=b'"' in content, invalid_row_handler=self._skip_empty
                ),
                csv.ConvertOptions(
                    check_utf8=False,
                    column_types=wanted,
                    include_columns=list(wanted),
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
        except pa.ArrowInvalid:
            raise self._uneven() from None
        return [table[names[column]].combine_chunks() for column in columns]

    def _end_to_end(self, block: Any, columns: Sequence[int]) -> Any:
        if self._small and _SUMMARIES.isdisjoint(row[0] for row in block):
            return pa.array([row[column] for column in columns for row in block], pa.string())
        return super()._end_to_end(block, columns)

    def _skip_empty(self, row: csv.InvalidRow) -> str:
        return "error" if row.text.replace(self._delimiter, "").strip() else "skip"

    def _numbered_rows(self) -> Iterator[tuple[int, list[str]]]:
        before = self._skipped_lines
        for block in self._blocks():
            yield from ((before + line, row) for line, row in text.split_rows(block, self._delimiter))
            before += block.count("\n")

    def _line_of(self, column: int, cell: str) -> str:
        return next(
            (f"line {line:,}, " for line, row in self._numbered_rows() if cell in "".join(row[column : column + 1])), ""
        )

    def _uneven(self) -> DataError:
        line, row = next((line, row) for line, row in self._numbered_rows() if any(row) and len(row) != self._width)
        return DataError(
            f"line {line:,} ({brief(self._delimiter.join(row))}) has {len(row):,} cells, and the others have "
            f"{self._width:,}: complete or remove it, if it was cut short or is a note"
        )


def _from_rows(rows: Iterable[Iterable[Any]], dialect: Dialect) -> _TextTable:
    return _TextTable(partial(io.StringIO, text.as_text(rows, dialect.decimal)), 0, dialect._replace(delimiter="\t"))


class _TypedTable(Table):
    """A Parquet file, a DataFrame or a matrix. A block is an Arrow batch."""

    def __init__(self, source: Any, dialect: Dialect) -> None:
        self._dialect = dialect
        self._source = source if isinstance(source, Path) else _to_arrow(source)
        first = next(self._batches(_SAMPLE_ROWS), None)
        if not first:
            raise DataError("the table has no rows")
        first = first[: max(2**17 // first.num_columns, 12)]
        rows = zip(*(column.to_pylist() for column in first.columns), strict=True)
        cells = [["" if cell is None else str(cell).strip() for cell in row] for row in rows]
        names = None if isinstance(source, np.ndarray) else [name.strip() for name in first.schema.names]
        self.sample = Sample(names, [row for row in cells if any(row)] or cells, dialect.blanks)

    def _batches(self, rows: int) -> Iterator[pa.RecordBatch]:
        if isinstance(self._source, Path):
            with self._source.open("rb") as file:
                opened = parquet.ParquetFile(file, pre_buffer=False)
                self._least_rows = opened.metadata.num_rows
                yield from opened.iter_batches(rows)
        else:
            self._least_rows = len(self._source)
            yield from self._source.to_batches(rows)

    def _map(self, work: Callable[[Any], Any]) -> Iterable[Any]:
        return map(work, self._batches(max(_BLOCK_CELLS // self.sample.width, 1000)))

    def _columns(self, block: Any, columns: Sequence[int]) -> list[pa.Array]:
        return [block.column(column) for column in columns]


def _to_arrow(source: Any) -> pa.Table:
    def converted(column: Any) -> pa.Array:
        try:
            return pa.array(column, from_pandas=True)
        except pa.ArrowException:  # complex numbers, or numbers among words
            return pa.array(column.astype(str), from_pandas=True)

    if isinstance(source, np.ndarray):
        return pa.table({str(index): column for index, column in enumerate(source.T)})
    if hasattr(source, "iloc"):  # pandas, which allows columns that Arrow does not
        return pa.table([converted(column) for _, column in source.items()], names=list(map(str, source.columns)))
    return pa.table(source)
