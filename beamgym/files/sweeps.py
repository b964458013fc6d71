"""Reads one file, or array, of sweeps."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamgym import checks
from beamgym.files.arrays import list_arrays, pick_array
from beamgym.files.columns import chosen_columns, listing, named_beams, unnamed_beams
from beamgym.files.sources import DataError, is_table, reading, refusing
from beamgym.files.tabular import Table


class Sweeps(NamedTuple):
    name: str
    values: NDArray  # (rows, beams) float32, in the file's own unit; ours to overwrite
    shape: tuple[int, ...]  # of the beam axes
    columns: list[str] | None
    groups: NDArray | None  # (rows,)
    ignored: list[str]


@dataclass(frozen=True, eq=False)
class SweepReader:
    array: str | None = None
    columns: Any = None
    beam_axes: Any = None
    group: str | int | None = None
    header: bool | None = None
    decimal: str | None = None
    missing: float | str | None = None

    def read(self, source: Any) -> Sweeps:
        checks.one_of("header", self.header, (None, True, False))
        checks.one_of("decimal", self.decimal, (None, ".", ","))
        with reading(source) as name:
            sweeps = self._table(name, source) if is_table(source) else self._array(name, source)
            if sweeps.values.shape[1] < 2 or not len(sweeps.values):
                raise DataError(f"sweeps need rows of at least 2 beams, and this has the shape {sweeps.values.shape}")
        return sweeps

    def _table(self, name: str, source: Any) -> Sweeps:
        table = Table(source, self.header, self.decimal, self.missing if isinstance(self.missing, str) else None)
        names = table.names
        group = [] if self.group is None else chosen_columns(self.group, names, table.width, "group")
        columns = [column for column in range(table.width) if column not in group]
        if self.columns is not None:
            columns = [column for column in chosen_columns(self.columns, names, table.width) if column not in group]
        elif names is not None:
            columns = named_beams(names, columns)
        else:
            numeric = [column for column in columns if table.holds_numbers(column)]
            if not numeric or len(numeric) != len(
                [column for column in columns if numeric[0] <= column <= numeric[-1]]
            ):
                raise DataError("this is not a table of sweeps: it has no header, and no one block of numeric columns")
            # A separator at the end of each line makes a last column of nothing.
            columns = (
                numeric[:-1]
                if numeric[-1] == table.width - 1 and not "".join(table.text(numeric[-1:])[:, 0])
                else numeric
            )
        with refusing():
            checks.table_size("the table", 1, len(columns))
        values = table.numbers(columns).astype(np.float32, copy=False)
        if self.columns is None and (names is None or names[columns[0]].isdigit()):
            kept = unnamed_beams(values)
            values, columns = values[:, kept], columns[kept]
        labels = names or [f"column {column}" for column in range(table.width)]
        ignored = [labels[column] for column in sorted({*range(table.width)} - {*columns, *group})]
        ignored += [f"{table.title_lines} lines above the table"] * bool(table.title_lines)
        groups = table.text(group[:1])[:, 0] if group else None
        return Sweeps(name, values, (len(columns),), names and [names[column] for column in columns], groups, ignored)

    def _array(self, name: str, source: Any) -> Sweeps:
        arrays = list_arrays(source)
        stored = pick_array({each: s for each, s in arrays.items() if each != self.group}, self.array)
        axes = self._beam_axes(stored.shape)
        raw = stored.load(axes)
        if raw.dtype.kind == "c":
            raise DataError("it is complex, so these are channels and not sweeps: use the cell with channels=")
        shape = tuple(raw.shape[axis] for axis in axes)
        raw = np.moveaxis(raw, axes, range(-len(axes), 0))
        row_shape, raw = raw.shape[: -len(axes)], raw.reshape(-1, math.prod(shape))
        columns, groups = list(range(raw.shape[1])), None
        if self.group in arrays:
            groups = arrays[str(self.group)].load().reshape(-1)
            if len(groups) not in (len(raw), row_shape[0]):
                raise DataError(f"the group array has {len(groups)} entries for {len(raw)} rows")
            groups = np.repeat(groups, len(raw) // len(groups))
        elif self.group is not None:
            groups = raw[:, columns.pop(chosen_columns(self.group, None, raw.shape[1], "group")[0])]
        elif len(row_shape) > 1 and row_shape[0] >= 40:  # such as tracks × times: hold out whole tracks
            groups = np.repeat(np.arange(row_shape[0]), len(raw) // row_shape[0])
        if self.columns is not None:
            free = set(columns)
            columns = [column for column in chosen_columns(self.columns, None, raw.shape[1]) if column in free]
        elif stored.shape == raw.shape:
            columns = columns[unnamed_beams(raw[:5000, columns])]
        whole = len(columns) == raw.shape[1] and columns == sorted(columns)
        ignored = [f"column {column}" for column in sorted({*range(raw.shape[1])} - {*columns})]
        values = np.array(raw if whole else raw[:, columns], np.float32, order="C")
        if np.ma.is_masked(source):
            values[np.ma.getmaskarray(source)[:, columns]] = np.nan
        return Sweeps(name, values, shape if whole else (len(columns),), None, groups, ignored)

    def _beam_axes(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        if self.beam_axes is None:
            if len(shape) > 2:
                raise DataError(
                    f"the array has the shape {shape}: "
                    "say which axes are beams, as beam_axes=-1 or, for APs × beams, beam_axes=[1,2]"
                )
            return (-1,)
        with refusing():
            axes = tuple(
                checks.integer("beam_axes", axis, -len(shape), len(shape) - 1) % len(shape)
                for axis in np.ravel(self.beam_axes).tolist()
            )
        if not 0 < len(set(axes)) == len(axes) < len(shape):
            raise DataError(f"beam_axes must be distinct, and leave an axis of {shape} for the rows")
        return axes


def describe(sweeps: Sweeps) -> str:
    rows, beams = sweeps.values.shape
    text = f"{sweeps.name}: {rows:,} rows × {beams:,} beams" + (
        f" ({listing(sweeps.columns, 2)})" if sweeps.columns else ""
    )
    return text + (f"; ignored {listing(sweeps.ignored)}" if sweeps.ignored else "")
