"""The user's own sweeps."""

from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from beamgym import checks
from beamgym.compiled import chunks
from beamgym.files.arrays import has_array
from beamgym.files.cells import is_number
from beamgym.files.columns import unnamed_beams
from beamgym.files.joining import side_by_side, stacked
from beamgym.files.levels import to_levels_db
from beamgym.files.options import FileOptions
from beamgym.files.sources import brief, is_table, printable, reading, refuse_copies, refuse_idle_options, sources_of
from beamgym.files.sweeps import Sweeps, read_sweeps
from beamgym.options import option
from beamgym.radio.layout import BeamLayout
from beamgym.scenarios.export import read_export
from beamgym.scenarios.table import SPLIT_SHARES, SPLITS, SweepTable, contiguous_blocks, split_blocks
from beamgym.storage import HEADER

_NOTED_FILES = 12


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

    def table(self, split_seed: int) -> SweepTable:
        if self.data is None:
            raise ValueError("this environment needs your sweeps: set data to a file or an array")
        sources = sources_of("data", self.data)
        if len(sources) == 1 and _is_export(sources[0]):
            return self._export(sources[0], split_seed)
        test_sources = [] if self.test_data is None else sources_of("test_data", self.test_data)
        self._check_options(sources, test_sources)

        notes: list[str] = []
        sweeps = self._heard("data", sources, notes)
        blocks = _blocks(sweeps)
        splits = split_blocks(blocks, split_seed, SPLIT_SHARES[:2] if test_sources else SPLIT_SHARES)
        if test_sources:
            test = self._heard("test_data", test_sources, notes)
            sweeps = stacked([sweeps, test])
            blocks = np.r_[blocks, blocks.max() + 1 + _blocks(test)]
            splits = np.r_[splits, np.full(len(test.values), SPLITS.index("test"), np.int8)]
        values_db, floor_db = sweeps.values, self.floor_db
        if floor_db is None:
            floor_db = float(np.fmin.reduce(values_db, None, where=(splits == 0)[:, None], initial=np.inf))
        for part in chunks(len(values_db), 2**18 // values_db.shape[1]):
            np.copyto(values_db[part], floor_db, where=np.isnan(values_db[part]))
        sizes = ", ".join(f"{split} {rows:,}" for split, rows in zip(SPLITS, np.bincount(splits), strict=True))
        notes.append(f"floor {floor_db:g} dB; rows for {sizes}")
        layout = BeamLayout(sweeps.shape if len(sweeps.shape) > 1 else (1, *sweeps.shape))
        return SweepTable(values_db, floor_db, layout, splits, blocks, notes=tuple(notes))

    def _export(self, path: Path, split_seed: int) -> SweepTable:
        others = (getattr(self, each.name) for each in fields(self) if each.name not in ("data", "floor_db"))
        if split_seed or any(value is not None for value in others):
            raise ValueError(f"{printable(path)} is an exported table, with splits and units of its own: set only data")
        table = read_export(path)
        return table if self.floor_db is None else replace(table, floor_db=self.floor_db)

    def _check_options(self, sources: list[Any], test_sources: list[Any]) -> None:
        everything = sources + test_sources
        refuse_idle_options(everything, **vars(self))
        if self.long and self.columns is not None:
            raise ValueError("long names all the columns of a log that are read: leave columns out")
        if self.join == "aps" and len(sources) == 1:
            raise ValueError("join=aps needs a file for each AP, and data is one: leave join out")
        words = [mark for mark in self.missing_marks if isinstance(mark, str) and not is_number(mark.strip())]
        if words and not any(map(is_table, everything)):
            raise ValueError(f"an array holds no text such as {words[0]!r}: set missing to a number, or leave it out")
        if test_sources and (both := _files(sources) & _files(test_sources)):
            raise ValueError(f"{printable(min(both))} is in both data and test_data: leave it out of one")

    def _heard(self, option: str, sources: list[Any], notes: list[str]) -> Sweeps:
        """The option's sweeps in dB, with NaN for not heard, and without the rows in which nothing was."""
        parts = [read_sweeps(source, self, len(sources) > 1) for source in sources]
        if len(parts) <= _NOTED_FILES:
            notes += [part.describe() for part in parts]
        else:
            notes += [parts[0].describe(), f"… and {len(parts) - 2:,} more files, up to", parts[-1].describe()]
        sweeps = self._joined(option, parts, notes)
        values = np.ascontiguousarray(sweeps.values)
        place = partial(_place, parts, sweeps)
        levels = to_levels_db(option, values, self.unit, self.missing_marks, self.floor_db is not None, place)
        keep = levels.heard > 0
        notes.append(
            f"{option}: {keep.sum():,} sweeps of {values.shape[1]:,} beams, from {levels.lowest:.1f} to "
            f"{levels.highest:.1f} dB; {keep.sum() * values.shape[1] - levels.heard.sum():,} cells not heard; "
            f"{(~keep).sum():,} empty rows dropped"
        )
        if keep.all():
            return sweeps._replace(values=values)
        return sweeps._replace(values=values[keep], groups=None if sweeps.groups is None else sweeps.groups[keep])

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


def _is_export(source: Any) -> bool:
    if not isinstance(source, Path) or source.suffix not in (".npz", ".mat"):
        return False
    with reading(source):
        return has_array(source, HEADER)


def _may_repeat(values: NDArray) -> bool:
    """One sweep in steps of 0.5 dB or more can equal another by chance."""
    return len(values) == 1 and not (values[np.isfinite(values)] % 0.5).any()


def _blocks(sweeps: Sweeps) -> NDArray:
    if sweeps.groups is None:
        return contiguous_blocks(len(sweeps.values))
    return np.unique(sweeps.groups, return_inverse=True)[1]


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
