"""The options that say how a file holds its sweeps."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beamgym import checks
from beamgym.describing import typed
from beamgym.files import option_checks
from beamgym.files.cells import BLANKS, marked_numbers
from beamgym.files.columns import chosen_columns
from beamgym.files.positions import are_apart, coordinate_columns
from beamgym.files.sources import DataError, brief, refusing
from beamgym.files.text import Dialect
from beamgym.options import Options, option


@dataclass(frozen=True, eq=False)
class FileOptions(Options):
    """The options that say how a file holds its sweeps."""

    array: str | None = option(None, "Which array of a file, or sheet of a workbook, to read.", option_checks.name)
    columns: Any = option(None, "Which columns are beams: names, a pattern, indexes from 0, or a range such as 3:67.")
    long: tuple[Any, Any, Any] | None = option(
        None, "[SWEEP, BEAM, LEVEL]: the columns of a log with a row for each measurement.", option_checks.long
    )
    beam_axes: Any = option(None, "Which axes are beams: 0 if beams are rows. Of several, the first is the AP.")
    group: str | int | None = option(
        None, "The column or array whose rows are held out together; by default 40 contiguous blocks are."
    )
    positions: Any = option(
        None, "Two or three coordinates in metres for each sweep: columns, the name of an array, an array or a file."
    )
    missing: Any = option(None, "The number or text that means not heard, or a list of them.", option_checks.marks)
    header: bool | None = option(None, "Whether a table has one, where that is unclear.", checks.one_of, (True, False))
    decimal: str | None = option(
        None, 'The decimal mark, "." or ",", where that is unclear.', checks.one_of, (".", ",")
    )
    delimiter: str | None = option(
        None, 'The character between the cells of a text file, or "tab" or "space".', option_checks.delimiter
    )
    encoding: str | None = option(None, "That of a text file; by default UTF-8.", option_checks.encoding)

    @cached_property
    def missing_marks(self) -> list[Any]:
        return [] if self.missing is None else list(self.missing) if isinstance(self.missing, tuple) else [self.missing]

    @cached_property
    def missing_numbers(self) -> NDArray:
        return marked_numbers(self.missing_marks)

    @cached_property
    def dialect(self) -> Dialect:
        blanks = BLANKS | {mark.strip().lower() for mark in self.missing_marks if isinstance(mark, str)}
        return Dialect(self.delimiter, self.encoding, self.decimal, self.header, blanks)

    def beam_columns(self, names: list[str] | None, width: int, taken: list[Any]) -> list[int]:
        """The columns that were chosen, or else all, but for those that are `taken`."""
        chosen = range(width) if self.columns is None else chosen_columns(self.columns, names, width)
        if not (columns := [column for column in chosen if column not in taken]):
            raise DataError("no column is left for the beams")
        return columns

    def group_column(self, names: list[str] | None, width: int) -> int | None:
        if self.group is None:
            return None
        group, *more = chosen_columns(self.group, names, width, "group")
        if more:
            raise DataError(f"group must be one column, and {brief(self.group)} is {len(more) + 1}")
        return group

    def position_columns(self, names: list[str] | None, width: int) -> list[int]:
        if self.positions is None or are_apart(self.positions):
            return []
        return coordinate_columns(self.positions, names, width)

    def beam_axes_of(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        if self.beam_axes is None:
            long_axes = [axis for axis, length in enumerate(shape) if length > 1] or [0]
            if len(long_axes) > 2:
                raise DataError(
                    f"the array has the shape {shape}: say which axes are beams, as {_axes_advice(shape, long_axes)}"
                )
            return (long_axes[-1],)
        with refusing():
            axes = tuple(
                checks.integer("beam_axes", axis, -len(shape), len(shape) - 1) % len(shape)
                for axis in np.ravel(self.beam_axes).tolist()
            )
        if not 0 < len(set(axes)) == len(axes) < max(len(shape), 2):
            raise DataError("beam_axes must be distinct, and leave an axis for the rows")
        return axes


def _axes_advice(shape: tuple[int, ...], axes: list[int]) -> str:
    ends = [part for cut in range(1, len(axes)) for part in (axes[-cut:], axes[:cut])]
    choices = []
    for each in [*ends, *([axis] for axis in axes[1:-1])][:8]:
        beams = math.prod(shape[axis] for axis in each)
        if beams <= checks.MAX_BEAMS:
            value = -1 if each == [len(shape) - 1] else each[0] if len(each) == 1 else each
            choices.append(f"beam_axes={typed(value)} ({math.prod(shape) // beams:,} sweeps of {beams:,})")
    return ", ".join(choices)
