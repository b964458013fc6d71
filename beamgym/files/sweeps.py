"""The sweeps that were read, and how those of several files make one table."""

from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from beamgym import checks
from beamgym.files.cells import id_order
from beamgym.files.columns import folded
from beamgym.files.sources import brief, listing


class Sweeps(NamedTuple):
    values: NDArray  # (rows, beams) float32, in the file's own unit; ours to overwrite
    shape: tuple[int, ...]  # of the beam axes
    ids: tuple[str, ...] | None = None
    form: Literal["unnamed", "named", "log", "ranked log"] = "unnamed"
    log_keys: pa.Table | None = None  # what a log calls its sweeps
    groups: NDArray | None = None  # (rows,)
    positions_m: NDArray | None = None  # (rows, 2 or 3)
    ap_files: int = 1  # how many stand side by side
    name: str = ""
    note: str = ""  # the array and columns that were read, and those that were not

    def label(self, beam: int) -> str:
        return brief(self.ids[beam]) if self.ids else f"{beam}, counted from 0"

    def beams(self, keep: slice) -> Sweeps:
        values = self.values[:, keep]
        if values.shape == self.values.shape:
            return self
        note = f" (the columns {keep.start} to {keep.stop - 1}, from 0); ignored the rest"
        return self._replace(values=values, shape=values.shape[1:], ids=self.ids and self.ids[keep], note=note)

    def rows(self, keep: NDArray | list[int]) -> Sweeps:
        groups = None if self.groups is None else self.groups[keep]
        positions_m = None if self.positions_m is None else self.positions_m[keep]
        return self._replace(values=self.values[keep], groups=groups, positions_m=positions_m)


def stacked(parts: list[Sweeps]) -> Sweeps:
    """Each part is more rows of the same beams, which are matched by their ids."""
    if len(parts) == 1:
        return parts[0]
    parts = _with_same_beams(parts)
    checks.table_size("the files together", sum(len(part.values) for part in parts), parts[0].values.shape[1])
    groups = [part.groups for part in parts if part.groups is not None]
    places_m = [part.positions_m for part in parts if part.positions_m is not None]
    return parts[0]._replace(
        values=np.concatenate([part.values for part in parts]),
        groups=np.concatenate(groups) if len(groups) == len(parts) else None,
        positions_m=joined_positions(places_m) if places_m else None,
    )


def side_by_side(parts: list[Sweeps]) -> Sweeps:
    """Each part is one AP's beams, in the same sweeps. The beam 7 of the first gets the id 0/7."""
    parts = _with_same_beams(parts, same_ids=False)
    first = parts[0]
    for part in parts:
        if len(part.values) != len(first.values) or part.log_keys != first.log_keys:
            raise ValueError(f"join=aps needs the same sweeps in each file, and {part.name} and {first.name} differ")
    checks.table_size("the files together", len(first.values), len(parts) * first.values.shape[1])
    values = np.hstack([part.values for part in parts])
    ids = tuple(f"{ap}/{beam}" for ap, part in enumerate(parts) for beam in part.ids or ())
    joined = first._replace(values=values, shape=(len(parts), *first.shape), ids=None, ap_files=len(parts))
    return joined._replace(ids=ids) if len(ids) == values.shape[1] else joined


def joined_positions(parts: list[NDArray]) -> NDArray:
    if len({part.shape[1] for part in parts}) > 1:
        raise ValueError("some positions have two coordinates and others three: give all the same")
    return np.concatenate(parts)


def _with_same_beams(parts: list[Sweeps], same_ids: bool = True) -> list[Sweeps]:
    """A log names only the beams that it heard, so logs are widened to the beams of them all."""
    model = parts[0]
    if "log" in model.form:
        ids = tuple(sorted({beam for part in parts for beam in part.ids or ()}, key=id_order))
        checks.table_size("the files together", sum(len(part.values) for part in parts), len(ids))
        model = next((part for part in parts if part.ids == ids), model._replace(ids=ids, shape=(len(ids),)))
    place = {folded(beam): index for index, beam in enumerate(model.ids or ())}

    def matched(part: Sweeps) -> Sweeps:
        foreign = [beam for beam in part.ids or () if place and folded(beam) not in place]
        if foreign and same_ids:
            raise ValueError(f"{part.name} has beams that {model.name} lacks ({listing(foreign)}): they must match")
        if "log" not in model.form and part.shape != model.shape:
            shapes = [" × ".join(map(str, each.shape)) for each in (part, model)]
            raise ValueError(f"{part.name} has {shapes[0]} beams and {model.name} has {shapes[1]}: they must match")
        if foreign or not place or part.ids is None or part.ids == model.ids:
            return part
        values = np.full((len(part.values), len(place)), np.nan, np.float32)
        values[:, [place[folded(beam)] for beam in part.ids]] = part.values
        return part._replace(values=values, shape=model.shape, ids=model.ids)

    return list(map(matched, parts))
