"""Chooses and orients the numbers of one file or array of sweeps, as the options say."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from beamgym.files.arrays import list_arrays, pick_array, spelled
from beamgym.files.beams import ask_if_rows_are_beams, only_beams, without_counters
from beamgym.files.cells import is_number
from beamgym.files.columns import folded
from beamgym.files.logs import read_log
from beamgym.files.opening import open_table
from beamgym.files.options import FileOptions
from beamgym.files.positions import as_coordinates, position_columns
from beamgym.files.sources import DataError, Source, brief, check_cells, check_size, is_table, reading
from beamgym.files.sweeps import Sweeps
from beamgym.files.table import Table


def read_sweeps(source: Source, options: FileOptions, one_of_many: bool = False) -> Sweeps:
    """A source that is `one_of_many` may hold a single sweep, as a row or as a column."""
    with reading(source) as name:
        if is_table(source):
            transposed = _beam_axes(options, (2, 2)) == (0,)
            sweeps = _from_table(open_table(source, options, transposed), options)
        else:
            sweeps = _from_arrays(source, options, one_of_many)
        if sweeps.shape == (1,) and one_of_many and not options.long and options.beam_axes is None:
            sweeps = sweeps.rows([0])._replace(values=sweeps.values.T, shape=(len(sweeps.values),), ids=None)
        rows, beams = sweeps.values.shape
        if not rows or (beams < 2 and not (options.long and one_of_many)):
            raise DataError(f"sweeps need 2 beams or more, and it has {rows:,} × {beams}: set long if it is a log")
    return sweeps._replace(name=name, note=f"{name}: {rows:,} rows × {beams:,} beams{sweeps.note}")


def _from_table(table: Table, options: FileOptions) -> Sweeps:
    group = table.find(options.group, "group")
    if len(group) > 1:
        raise DataError(f"group must be one column, and {brief(options.group)} is {len(group)}")
    place = position_columns(options.positions, table)
    groups = table.text(group[0]) if group else None
    positions_m = table.numbers(place, np.float64) if place else None
    if options.long:
        roles = [table.find(each, "long") for each in options.long]
        sweeps, sweep_of_row = read_log(table, roles)
        used = [column for role in roles for column in role]
        if group or place:
            named = sweep_of_row >= 0
            first_rows = np.unique(sweep_of_row, return_index=True)[1][-len(sweeps.values) :]
            if groups is not None and (groups != groups[first_rows][sweep_of_row])[named].any():
                raise DataError("group changes within a sweep: add its column to SWEEP in long, or choose another")
            groups = None if groups is None else groups[first_rows]
            positions_m = None if positions_m is None else positions_m[first_rows]
    else:
        sweeps, used = _from_columns(table, options, group + place)
    ignored = sorted({*range(table.width)} - {*used, *group, *place})
    note = sweeps.note + table.note + (f"; ignored {table.labels(ignored, 12)}" if ignored else "")
    return sweeps._replace(groups=groups, positions_m=positions_m, note=note)


def _from_columns(table: Table, options: FileOptions, taken: list[int]) -> tuple[Sweeps, list[int]]:
    wanted = ":" if options.columns is None else options.columns
    columns = [column for column in table.find(wanted, "columns") if column not in taken]
    if not columns:
        raise DataError("no column is left for the beams")
    if options.columns is None:
        if options.beam_axes is None:
            ask_if_rows_are_beams(table)
        columns = only_beams(table, columns)
    check_size(len(table.cells), len(columns))
    kind = table.kind(columns[0])
    if kind == "list" and len(columns) == 1:
        values = _from_lists(*table.lists(columns[0]), len(table.cells))
        return Sweeps(values, values.shape[1:], note=f" ({table.labels(columns)})"), columns
    values = _real(table.complex_numbers(columns), options) if kind == "complex" else table.numbers(columns)
    is_named = bool(table.names) and not is_number(table.label(columns[0]))
    ids = tuple(map(table.label, columns)) if table.names else None
    if ids and len({*map(folded, ids)}) < len(ids):
        if options.columns is None:
            raise DataError("two beam columns have the same name: rename one, or give columns their indexes")
        ids = None
    kept = without_counters(values, options.marked_levels) if options.columns is None and not is_named else slice(None)
    sweeps = Sweeps(values, values.shape[1:], ids, "named" if is_named else "unnamed").beams(kept)
    return sweeps._replace(note=f" ({table.labels(columns[kept])})"), columns[kept]


def _from_lists(levels: NDArray, rows: NDArray, count: int) -> NDArray:
    lengths = np.bincount(rows, minlength=count)
    beams = int(lengths.max())
    if (uneven := (lengths != beams) & (lengths > 0)).any():
        row = uneven.argmax()
        raise DataError(f"row {row + 1:,} lists {lengths[row]:,} levels, and another {beams:,}: each needs every beam")
    check_size(count, beams)
    values = np.full((count, beams), np.nan, np.float32)
    values[lengths > 0] = levels.reshape(-1, beams)
    return values


def _from_arrays(source: Source, options: FileOptions, one_of_many: bool) -> Sweeps:
    arrays = list_arrays(source)
    places = arrays.pop(spelled(options.positions, arrays), None) if isinstance(options.positions, str) else None
    groups = arrays.pop(spelled(options.group, arrays), None) if isinstance(options.group, str) else None
    options = replace(options, positions=None if places else options.positions, group=None if groups else options.group)
    name = pick_array(arrays, options.array, one_of_many)
    check_cells(*arrays[name].shape)
    axes = _beam_axes(options, arrays[name].shape)
    shape = tuple(arrays[name].shape[axis] for axis in axes)
    row_shape = [length for axis, length in enumerate(arrays[name].shape) if axis not in axes and length != 1] or [1]
    rows = math.prod(row_shape)
    check_size(rows, math.prod(shape))
    matrix = np.moveaxis(arrays[name].load(), axes, range(-len(axes), 0)).reshape(rows, math.prod(shape))
    if isinstance(matrix, np.ma.MaskedArray):
        matrix = np.where(matrix.mask, np.nan, matrix.data)
    if options.long or options.columns is not None or options.group is not None or options.positions is not None:
        sweeps = _from_table(open_table(matrix, options), options)
    else:
        sweeps = Sweeps(_real(matrix, options), shape)
        if len(shape) == 1:
            sweeps = sweeps.beams(without_counters(matrix.real, options.marked_levels))
    if sweeps.values.shape == matrix.shape:
        sweeps = sweeps._replace(shape=shape)
    if places:
        sweeps = sweeps._replace(positions_m=as_coordinates(places.load(), len(sweeps.values)))
    if groups or (sweeps.groups is None and len(row_shape) > 1 and row_shape[0] >= 40):  # tracks × times
        labels = groups.load().ravel() if groups else np.arange(row_shape[0])
        if len(labels) not in (1, len(sweeps.values), row_shape[0]):
            raise DataError(f"the group array has {len(labels):,} entries for {len(sweeps.values):,} sweeps")
        sweeps = sweeps._replace(groups=labels.repeat(len(sweeps.values) // len(labels)))
    return sweeps._replace(note=(f" in the array {brief(name)}" if name else "") + sweeps.note)


def _beam_axes(options: FileOptions, shape: tuple[int, ...]) -> tuple[int, ...]:
    if options.beam_axes is None:
        long_axes = [axis for axis, length in enumerate(shape) if length > 1] or [0]
        if len(long_axes) > 2:
            raise DataError(f"it has the shape {shape}: set beam_axes to the axes of the beams, counted from 0")
        return (long_axes[-1],)
    given = np.ravel(options.beam_axes)
    axes = tuple(int(axis) % len(shape) for axis in given if axis in range(-len(shape), len(shape)))
    if not 0 < len(set(axes)) == len(given) < max(len(shape), 2):
        raise DataError(f"beam_axes must be different axes from 0 to {len(shape) - 1}, and leave one for the rows")
    return axes


def _real(values: NDArray, options: FileOptions) -> NDArray:
    """A float32 copy. Complex numbers are gains, unless they have no imaginary part."""
    if values.dtype.kind == "c" and np.nan_to_num(values.imag).any():
        if options.unit != "amplitude":
            raise DataError("it is complex: set unit=amplitude if its columns are beams; antennas are channels")
        values = abs(values)
    with np.errstate(over="ignore"):
        return np.array(values.real, np.float32, order="C")
