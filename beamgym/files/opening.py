"""Opens a text file, a workbook, a Parquet file, a DataFrame or a matrix as a table."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from beamgym.files.options import FileOptions
from beamgym.files.sources import DataError, Source, check_cells, kind_of
from beamgym.files.table import Table
from beamgym.files.text import from_rows, read_sheet, read_text

_SUMMARY = r"(?i)^\s*((grand )?total|sum|mean|average):?\s*$"


def open_table(source: Source, options: FileOptions, transposed: bool = False) -> Table:
    """`transposed` makes the source's rows the table's columns."""
    if transposed:
        table = open_table(source, replace(options, header=True))
        filled = np.flatnonzero(np.any([table.text(column) != "" for column in range(table.width)], axis=0))
        columns = [column.to_pylist() for column in table.cells[filled[0] : filled[-1] + 1].columns]
        rows = [[name, *column] for name, column in zip(table.names, columns, strict=True)] if table.names else columns
        return from_rows(rows, options)._replace(note=table.note)
    if isinstance(source, Path) and kind_of(source) == "text file":
        table = read_text(source, options)
    elif isinstance(source, Path) and kind_of(source) == "workbook":
        table = read_sheet(source, options)
    else:
        cells = _to_arrow(source)
        names = None if isinstance(source, np.ndarray) else [name.strip() for name in cells.column_names]
        table = Table(cells, names, replace(options, decimal=None))
    if not len(table.cells):
        raise DataError("the table has no rows of data")
    labels = table.cells[0]
    if labels.type in (pa.string(), pa.large_string()) and pc.any(pc.match_substring_regex(labels, _SUMMARY)).as_py():
        raise DataError("it has a row of totals or means, which is not a measurement: remove it")
    return table


def _to_arrow(source: Source) -> pa.Table:
    if isinstance(source, Path):
        with source.open("rb") as file:
            opened = parquet.ParquetFile(file)
            check_cells(opened.metadata.num_rows, opened.metadata.num_columns)
            return opened.read()
    if isinstance(source, np.ndarray | pd.DataFrame):
        frame = pd.DataFrame(source)
        return pa.table([_arrow_column(column) for _, column in frame.items()], names=list(map(str, frame.columns)))
    return pa.table(source)


def _arrow_column(column: pd.Series) -> pa.Array:
    try:
        return pa.array(column, from_pandas=True)
    except pa.ArrowException:  # complex numbers, or numbers among words
        return pa.array(column.astype(str), from_pandas=True)
