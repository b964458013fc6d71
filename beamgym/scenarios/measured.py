"""The user's own sweeps."""

import json
import re
from dataclasses import dataclass, fields, replace
from functools import partial
from math import prod
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamgym import checks
from beamgym.describing import printable
from beamgym.files.cells import is_number
from beamgym.files.columns import unnamed_beams
from beamgym.files.joining import side_by_side, stacked
from beamgym.files.levels import to_levels_db
from beamgym.files.options import FileOptions
from beamgym.files.positions import are_apart, read_positions
from beamgym.files.sources import brief, is_table, refuse_copies, refuse_idle_options, sources_of
from beamgym.files.sweeps import Sweeps, read_sweeps
from beamgym.options import option
from beamgym.radio.layout import BeamLayout
from beamgym.scenarios.cell import ImbalancedCell
from beamgym.tables.export import is_export, read_export
from beamgym.tables.splits import SPLIT_SHARES, SPLITS, contiguous_blocks, split_blocks
from beamgym.tables.table import SweepTable, fill_unheard

_NOTED_FILES = 12
_OF_DATA_ALONE = dict.fromkeys(("array", "columns", "group", "positions"))


def _probing_options(option: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f'{option} must be a dict of file options, such as {{"array":"wide"}}, not {value!r}')
    allowed = [each.name for each in fields(FileOptions) if each.name not in ("group", "positions")]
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

    data: Any = option(
        None, "An array, a DataFrame, a file, a pattern or a list: text, .xlsx, Parquet, .npy, .npz, .mat or HDF5."
    )
    test_data: Any = option(None, "The same, for the test split; by default a fifth of `data`.")
    probing_data: Any = option(None, "The levels of beams that can be probed but never serve, row for row with `data`.")
    test_probing_data: Any = option(None, "The same, row for row with `test_data`.")
    probing_options: dict[str, Any] | None = option(
        None, 'File options for those two alone, such as {"array":"wide"}.', _probing_options
    )
    unit: str | None = option(
        None, '"db" or "linear" power. It must be given if no value is negative.', checks.one_of, ("db", "linear")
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
        if len(sources["data"]) == 1 and is_export(sources["data"][0]):
            return self._export(sources["data"][0], split_seed)
        self._check_sources(sources)
        self._check_options(sources)

        notes: list[str] = []
        read = {name: self._read(name, sources[name], notes) for name in ("data", "test_data") if name in sources}
        sweeps = stacked([each.sweeps for each in read.values()])
        layout = BeamLayout(sweeps.shape if len(sweeps.shape) > 1 else (1, *sweeps.shape))
        if "probing_data" in sources:
            probing = stacked([self._probing(name, sources, each, notes) for name, each in read.items()])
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

    def _check_sources(self, sources: dict[str, list[Any]]) -> None:
        if "probing_data" not in sources and (self.probing_options or "test_probing_data" in sources):
            raise ValueError("test_probing_data and probing_options need probing_data: set it, or leave them out")
        if "probing_data" in sources and ("test_data" in sources) != ("test_probing_data" in sources):
            raise ValueError("with probing_data, test_data and test_probing_data go together: set both or neither")
        for name in ("data", "probing_data"):
            if both := _files(sources.get(name, [])) & _files(sources.get(f"test_{name}", [])):
                raise ValueError(f"{printable(min(both))} is in both {name} and test_{name}: leave it out of one")
        if self.join == "aps" and len(sources["data"]) == 1:
            raise ValueError("join=aps needs a file for each AP, and data is one: leave join out")

    def _check_options(self, sources: dict[str, list[Any]]) -> None:
        serving = sources["data"] + sources.get("test_data", [])
        probing = sources.get("probing_data", []) + sources.get("test_probing_data", [])
        places = sources_of("positions", self.positions) if are_apart(self.positions) else []
        refuse_idle_options(serving, array=self.array)
        refuse_idle_options(serving + probing, header=self.header)
        refuse_idle_options(serving + probing + places, **vars(self))
        refuse_idle_options(probing, **self.probing_options or {})
        words = [mark for mark in self.missing_marks if isinstance(mark, str) and not is_number(mark.strip())]
        if words and not any(map(is_table, serving + probing)):
            raise ValueError(f"an array holds no text such as {words[0]!r}: set missing to a number, or leave it out")

    def _probing(self, of: str, sources: dict[str, list[Any]], serving: _Read, notes: list[str]) -> Sweeps:
        """The levels of the probe-only beams that go with the option `of`."""
        name = of.replace("data", "probing_data")
        try:
            probing = replace(self, **_OF_DATA_ALONE | (self.probing_options or {}))._read(name, sources[name], notes)
        except ValueError as error:
            raise ValueError(_as_probing_advice(str(error))) from error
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
        positions_m = read_positions(self.positions, self.dialect)
        if len(positions_m) != rows:
            of = "data" if self.test_data is None else "data and then test_data"
            raise ValueError(f"positions must match {of} row for row, but has {len(positions_m):,} rows for {rows:,}")
        return positions_m

    def _read(self, option: str, sources: list[Any], notes: list[str]) -> _Read:
        if self.long and self.columns is not None:
            raise ValueError("long names all the columns of a log that are read: leave columns out")
        parts = [read_sweeps(source, self, len(sources) > 1) for source in sources]
        if len(parts) <= _NOTED_FILES:
            notes += [part.describe() for part in parts]
        else:
            notes += [parts[0].describe(), f"… and {len(parts) - 2:,} more files, up to", parts[-1].describe()]
        sweeps = self._joined(option, parts, notes)
        values = np.ascontiguousarray(sweeps.values)
        place = partial(_place, parts, sweeps)
        levels = to_levels_db(option, values, self.unit, self.missing_marks, self.floor_db is not None, place)
        heard = levels.heard > 0
        kept = np.ones_like(heard) if "probing" in option else heard
        notes.append(
            f"{option}: {kept.sum():,} sweeps of {values.shape[1]:,} beams, from {levels.lowest:.1f} to "
            f"{levels.highest:.1f} dB; {kept.sum() * values.shape[1] - levels.heard.sum():,} cells not heard"
            + f"; {(~heard).sum():,} empty rows dropped"
            * (kept is heard)
        )
        return _Read(sweeps._replace(values=values), heard, parts)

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
        if rows == {1} and self.columns is None and sweeps.beams is None and len(sweeps.shape) == 1:
            # One row cannot show that a column is a counter or a position, but all of them together can.
            columns = list(range(sweeps.shape[0]))
            kept = unnamed_beams(sweeps.values, columns, self.missing_numbers)
            if columns[kept] != columns:
                notes.append(f"the beams are the numbers {kept.start} to {kept.stop - 1} (from 0) of each file")
                return sweeps._replace(values=sweeps.values[:, kept], shape=(kept.stop - kept.start,))
        return sweeps


def _as_probing_advice(message: str) -> str:
    """The readers advise `array=wide`, which for the probing data is `probing_options={"array":"wide"}`."""

    def moved(found: re.Match) -> str:
        is_json = re.fullmatch(r"-?\d+|true|false|\[.*\]", found[2])
        return f'probing_options={{"{found[1]}":{found[2] if is_json else json.dumps(found[2])}}}'

    message = re.sub(r"the option (array|columns)", r"\1 in probing_options", message)
    return re.sub(r"\b(array|columns|long|beam_axes|header)=(\S+?)(?=,?( |$))", moved, message)


def _may_repeat(values: NDArray) -> bool:
    """One sweep in steps of 0.5 dB or more can equal another by chance."""
    return len(values) == 1 and not (values[np.isfinite(values)] % 0.5).any()


def _files(sources: list[Any]) -> set[Path]:
    return {source.resolve() for source in sources if isinstance(source, Path)}


def _place(parts: list[Sweeps], joined: Sweeps, row: int, beam: int) -> str:
    """Where a cell of the joined table came from."""
    if len(joined.shape) > len(parts[0].shape):
        index, beam = divmod(beam, joined.values.shape[1] // len(parts))
    else:
        starts = np.cumsum([0, *(len(part.values) for part in parts)])
        index = int(starts.searchsorted(row, "right")) - 1
        row -= starts[index]
    label = brief(joined.beams[beam]) if joined.beams else f"{beam} (from 0)"
    return f"row {row + 1:,} of the sweeps in {parts[index].name}, at the beam {label}"
