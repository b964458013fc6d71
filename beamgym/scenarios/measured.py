"""The user's own sweeps."""

from dataclasses import dataclass, fields, replace
from functools import partial
from math import prod
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamgym import checks
from beamgym.describing import printable
from beamgym.files import levels
from beamgym.files.beams import GLANCE_ROWS, without_counters
from beamgym.files.cells import is_number
from beamgym.files.layouts import read_sweeps
from beamgym.files.options import FileOptions
from beamgym.files.positions import are_apart, read_positions
from beamgym.files.sources import DataError, Given, Source, is_table, refuse_copies, refuse_idle_options, sources_of
from beamgym.files.sweeps import Sweeps, side_by_side, stacked
from beamgym.options import option
from beamgym.radio.layout import BeamLayout
from beamgym.scenarios.cell import ImbalancedCell
from beamgym.tables.export import is_export, read_export
from beamgym.tables.splits import SPLIT_SHARES, SPLITS, contiguous_blocks, split_blocks
from beamgym.tables.table import SweepTable, fill_unheard

_NOTED_FILES = 12
_UNDER_DB = 0.01
_OF_DATA_ALONE = dict.fromkeys(("array", "columns", "group", "positions"))


def _probing_options(option: str, value: object) -> dict[str, object]:
    if not isinstance(value, dict):
        raise ValueError(f'{option} must be a dict of file options, such as {{"array":"wide"}}, not {value!r}')
    allowed = [each.name for each in fields(FileOptions) if each.name not in ("group", "positions", "unit")]
    checks.known(f"key of {option}", value, [*allowed, "join"])
    return value


class _Read(NamedTuple):
    """What one option names."""

    sweeps: Sweeps  # in dB, with NaN for not heard
    heard: NDArray  # (rows,) whether anything is
    files: list[Sweeps]

    def blocks(self) -> NDArray:
        """Those of the rows in which something is heard."""
        if self.sweeps.groups is None:
            return contiguous_blocks(self.heard.sum())
        return np.unique(self.sweeps.groups[self.heard], return_inverse=True)[1]


@dataclass(frozen=True, eq=False)
class Measured(FileOptions):
    """A user is a row of your own sweeps: the level of every beam at one time and place.

    The values are taken as the truth, so by default reports have no error. Cells that are blank, NaN, −inf or
    `missing` sit at the floor. Rows are held out in 40 contiguous blocks, or by `group`. A file is read if it is
    unambiguous; otherwise the error names the option that settles it. The table's `notes` say what was read.

    Example:
        >>> import numpy as np
        >>> sweeps_db = np.random.default_rng(0).normal(-80, 6, (200, 16))
        >>> Measured(data=sweeps_db).table(split_seed=0).notes[0]
        'the given data: 200 rows × 16 beams'
    """

    data: Given | None = option(
        None, "An array, a DataFrame, a file, a pattern or a list: text, .xlsx, Parquet, .npy, .npz, .mat or HDF5."
    )
    test_data: Given | None = option(None, "The same, for the test split; by default a fifth of `data`.")
    probing_data: Given | None = option(
        None, "The levels of beams that can be probed but never serve, row for row with `data`."
    )
    test_probing_data: Given | None = option(None, "The same, row for row with `test_data`.")
    probing_options: dict[str, Any] | None = option(
        None, 'File options for those two alone, such as {"array":"wide"}.', _probing_options
    )
    unlisted: str | None = option(
        None,
        'Where sweeps list only their strongest beams, the others lie at the "floor" or just under the "weakest".',
        checks.one_of,
        ("floor", "weakest"),
    )
    join: str | None = option(
        None, 'Several files are more "rows", or one for each of the "aps".', checks.one_of, ("rows", "aps")
    )
    floor_db: float | None = option(
        None, "The weakest level, at which unheard beams sit; by default the weakest heard in training.", checks.number
    )

    defaults: ClassVar = {"noise_db": 0.0, "step_db": 0.0}
    headings: ClassVar = ImbalancedCell.headings  # an export of the cell keeps its regions
    metrics = staticmethod(ImbalancedCell.metrics)

    def table(self, split_seed: int) -> SweepTable:
        if self.data is None:
            raise ValueError("this environment needs your sweeps: set data to a file or an array")
        given = {name: getattr(self, name) for name in ("data", "test_data", "probing_data", "test_probing_data")}
        sources = {name: sources_of(name, value) for name, value in given.items() if value is not None}
        first, *more = sources["data"]
        if isinstance(first, Path) and not more and is_export(first):
            return self._export(first, split_seed)
        self._check_sources(sources)
        self._check_options(sources)

        notes: list[str] = []
        read = {name: self._read(name, sources[name], notes) for name in ("data", "test_data") if name in sources}
        sweeps = self._stacked([each.sweeps for each in read.values()])
        layout = BeamLayout(sweeps.shape if len(sweeps.shape) > 1 else (1, *sweeps.shape), ids=sweeps.ids)
        if "probing_data" in sources:
            probing = self._stacked([self._probing(name, sources, each, notes) for name, each in read.items()])
            checks.table_size(
                "with probing_data, the table", len(sweeps.values), prod(sweeps.shape) + probing.values.shape[1]
            )
            sweeps = sweeps._replace(values=np.hstack([sweeps.values, probing.values]))
        if are_apart(self.positions):
            sweeps = sweeps._replace(positions_m=self._positions_apart(len(sweeps.values)))
        heard = np.concatenate([each.heard for each in read.values()])
        if sweeps.positions_m is not None and (lost := heard & ~np.isfinite(sweeps.positions_m).all(axis=1)).any():
            raise ValueError(
                f"{lost.sum():,} sweeps have no position, the first in row {lost.argmax() + 1:,}: fill them in"
            )
        if not heard.all():
            sweeps = sweeps.rows(heard)

        blocks = read["data"].blocks()
        splits = split_blocks(blocks, split_seed, SPLIT_SHARES[:2] if "test_data" in read else SPLIT_SHARES)
        if "test_data" in read:
            blocks = np.r_[blocks, blocks.max() + 1 + read["test_data"].blocks()]
            splits = np.r_[splits, np.full(len(blocks) - len(splits), SPLITS.index("test"), np.int8)]
        floor_db = fill_unheard(sweeps.values, splits, self.floor_db)
        sizes = ", ".join(f"{split} {rows:,}" for split, rows in zip(SPLITS, np.bincount(splits), strict=True))
        notes.append(f"floor {floor_db:g} dB; rows for {sizes}")
        return SweepTable(
            sweeps.values, floor_db, layout, splits, blocks, positions_m=sweeps.positions_m, notes=tuple(notes)
        )

    def _export(self, path: Path, split_seed: int) -> SweepTable:
        others = (getattr(self, each.name) for each in fields(self) if each.name not in ("data", "floor_db"))
        if split_seed or any(value is not None for value in others):
            raise ValueError(f"{printable(path)} is an exported table, with splits and units of its own: set only data")
        table = read_export(path)
        return table if self.floor_db is None else replace(table, floor_db=self.floor_db)

    def _check_sources(self, sources: dict[str, list[Source]]) -> None:
        if "probing_data" not in sources and (self.probing_options or "test_probing_data" in sources):
            raise ValueError("test_probing_data and probing_options need probing_data: set it, or leave them out")
        if "probing_data" in sources and ("test_data" in sources) != ("test_probing_data" in sources):
            raise ValueError("with probing_data, test_data and test_probing_data go together: set both or neither")
        for name in ("data", "probing_data"):
            if both := _files(sources.get(name, [])) & _files(sources.get(f"test_{name}", [])):
                raise ValueError(f"{printable(min(both))} is in both {name} and test_{name}: leave it out of one")
        if self.join == "aps" and len(sources["data"]) == 1:
            raise ValueError("join=aps needs a file for each AP, and data is one: leave join out")

    def _check_options(self, sources: dict[str, list[Source]]) -> None:
        serving = sources["data"] + sources.get("test_data", [])
        probing = sources.get("probing_data", []) + sources.get("test_probing_data", [])
        places = sources_of("positions", self.positions) if are_apart(self.positions) else []
        refuse_idle_options(serving, array=self.array)
        refuse_idle_options(serving + probing, header=self.header)
        refuse_idle_options(serving + probing + places, **vars(self))
        refuse_idle_options(probing, **self.probing_options or {})
        words = [mark for mark in self.marks if not is_number(mark)]
        if words and not any(map(is_table, serving + probing)):
            raise ValueError(f"an array holds no text such as {words[0]!r}: set missing to a number, or leave it out")

    def _probing(self, of: str, sources: dict[str, list[Source]], serving: _Read, notes: list[str]) -> Sweeps:
        """The levels of the probe-only beams that go with the option `of`."""
        name = of.replace("data", "probing_data")
        try:
            probing = replace(self, **_OF_DATA_ALONE | (self.probing_options or {}))._read(name, sources[name], notes)
        except ValueError as error:
            raise ValueError(f"{error} (for {name}, file options go in probing_options)") from error
        pairs = [(probing.sweeps._replace(name=name), serving.sweeps._replace(name=of))]
        if len(probing.files) == len(serving.files):
            pairs = [*zip(probing.files, serving.files, strict=True), *pairs]
        for ours, theirs in pairs:
            if len(ours.values) != len(theirs.values):
                raise ValueError(
                    f"{name} must match {of} row for row, but {ours.name} has {len(ours.values):,} sweeps "
                    f"and {theirs.name} has {len(theirs.values):,}"
                )
            if ours.log_keys and theirs.log_keys and ours.log_keys != theirs.log_keys:
                raise ValueError(f"{name} must match {of} row for row, but the logs name different sweeps")
        if np.array_equal(probing.sweeps.values, serving.sweeps.values, equal_nan=True):
            raise ValueError(f"{name} holds the same levels as {of}: give other files, or set probing_options")
        return probing.sweeps

    def _positions_apart(self, rows: int) -> NDArray:
        positions_m = read_positions(self.positions, self)
        if len(positions_m) != rows:
            of = "data" if self.test_data is None else "data and then test_data"
            raise ValueError(f"positions must match {of} row for row, but has {len(positions_m):,} rows for {rows:,}")
        return positions_m

    def _read(self, option: str, sources: list[Source], notes: list[str]) -> _Read:
        if self.long and self.columns is not None:
            raise ValueError("long names all the columns of a log that are read: leave columns out")
        in_files = replace(self, positions=None) if are_apart(self.positions) else self
        parts = [read_sweeps(source, in_files, len(sources) > 1) for source in sources]
        if len(parts) <= _NOTED_FILES:
            notes += [part.note for part in parts]
        else:
            notes += [parts[0].note, f"… and {len(parts) - 2:,} more files, up to", parts[-1].note]
        sweeps = self._joined(option, parts, notes)
        sweeps = sweeps._replace(values=np.ascontiguousarray(sweeps.values))
        try:
            found = self._check_and_convert(option, sweeps, parts)
        except DataError as error:
            raise ValueError(f"{parts[0].name if len(parts) == 1 else option}: {error}") from error
        heard = found.heard > 0
        rows = len(heard) if "probing" in option else heard.sum()
        beams = sweeps.values.shape[1]
        unheard = f"unlisted, and put at the {self.unlisted}" if self.unlisted else "not heard"
        notes.append(
            f"{option}: {rows:,} sweeps of {beams:,} beams, from {found.lowest:.1f} to "
            f"{found.highest:.1f} dB; {rows * beams - found.heard.sum():,} cells {unheard}; "
            f"{len(heard) - rows:,} empty rows dropped"
        )
        return _Read(sweeps, heard, parts)

    def _check_and_convert(self, option: str, sweeps: Sweeps, parts: list[Sweeps]) -> levels.Levels:
        """Overwrite the values with dB."""
        first_rows = sweeps.values[:GLANCE_ROWS]
        first_rows = np.where(np.isin(first_rows, self.marked_levels), np.nan, first_rows)
        found = levels.to_levels_db(sweeps.values, self, self.floor_db is not None, partial(_place, parts, sweeps))
        is_chosen = self.columns is not None or self.long is not None
        if "probing" not in option:
            # A test may well be made in one place, with one best beam.
            levels.refuse_non_sweeps(sweeps, found.heard, may_dominate=is_chosen or option == "test_data")
        if sweeps.form == "unnamed" and not is_chosen:
            levels.refuse_other_columns(sweeps, first_rows)
        if self.unlisted is None:
            levels.refuse_censored(_lists(sweeps), sweeps.form == "ranked log")
        return found

    def _stacked(self, parts: list[Sweeps]) -> Sweeps:
        """Only together do data and test data name all the beams that a log leaves unlisted."""
        sweeps = stacked(parts)
        if self.unlisted == "weakest":
            lists_db = _lists(sweeps)
            np.copyto(lists_db, np.fmin.reduce(lists_db, axis=1, keepdims=True) - _UNDER_DB, where=np.isnan(lists_db))
        return sweeps

    def _joined(self, option: str, parts: list[Sweeps], notes: list[str]) -> Sweeps:
        if self.join == "aps":
            return side_by_side(parts)
        if len(parts) == 1:
            return parts[0]
        refuse_copies((part.name, part.values) for part in parts if not _may_repeat(part.values))
        rows = {len(part.values) for part in parts}
        if self.join is None and rows == {1}:
            raise ValueError(f"each file of {option} has one row or column: set join=rows if each is one sweep")
        if self.join is None and len(rows) == 1:
            raise ValueError(
                f"the files of {option} have equally many rows: set join=aps if each is one AP, or join=rows"
            )
        sweeps = stacked(parts)
        if rows == {1} and self.columns is None and sweeps.ids is None and len(sweeps.shape) == 1:
            # One row cannot show that a column is a counter, but all of them together can.
            sweeps = sweeps._replace(note="").beams(without_counters(sweeps.values, self.marked_levels))
            notes[-1] += sweeps.note
        return sweeps


def _lists(sweeps: Sweeps) -> NDArray:
    """The values, with a row for each sweep of each AP's file, since each lists its own strongest beams."""
    return sweeps.values.reshape(len(sweeps.values) * sweeps.ap_files, -1)


def _may_repeat(values: NDArray) -> bool:
    """One sweep in steps of 0.5 dB or more can equal another by chance."""
    return len(values) == 1 and not (values[np.isfinite(values)] % 0.5).any()


def _files(sources: list[Source]) -> set[Path]:
    return {source.resolve() for source in sources if isinstance(source, Path)}


def _place(parts: list[Sweeps], joined: Sweeps, row: int, beam: int) -> str:
    """Where a cell of the joined table came from."""
    if joined.ap_files > 1:
        index = beam * len(parts) // joined.values.shape[1]
    else:
        starts = np.cumsum([0, *(len(part.values) for part in parts)])
        index = int(starts.searchsorted(row, "right")) - 1
        row -= starts[index]
    of_file = f" of {parts[index].name}" if len(parts) > 1 else ""
    return f"sweep {row + 1:,}{of_file}, at beam {joined.label(beam)}"
