"""The sweeps of several files as one table."""

import numpy as np
from numpy.typing import NDArray

from beamgym import checks
from beamgym.files.columns import folded
from beamgym.files.logs import beam_order
from beamgym.files.positions import joined_positions
from beamgym.files.sweeps import Sweeps


def stacked(parts: list[Sweeps]) -> Sweeps:
    """Each part is more rows of the same beams."""
    if len(parts) == 1:
        return parts[0]
    parts = _with_all_beams(parts, sum(len(part.values) for part in parts))
    first = parts[0]
    for part in parts:
        if part.shape != first.shape:
            counts = [" × ".join(map(str, each.shape)) for each in (part, first)]
            raise ValueError(f"{part.name} has {counts[0]} beams and {first.name} has {counts[1]}: they must match")
    checks.table_size("the files together", sum(len(part.values) for part in parts), first.values.shape[1])
    groups = [part.groups for part in parts if part.groups is not None]
    places_m = [part.positions_m for part in parts if part.positions_m is not None]
    return first._replace(
        positions_m=joined_positions(places_m) if places_m else None,
        values=np.concatenate([_in_order_of(first, part) for part in parts]),
        groups=np.concatenate(groups) if len(groups) == len(parts) else None,
    )


def side_by_side(parts: list[Sweeps]) -> Sweeps:
    """Each part is one AP's beams, in the same sweeps."""
    parts = _with_all_beams(parts, len(parts) * len(parts[0].values))
    first = parts[0]
    for part in parts:
        if part.log_keys != first.log_keys:
            raise ValueError(f"join=aps needs the same sweeps in each log, and {part.name} and {first.name} differ")
        if part.values.shape != first.values.shape:
            raise ValueError(
                "join=aps needs the same rows and beams in each file: "
                f"{part.name} has {part.values.shape}, {first.name} {first.values.shape}"
            )
    checks.table_size("the files together", len(first.values), len(parts) * first.values.shape[1])
    values = np.hstack([part.values for part in parts])
    return first._replace(values=values, shape=(len(parts), *first.shape), beams=None)


def _with_all_beams(parts: list[Sweeps], rows: int) -> list[Sweeps]:
    """A log names only the beams that it heard, so logs are widened to the beams of them all."""
    if parts[0].log_keys is None or all(part.beams == parts[0].beams for part in parts):
        return parts
    beams = sorted({beam for part in parts for beam in part.beams or ()}, key=beam_order)
    checks.table_size("the files together", rows, len(beams))
    place, widened = {beam: index for index, beam in enumerate(beams)}, []
    for part in parts:
        values = np.full((len(part.values), len(beams)), np.nan, np.float32)
        values[:, [place[beam] for beam in part.beams or ()]] = part.values
        widened.append(part._replace(values=values, shape=(len(beams),), beams=beams))
    return widened


def _in_order_of(first: Sweeps, part: Sweeps) -> NDArray:
    if not (first.beams and part.beams) or part.beams == first.beams:
        return part.values
    place = {folded(beam): index for index, beam in enumerate(part.beams)}
    if sorted(place) != sorted(map(folded, first.beams)):
        raise ValueError(f"{part.name} and {first.name} name their beams differently: rename them to match")
    return part.values[:, [place[folded(beam)] for beam in first.beams]]
