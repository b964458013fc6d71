"""The user's own sweeps."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beamgym import checks
from beamgym.compiled import chunks
from beamgym.scenarios.export import is_export, read_export
from beamgym.scenarios.files.sources import sources_of
from beamgym.scenarios.files.sweeps import SweepReader, Sweeps, describe
from beamgym.scenarios.table import SPLIT_SHARES, SPLITS, BeamLayout, SweepTable, contiguous_blocks, split_blocks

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

    def table(self, split_seed: int, floor_db: float | None) -> SweepTable:
        if self.data is None:
            raise ValueError("this environment needs your sweeps: set data to a file or an array")
        checks.one_of("unit", self.unit, (None, "db", "linear"))
        checks.one_of("join", self.join, (None, "rows", "aps"))
        if is_export(self.data):
            if split_seed or any(value is not None for name, value in vars(self).items() if name != "data"):
                raise ValueError(f"{self.data} is an exported table, with splits and units of its own: set only data")
            table = read_export(self.data)
            return table if floor_db is None else replace(table, floor_db=floor_db)

        notes: list[str] = []
        sweeps = self._heard("data", self.data, notes)
        blocks = self._blocks(sweeps)
        splits = split_blocks(blocks, split_seed, SPLIT_SHARES if self.test_data is None else SPLIT_SHARES[:2])
        values_db = sweeps.values
        if self.test_data is not None:
            test = self._heard("test_data", self.test_data, notes)
            values_db = _stacked([sweeps, test]).values
            blocks = np.r_[blocks, blocks.max() + 1 + self._blocks(test)]
            splits = np.r_[splits, np.full(len(test.values), SPLITS.index("test"), np.int8)]
        if floor_db is None:
            floor_db = float(np.fmin.reduce(values_db, axis=1)[splits == 0].min())
        for part in chunks(len(values_db), 65_536):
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
        self._convert(option, values)
        unheard = np.isnan(values).sum(axis=1)
        keep = unheard < values.shape[1]
        notes.append(
            f"{option}: {keep.sum():,} sweeps of {values.shape[1]:,} beams, from {np.fmin.reduce(values, None):.1f} to "
            f"{np.fmax.reduce(values, None):.1f} dB; {unheard[keep].sum():,} cells not heard; "
            f"{(~keep).sum():,} empty rows dropped"
        )
        if keep.all():
            return sweeps._replace(values=values)
        return sweeps._replace(values=values[keep], groups=None if sweeps.groups is None else sweeps.groups[keep])

    def _convert(self, option: str, values: NDArray) -> None:
        values[values == -np.inf] = np.nan
        if self.missing is not None:
            try:
                values[values == np.float32(self.missing)] = np.nan
            except (ValueError, TypeError):
                checks.one_of("the type of missing", type(self.missing).__name__, ("float", "str"))
        lowest, highest = np.fmin.reduce(values, None), np.fmax.reduce(values, None)
        if highest == np.inf:
            raise ValueError(
                f"{option} holds +inf, or a number too large to be a level: set missing if it means not heard"
            )
        if self.unit is None and lowest >= 0:
            raise ValueError(
                f"no value of {option} is negative, so it could be dB or linear power: set unit=db or unit=linear"
            )
        if self.unit == "linear":
            if lowest < 0:
                raise ValueError(
                    f"{option} has the value {lowest:g}, and linear power cannot be negative: set unit=db or missing"
                )
            values[values == 0] = np.nan
            np.log10(values, out=values)
            values *= 10
        if np.isnan(values).all():
            raise ValueError(f"nothing is heard in {option}: every cell is missing")
        if self.unit != "linear" and self.missing is None and highest % 1 == 0:
            next_db = values.max(where=values < highest, initial=-np.inf)
            if len(np.unique(values[:100])) > 10 and highest - next_db > (15 if highest == 0 else _SENTINEL_GAP_DB):
                raise ValueError(
                    f"{highest:g} is far above every other level in {option}: "
                    f"set missing={highest:g} if it means not heard, or missing=nan if it is a level"
                )

    @staticmethod
    def _blocks(sweeps: Sweeps) -> NDArray:
        return (
            contiguous_blocks(len(sweeps.values))
            if sweeps.groups is None
            else np.unique(sweeps.groups, return_inverse=True)[1]
        )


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
