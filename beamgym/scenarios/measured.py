"""The user's own sweeps."""

from contextlib import suppress
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamgym import checks
from beamgym.compiled import chunks, kernel
from beamgym.files.sources import sources_of
from beamgym.files.sweeps import SweepReader, Sweeps, describe
from beamgym.options import option
from beamgym.radio.layout import BeamLayout
from beamgym.scenarios.export import is_export, read_export
from beamgym.scenarios.table import SPLIT_SHARES, SPLITS, SweepTable, contiguous_blocks, split_blocks

_SENTINEL_GAP_DB = 30.0


@dataclass(frozen=True, eq=False)
class Measured(SweepReader):
    """A row of your own table of sweeps. Its values are taken as the truth.

    data: an array, a DataFrame, a file, a pattern or a list of files: CSV, TSV, Parquet, .npy, .npz, .mat or HDF5.
    test_data: the same, for the test split; by default a fifth of `data`.
    unit: "db" or "linear" power. It must be given if no value is negative.
    missing: the number or text that means not heard, beside NaN, blanks and −inf.
    join: several files are more "rows", or one for each of the "aps".
    array: which array of a file to read.
    beam_axes: which axes of that array are beams; with several, the first is the AP.
    columns: which columns are beams: names, a pattern, indexes from 0, or a range such as 3:67.
    group: the column or array whose rows are held out together; by default 40 contiguous blocks.
    header: whether a text table has one, where that is unclear.
    decimal: "." or ",", likewise.
    """

    data: Any = None
    test_data: Any = None
    unit: str | None = None
    join: str | None = None
    floor_db: float | None = option(
        None, "The weakest level, at which unheard beams sit; by default the weakest heard in training.", checks.number
    )

    defaults: ClassVar = {"noise_db": 0.0, "step_db": 0.0}

    def table(self, split_seed: int) -> SweepTable:
        floor_db = self.floor_db
        if self.data is None:
            raise ValueError("this environment needs your sweeps: set data to a file or an array")
        checks.one_of("unit", self.unit, (None, "db", "linear"))
        checks.one_of("join", self.join, (None, "rows", "aps"))
        if is_export(self.data):
            if split_seed or any(
                value is not None for name, value in vars(self).items() if name not in ("data", "floor_db")
            ):
                raise ValueError(f"{self.data} is an exported table, with splits and units of its own: set only data")
            table = read_export(self.data)
            return table if floor_db is None else replace(table, floor_db=floor_db)

        notes: list[str] = []
        sweeps = self._heard("data", self.data, notes)
        blocks = self._blocks(sweeps)
        splits = split_blocks(blocks, split_seed, SPLIT_SHARES if self.test_data is None else SPLIT_SHARES[:2])
        values_db = sweeps.values
        if self.test_data is not None:
            if both := _files("data", self.data) & _files("test_data", self.test_data):
                raise ValueError(f"{min(both)} is in both data and test_data: leave it out of one")
            test = self._heard("test_data", self.test_data, notes)
            values_db = _stacked([sweeps, test]).values
            blocks = np.r_[blocks, blocks.max() + 1 + self._blocks(test)]
            splits = np.r_[splits, np.full(len(test.values), SPLITS.index("test"), np.int8)]
        floor_db = (
            float(np.fmin.reduce(values_db, None, where=(splits == 0)[:, None], initial=np.inf))
            if floor_db is None
            else floor_db
        )
        for part in chunks(len(values_db), 2**18 // values_db.shape[1]):
            np.copyto(values_db[part], floor_db, where=np.isnan(values_db[part]))
        notes.append(
            f"floor {floor_db:g} dB; rows for "
            + ", ".join(f"{s} {n:,}" for s, n in zip(SPLITS, np.bincount(splits), strict=True))
        )
        layout = BeamLayout(sweeps.shape if len(sweeps.shape) > 1 else (1, *sweeps.shape))
        return SweepTable(values_db, floor_db, layout, splits, blocks, notes=tuple(notes))

    def _heard(self, option: str, value: Any, notes: list[str]) -> Sweeps:
        """The option's sweeps in dB, with NaN for not heard, and without the rows in which nothing was."""
        parts = [self.read(source) for source in sources_of(option, value)]
        notes += map(describe, parts)
        if self.join is None and len(parts) > 1 and len({len(part.values) for part in parts}) == 1:
            raise ValueError(
                f"the files of {option} have equally many rows: set join=aps if each is one AP, or join=rows"
            )
        sweeps = _side_by_side(parts) if self.join == "aps" else _stacked(parts)
        values = np.ascontiguousarray(sweeps.values)
        levels = self._convert(option, values)
        keep = levels.heard > 0
        notes.append(
            f"{option}: {keep.sum():,} sweeps of {values.shape[1]:,} beams, from {levels.lowest:.1f} to "
            f"{levels.highest:.1f} dB; {keep.sum() * values.shape[1] - levels.heard.sum():,} cells not heard; "
            f"{(~keep).sum():,} empty rows dropped"
        )
        if keep.all():
            return sweeps._replace(values=values)
        return sweeps._replace(values=values[keep], groups=None if sweeps.groups is None else sweeps.groups[keep])

    def _convert(self, option: str, values: NDArray) -> "_Levels":
        """Turn `values` into dB, in place."""
        if not isinstance(self.missing, str | Real | None):
            raise ValueError(f"missing must be one number or one text, not {self.missing!r}")
        missing = np.float32(np.nan)
        with suppress(ValueError):  # text was dealt with while reading
            missing = np.float32(self.missing)
        levels = _blank_out(values, missing)
        if not levels.heard.any():
            raise ValueError(f"nothing is heard in {option}: every cell is missing")
        if levels.highest == np.inf:
            raise ValueError(f"{option} holds +inf, which is no level: set missing=Infinity if it means not heard")
        if self.unit is None and levels.lowest >= 0:
            raise ValueError(
                f"no value of {option} is negative, so it could be dB or linear power: set unit=db or unit=linear"
            )
        if self.unit == "linear":
            if levels.lowest < 0 or levels.highest == 0:
                raise ValueError(
                    f"{option} runs from {levels.lowest:g} to {levels.highest:g}, "
                    "and linear power is positive: set unit=db or missing"
                )
            with np.errstate(divide="ignore"):
                np.log10(values, out=values)
            values *= 10
            return _blank_out(values, np.float32(np.nan))
        top = levels.highest
        isolated = top % 1 == 0 and top - levels.next_highest > (15 if top == 0 else _SENTINEL_GAP_DB)
        if self.missing is None and isolated and len(np.unique(values[:100])) > 10:
            raise ValueError(
                f"{top:g} is far above every other level in {option}: "
                f"set missing={top:g} if it means not heard, or missing=nan if it is a level"
            )
        return levels

    @staticmethod
    def _blocks(sweeps: Sweeps) -> NDArray:
        return (
            contiguous_blocks(len(sweeps.values))
            if sweeps.groups is None
            else np.unique(sweeps.groups, return_inverse=True)[1]
        )


class _Levels(NamedTuple):
    heard: NDArray  # cells in each row
    lowest: float
    highest: float
    next_highest: float


@kernel
def _blank_out(values: NDArray, missing: float) -> _Levels:
    """Replace `missing` and −inf with NaN, and sum up the rest, in one pass and without a copy."""
    heard, lowest, highest, next_highest = np.zeros(len(values), np.int64), np.inf, -np.inf, -np.inf
    for row in range(len(values)):
        for beam in range(values.shape[1]):
            value = np.float64(values[row, beam])
            if value == missing or not value > -np.inf:
                values[row, beam] = np.nan
                continue
            heard[row] += 1
            if value < lowest:
                lowest = value
            if value > next_highest and value != highest:
                highest, next_highest = max(highest, value), min(highest, value)
    return _Levels(heard, lowest, highest, next_highest)


def _files(option: str, value: Any) -> set[Path]:
    return {source.resolve() for source in sources_of(option, value) if isinstance(source, Path)}


def _stacked(parts: list[Sweeps]) -> Sweeps:
    first, values = parts[0], []
    for part in parts:
        if part.shape != first.shape:
            raise ValueError(f"{part.name} has {part.shape} beams and {first.name} has {first.shape}: they must match")
        if not (first.columns and part.columns) or part.columns == first.columns:
            values.append(part.values)
        elif sorted(part.columns) == sorted(first.columns):
            values.append(part.values[:, np.argsort(part.columns)[np.argsort(np.argsort(first.columns))]])
        else:
            raise ValueError(f"{part.name} and {first.name} name their beams differently: rename them to match")
    if len(parts) == 1:
        return first
    checks.table_size("the files together", sum(map(len, values)), first.values.shape[1])
    groups = [part.groups for part in parts if part.groups is not None]
    return first._replace(
        values=np.concatenate(values), groups=np.concatenate(groups) if len(groups) == len(parts) else None
    )


def _side_by_side(parts: list[Sweeps]) -> Sweeps:
    first = parts[0]
    for part in parts:
        if part.values.shape != first.values.shape:
            raise ValueError(
                "join=aps needs the same rows and beams in each file: "
                f"{part.name} has {part.values.shape}, {first.name} {first.values.shape}"
            )
    checks.table_size("the files together", len(first.values), len(parts) * first.values.shape[1])
    return first._replace(
        values=np.hstack([part.values for part in parts]), shape=(len(parts), *first.shape), columns=None
    )
