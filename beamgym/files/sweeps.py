"""Reads one file, or array, of sweeps."""

import math
import re
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamgym import checks
from beamgym.describing import typed
from beamgym.files.arrays import Stored, list_arrays, pick_array, spelled
from beamgym.files.cells import Sample
from beamgym.files.columns import families, folded, names_no_beam, naming, unnamed_beams
from beamgym.files.log_hints import FEW_BEAMS, refuse_log, refuse_ranks
from beamgym.files.logs import read_log
from beamgym.files.options import FileOptions
from beamgym.files.positions import are_apart, as_coordinates
from beamgym.files.sources import DataError, brief, is_table, listing, reading, refusing
from beamgym.files.tabular import Table, open_table

_BEAM_LABEL = re.compile(r"(beam|ssb|sector)\D{0,9}\d+")
_BEAM_HEADING = re.compile(r"(beam|ssb|sector)s?(_?(id|idx|index|no|number))?")


class Sweeps(NamedTuple):
    values: NDArray  # (rows, beams) float32, in the file's own unit; ours to overwrite
    shape: tuple[int, ...]  # of the beam axes
    beams: list[str] | None = None  # their names, where they have any
    groups: NDArray | None = None  # (rows,)
    chosen: str = ""  # the array and columns that were read, and those that were not
    log_keys: list[Any] | None = None  # a log's names of its sweeps
    name: str = ""
    positions_m: NDArray | None = None  # (rows, 2 or 3)

    def rows(self, keep: Any) -> Sweeps:
        groups, positions_m = (None if each is None else each[keep] for each in (self.groups, self.positions_m))
        return self._replace(values=self.values[keep], groups=groups, positions_m=positions_m)

    def describe(self) -> str:
        rows, beams = self.values.shape
        return f"{self.name}: {rows:,} rows × {beams:,} beams{self.chosen}"


def read_sweeps(source: Any, options: FileOptions, one_of_many: bool = False) -> Sweeps:
    """A source that is `one_of_many` may hold a single sweep, as a row or as a column."""
    with reading(source) as name:
        sweeps = (_from_table if is_table(source) else _from_array)(source, options, one_of_many)
        if sweeps.shape == (1,) and one_of_many and not options.long and options.beam_axes is None:
            if sweeps.groups is not None and len(set(sweeps.groups)) > 1:
                raise DataError("it holds one sweep, within which group changes: choose another")
            sweeps = sweeps.rows([0])._replace(values=sweeps.values.T, shape=(len(sweeps.values),), beams=None)
        rows, beams = sweeps.values.shape
        if not rows or (beams < 2 and not (options.long and one_of_many)):
            raise DataError(f"sweeps need rows of at least 2 beams, and this has the shape {rows, beams}")
        _check_beams(beams, options)
    return sweeps._replace(name=name)


def _from_table(source: Any, options: FileOptions, one_of_many: bool) -> Sweeps:
    transposed = options.beam_axes is not None and options.beam_axes_of((2, 2)) == (0,)
    table = open_table(source, options.dialect, options.array, transposed)
    sweeps = _from_log(table, options) if options.long else _from_columns(table, options, one_of_many)
    sheet = f" in the sheet {brief(table.sheet)}" if table.sheet else ""
    titles = f"; passed over {table.title_lines} lines above the table" if table.title_lines else ""
    return sweeps._replace(chosen=sheet + sweeps.chosen + titles)


def _from_log(table: Table, options: FileOptions) -> Sweeps:
    sample = table.sample
    group = options.group_column(sample.names, sample.width)
    place = options.position_columns(sample.names, sample.width)
    log = read_log(table, options.long or (), group, options.missing_numbers)
    sweep, beam, level = (listing([sample.label(column) for column in role], 2) for role in log.columns)
    chosen = f" ({listing(log.beams, 2)}), from a log of {level} by {beam}" + (f" and {sweep}" if sweep else "")
    chosen += _ignored(sample, [group, *place, *(column for role in log.columns for column in role)])
    if not {*place}.isdisjoint(log.columns[1] + log.columns[2]):
        raise DataError("positions names a column that long has as BEAM or LEVEL")
    positions_m = table.numbers(place, np.float64)[log.first_rows] if place else None
    return Sweeps(log.values, log.shape, log.beams, log.groups, chosen, log.sweeps, positions_m=positions_m)


def _from_columns(table: Table, options: FileOptions, one_of_many: bool) -> Sweeps:
    sample, names, given = table.sample, table.sample.names, options.columns is not None
    group = options.group_column(names, sample.width)
    place = options.position_columns(names, sample.width)
    columns = options.beam_columns(names, sample.width, [group, *place])
    if not given:
        if options.beam_axes is None and _rows_are_beams(sample):
            raise DataError("its first column names beams: set beam_axes=0 if each row is a beam")
        columns = _likely_beams(sample, columns, one_of_many)
    _check_beams(len(columns), options)
    refuse_log(sample, columns, given, one_of_many)
    if len(columns) == 1 and sample.holds_lists(columns[0]):
        values, beams = _from_lists(*table.lists(columns[0])), None
    else:
        values = table.numbers(columns)
        if not given and not names and not sample.rows[0][columns[-1]] and np.isnan(values[:, -1]).all():
            values, columns = values[:, :-1], columns[:-1]  # a delimiter at the end of each line
        if not given and (not names or names[columns[0]].isdigit()):
            kept = unnamed_beams(values, columns, options.missing_numbers)
            values, columns = values[:, kept], columns[kept]
        beams = [names[column] for column in columns] if names else None
    groups = None if group is None else table.text(group)
    positions_m = table.numbers(place, np.float64) if place else None
    chosen = _chosen(sample, columns, [group, *place])
    return Sweeps(values, values.shape[1:], beams, groups, chosen, positions_m=positions_m)


def _rows_are_beams(sample: Sample) -> bool:
    labels = [row[0].lower() for row in sample.rows]
    is_named = _BEAM_HEADING.fullmatch(folded(sample.label(0))) or all(map(_BEAM_LABEL.fullmatch, labels))
    return bool(is_named) and len(set(labels)) == len(labels) > 1 and sample.width > 4


def _likely_beams(sample: Sample, free: list[int], one_of_many: bool) -> list[int]:
    """The one set of columns that can be the beams."""
    names = sample.names
    numeric = [column for column in free if sample.holds_numbers(column)]
    possible = [column for column in free if not (names and names_no_beam(names[column]))]
    sets = [[column] for column in sorted({*possible} - {*numeric}) if sample.holds_lists(column)]
    numbered = families(names, possible) if names else []
    if names:
        sets += [family for family in numbered if 2 * len({*family} & {*numeric}) >= len(family)]
        if not sets and len(numeric) == 1 and one_of_many:
            sets = [numeric]
    elif len(numeric) > bool(sets) and numeric == [column for column in free if numeric[0] <= column <= numeric[-1]]:
        sets.append(numeric)
    if len(sets) == 1:
        if names and len({folded(names[column]) for column in sets[0]}) < len(sets[0]):
            raise DataError("two beam columns have the same name: rename one, or give columns their indexes")
        return sets[0]
    refuse_log(sample, None, False, one_of_many)
    if sets:
        choices = " or ".join(f"columns={typed(naming(each, names))}" for each in sets[:4])
        raise DataError(f"several sets of columns could be the beams: set {choices}")
    if len(numbered) == 1 and len(numbered[0]) > 3:
        return numbered[0]  # reading them names the cell that is not a number
    in_dbm = [column for column in numeric if np.mean(sample.numbers([column]) < -30) > 0.5]
    example = f", such as columns={typed(naming(in_dbm, names))}" if len(in_dbm) > 2 else ""
    raise DataError(
        f"this is not a table of sweeps: no numbered beams or block of numbers is among "
        f"{listing(names or sample.rows[0])}. "
        f"Name the beams with the option columns{example}, or, if each row is one measurement, set long to its "
        "columns [SWEEP, BEAM, LEVEL]"
    )


def _from_lists(levels: NDArray, lengths: NDArray) -> NDArray:
    beams = int(lengths.max())
    if (uneven := (lengths != beams) & (lengths > 0)).any():
        row = uneven.argmax()
        raise DataError(
            f"row {row + 1:,} lists {lengths[row]:,} levels, and another {beams:,}: give each row every beam"
        )
    with refusing():
        checks.table_size("the table", len(lengths), beams)
    values = np.full((len(lengths), beams), np.nan, np.float32)
    values[lengths > 0] = levels.reshape(-1, beams)
    return values


def _from_array(source: Any, options: FileOptions, one_of_many: bool) -> Sweeps:
    arrays = list_arrays(source)
    of_places = spelled(options.positions, arrays) if isinstance(options.positions, str) else None
    if of_places not in arrays:
        if of_places and len(arrays) > 1 and ":" not in of_places and not are_apart(options.positions):
            raise DataError(f"it has no array {of_places!r} for positions: it holds {listing(list(arrays))}")
        return _from_stored(arrays, options, one_of_many)
    positions_m = as_coordinates(arrays.pop(of_places).load())
    sweeps = _from_stored(arrays, replace(options, positions=None), one_of_many)
    if len(positions_m) != len(sweeps.values):
        raise DataError(f"{of_places} has {len(positions_m):,} positions for {len(sweeps.values):,} sweeps")
    return sweeps._replace(positions_m=positions_m)


def _from_stored(arrays: dict[str, Stored], options: FileOptions, one_of_many: bool) -> Sweeps:
    name = pick_array({each: arrays[each] for each in arrays if each != options.group}, options.array, one_of_many)
    stored, chosen = arrays[name], f" in the array {brief(name)}" if name else ""
    stored.check_size()
    axes = options.beam_axes_of(stored.shape)
    shape = tuple(stored.shape[axis] for axis in axes)
    _check_beams(width := math.prod(shape), options)
    raw = stored.load()
    if raw.dtype.kind == "c":
        raise DataError("it is complex, so these are channels and not sweeps: use the cell with channels=")
    if np.ma.is_masked(raw):
        raw = np.ma.filled(raw.astype(float), np.nan)
    row_shape = [length for axis, length in enumerate(raw.shape) if axis not in axes and length != 1] or [1]
    raw = np.moveaxis(raw, axes, range(-len(axes), 0)).reshape(-1, width)
    if options.long:
        log = _from_log(open_table(raw, options.dialect), options)
        return log._replace(chosen=chosen + log.chosen)

    given = options.columns is not None
    group = None if isinstance(options.group, str) else options.group_column(None, width)
    place = options.position_columns(None, width)
    columns = options.beam_columns(None, width, [group, *place])
    is_matrix = len(axes) == len(row_shape) == 1
    first_rows = raw[: 500 if is_matrix and width <= 2 * FEW_BEAMS else 0].tolist()
    sample = Sample(None, [[f"{value:.15g}" for value in row] for row in first_rows] or [[""] * width])
    refuse_log(sample, columns, given, one_of_many)
    refuse_ranks(raw, [each for each in arrays if each != name and arrays[each].shape == stored.shape])
    if is_matrix and not given and len(raw) > 1:
        columns = columns[unnamed_beams(raw[:5000, columns], columns, options.missing_numbers)]
    whole = columns == list(range(width))
    with np.errstate(over="ignore"):
        values = np.array(raw if whole else raw[:, columns], np.float32, order="C")
    groups = _array_groups(arrays, options.group, row_shape) if group is None else raw[:, group]
    chosen += "" if whole else _chosen(sample, columns, [group, *place])
    positions_m = np.array(raw[:, place], float) if place else None
    return Sweeps(values, shape if whole else (len(columns),), None, groups, chosen, positions_m=positions_m)


def _array_groups(arrays: dict[str, Stored], name: Any, row_shape: list[int]) -> NDArray | None:
    rows = math.prod(row_shape)
    if name is None:  # of tracks × times, whole tracks are held out
        return np.arange(rows) // (rows // row_shape[0]) if len(row_shape) > 1 and row_shape[0] >= 40 else None
    if name not in arrays:
        raise DataError(f"it has no array {name!r} for group: it holds {listing(list(arrays))}")
    groups = arrays[name].load().reshape(-1)
    if len(groups) not in (1, rows, row_shape[0]):
        raise DataError(f"the group array has {len(groups)} entries for {rows} rows")
    return np.repeat(groups, rows // len(groups))


def _check_beams(beams: int, options: FileOptions) -> None:
    if beams > checks.MAX_BEAMS:
        advice = ": set beam_axes=0 if each row is a beam" if options.beam_axes is None else ""
        raise DataError(f"it has {beams:,} beams, and the limit is {checks.MAX_BEAMS:,}{advice}")


def _chosen(sample: Sample, columns: list[int], taken: list[Any]) -> str:
    return f" ({listing([sample.label(column) for column in columns], 2)})" + _ignored(sample, columns + taken)


def _ignored(sample: Sample, used: list[Any]) -> str:
    others = [sample.label(column) for column in sorted({*range(sample.width)} - {*used})]
    return f"; ignored {listing(others)}" if others else ""
