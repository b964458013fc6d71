"""A table's columns, as Arrow holds them, and how they become numbers."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from beamgym.compiled import threaded
from beamgym.files.cells import BRACKETS, Kind, cell_kind, is_number, list_mark, parse_complex
from beamgym.files.columns import chosen_columns
from beamgym.files.options import FileOptions
from beamgym.files.sources import DataError, brief, check_cells, listing

_TEXTS = (pa.string(), pa.large_string(), pa.string_view())
_PLAIN_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)$"


class Table(NamedTuple):
    """Columns are counted from 0. `names` is None where there is no header, and `note` tells the user what was read."""

    cells: pa.Table
    names: list[str] | None
    options: FileOptions
    note: str = ""
    decimal: str = "."  # as stated, or as seen

    @property
    def width(self) -> int:
        return self.cells.num_columns

    def find(self, wanted: object, option: str) -> list[int]:
        """The columns that this value of the option names."""
        return [] if wanted is None else chosen_columns(wanted, self.names, self.width, option)

    def label(self, column: int) -> str:
        return self.names[column] if self.names else f"column {column}"

    def labels(self, columns: Sequence[int], most: int = 2) -> str:
        return listing([self.label(column) for column in columns], most)

    def column(self, column: int) -> pa.ChunkedArray:
        """Text is trimmed, and blanks are null."""
        return self._trimmed(self.cells[column])

    def text(self, column: int) -> NDArray:
        return self.column(column).cast(pa.string()).fill_null("").to_numpy().astype(str)

    def kind(self, column: int) -> Kind:
        """What most of its first cells are. A column of blanks holds numbers: its beam may never be heard."""
        cells = self.cells[column]
        if _is_numeric(cells.type):
            return "number"
        first = self._trimmed(cells[:1000]).drop_null()[:20].to_pylist()
        kinds = Counter(cell_kind(str(cell)) for cell in first)
        if 4 * kinds["list"] > len(first):  # a list may have one entry, or none
            return "list"
        return "complex" if kinds["complex"] else "word" if 2 * kinds["word"] > len(first) else "number"

    def numbers(self, columns: Sequence[int], dtype: type = np.float32) -> NDArray:
        """These columns as (rows, columns), with NaN for blanks. Any other text is refused."""
        check_cells(len(self.cells), len(columns))
        parsed = [self._parsed(self.cells[column], column) for column in columns]
        batches = pa.table(parsed, names=list(map(str, columns))).to_batches(2**17 // len(columns) + 64)
        starts = np.cumsum([0, *map(len, batches)])
        values: NDArray = np.empty((len(self.cells), len(columns)), dtype)

        def fill(index: int) -> None:
            with np.errstate(over="ignore"):
                values[starts[index] : starts[index + 1]] = batches[index].to_tensor(null_to_nan=True, row_major=False)

        threaded(fill, range(len(batches)))
        return values

    def complex_numbers(self, columns: Sequence[int]) -> NDArray:
        return parse_complex(np.column_stack([self.text(column) for column in columns]))

    def lists(self, column: int) -> tuple[NDArray, NDArray]:
        """The numbers in a column of lists, however deeply nested, end to end; and the row of each."""
        cells = self.cells[column]
        if not pa.types.is_nested(cells.type):
            cells = self._trimmed(pc.replace_substring_regex(cells.cast(pa.string()), BRACKETS, " "))
            mark = list_mark("".join(cells[:1000].drop_null().to_pylist()))
            cells = pc.split_pattern(cells, mark) if mark else pc.utf8_split_whitespace(cells)
        rows = np.arange(len(cells))
        while pa.types.is_nested(cells.type):
            rows = rows.repeat(pc.list_value_length(cells).fill_null(0).to_numpy())
            cells = pc.list_flatten(cells)
        return self._parsed(cells, column, rows).cast(pa.float64(), safe=False).to_numpy(), rows

    def _trimmed(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        if cells.type not in _TEXTS and not pa.types.is_dictionary(cells.type):
            return cells
        text = pc.utf8_trim_whitespace(cells.cast(pa.string()))
        return pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(list(self.options.blanks))), None, text)

    def _parsed(self, cells: pa.ChunkedArray, column: int, rows: NDArray | None = None) -> pa.ChunkedArray:
        if _is_numeric(cells.type):
            return cells
        text = self._trimmed(cells.cast(pa.string()))
        plain = pc.replace_substring(text, "−", "-")
        if self.options.decimal:
            plain = pc.replace_substring_regex(plain, r"\.(\d{3})\b" if self.decimal == "," else r",(\d{3})\b", r"\1")
        plain = pc.replace_substring(plain, self.decimal, ".")
        try:
            return plain.cast(pa.float64())
        except pa.ArrowInvalid:
            index = pc.index(pc.match_substring_regex(plain, _PLAIN_NUMBER), False).as_py()
        cell = text[index].as_py()
        place = f"row {(index if rows is None else rows[index]) + 1:,} of the data, {brief(self.label(column))}"
        if "," in cell and is_number(cell):
            raise DataError(f"the comma in {cell} ({place}) could mark decimals or thousands: set decimal to . or ,")
        raise DataError(
            f"the cell {brief(cell)!r} is not a number ({place}): correct it, or set missing if it means not heard"
        )


def _is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_floating(kind) or pa.types.is_integer(kind)
