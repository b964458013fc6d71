"""The walls of a plan, and exactly which parts of the street an AP lights, directly and through them as mirrors."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamgym.compiled import Record, inlined, kernel, lean_kernel, record
from beamgym.sites.generated.plan import MATERIALS, Plan, frame, sides

MOST_REFLECTIONS = 3
NONE = -1
_FIRST_WINDOW_M = 1e-3
_TOUCHING = 1e-9  # of a length
# The street is to the right of a wall. Its corner is at its start, where the street spans π + turn_rad.
_WALL = record(("start_m", "c16"), ("span_m", "c16"), ("turn_rad", "f8"), ("permittivity", "f8"))
# A wedge is the rays from one image of an AP that end on one wall, between `right_m` and `left_m`. They start on the
# wall at which the parent's rays ended.
_WEDGE = record(
    ("source_m", "c16"), ("right_m", "c16"), ("left_m", "c16"), ("wall", "i8"), ("parent", "i8"), ("reflections", "i8")
)


class Lit(NamedTuple):
    """What some APs light."""

    wedges: NDArray
    first_wedge: NDArray  # (aps + 1,). A wedge's parent is counted from its AP's first.
    borders: NDArray  # (4, 3, wedges): a point lies in a wedge if a·x + b·y + c > 0 for each of its four (a, b, c)


def walls_of(plan: Plan) -> NDArray:
    """Each block's walls, and last four around the city, which have no permittivity and reflect nothing."""
    outlines = [*plan.blocks, frame(plan.size_m + 2)[::-1]]
    permittivities = [MATERIALS[material] for material in plan.materials] + [0.0]
    walls = []
    for outline, permittivity in zip(outlines, permittivities, strict=True):
        spans_m = [end_m - start_m for start_m, end_m in sides(outline)]
        turns_rad = np.angle(np.divide(spans_m, np.roll(spans_m, 1)))
        walls += [(*wall, permittivity) for wall in zip(outline, spans_m, turns_rad, strict=True)]
    return np.array(walls, _WALL)


def lit_by(walls: NDArray, aps_m: NDArray) -> Lit:
    of_aps = [np.array(_wedges(walls, ap_m), _WEDGE) for ap_m in aps_m]
    borders = np.concatenate([_borders(walls, wedges) for wedges in of_aps], axis=2)
    first_wedge = np.cumsum([0, *map(len, of_aps)])
    return Lit(np.concatenate(of_aps).view(_WEDGE), first_wedge, borders)


@inlined
def cross(first: complex, second: complex) -> float:
    """Positive if `second` points to the left of `first`."""
    return first.real * second.imag - first.imag * second.real


@inlined
def mirrored(direction: complex, wall: Record) -> complex:
    span_m = wall.span_m
    return direction.conjugate() * span_m * span_m * (1 / (span_m.real**2 + span_m.imag**2))


@lean_kernel
def blocking_wall(walls: NDArray, from_m: complex, to_m: complex, likeliest: int) -> int:
    """A wall between two places, or NONE. The search starts at `likeliest`."""
    for i in range(likeliest, likeliest + len(walls)):
        wall = i - len(walls) if i >= len(walls) else i
        if _reach(walls[wall], from_m, to_m - from_m) < 1 - _TOUCHING:
            return wall
    return NONE


@inlined
def _reach(wall: Record, from_m: complex, step_m: complex) -> float:
    """After how many steps a ray meets the front of the wall; infinity if it never does."""
    facing = cross(wall.span_m, step_m)
    along = cross(from_m - wall.start_m, step_m)
    distance = cross(from_m - wall.start_m, wall.span_m)
    if (along >= 0) & (along <= facing) & (distance > 0):
        return distance / facing
    return math.inf


@kernel
def _wedges(walls: NDArray, ap_m: complex) -> list[tuple]:
    wedges = [(ap_m, ap_m, ap_m, 0, 0, 0) for _ in range(0)]  # so that numba knows the type
    for quarter in (1 + 0j, 1j, -1 + 0j, -1j):
        right_m = ap_m + _FIRST_WINDOW_M * quarter
        left_m = ap_m + _FIRST_WINDOW_M * quarter * 1j
        _look_through(walls, ap_m, right_m, left_m, NONE, 0, wedges)
    parent = 0
    while parent < len(wedges):
        source_m, right_m, left_m, last_wall, _, reflections = wedges[parent]
        wall = walls[last_wall]
        if reflections < MOST_REFLECTIONS and wall.permittivity:
            image_m = wall.start_m + mirrored(source_m - wall.start_m, wall)
            _look_through(walls, image_m, left_m, right_m, parent, reflections + 1, wedges)
        parent += 1
    return wedges


@kernel
def _look_through(
    walls: NDArray, source_m: complex, right_m: complex, left_m: complex, parent: int, reflections: int, wedges: list
) -> None:
    """Add the wedges of the rays that pass through a window. What they meet can change only at a corner."""
    window_m = left_m - right_m
    depth = cross(right_m - source_m, window_m)
    cuts = [0.0, 1.0]
    for wall in walls:
        corner_depth = cross(wall.start_m - source_m, window_m)
        cut = cross(right_m - source_m, wall.start_m - source_m)
        if (corner_depth > depth) & (cut > 0) & (cut < corner_depth):
            cuts.append(cut / corner_depth)
    cuts.sort()
    last_wall = NONE
    first_hit_m = 0j
    for i in range(len(cuts) - 1):
        if cuts[i + 1] - cuts[i] < _TOUCHING:
            continue
        middle_m = right_m + window_m * (cuts[i] + cuts[i + 1]) * 0.5
        nearest = _nearest_wall(walls, middle_m, middle_m - source_m)
        if nearest == NONE:  # only by rounding, in the very corner of the city
            continue
        if nearest == last_wall:
            wedges.pop()
        else:
            first_hit_m = _hit_m(walls[nearest], source_m, right_m + window_m * cuts[i])
        last_hit_m = _hit_m(walls[nearest], source_m, right_m + window_m * cuts[i + 1])
        wedges.append((source_m, first_hit_m, last_hit_m, nearest, parent, reflections))
        last_wall = nearest


@inlined
def _nearest_wall(walls: NDArray, from_m: complex, step_m: complex) -> int:
    nearest = NONE
    shortest = math.inf
    for wall in range(len(walls)):
        steps = _reach(walls[wall], from_m, step_m)
        if steps < shortest:
            shortest = steps
            nearest = wall
    return nearest


@inlined
def _hit_m(wall: Record, source_m: complex, through_m: complex) -> complex:
    step_m = through_m - source_m
    return source_m + step_m * (cross(source_m - wall.start_m, wall.span_m) / cross(wall.span_m, step_m))


def _borders(walls: NDArray, wedges: NDArray) -> NDArray:
    source_m = wedges["source_m"]
    far = walls[wedges["wall"]]
    near = far[wedges["parent"]]
    is_direct = wedges["parent"] == NONE
    near[is_direct] = far[is_direct]
    lines = [
        (source_m, wedges["right_m"] - source_m),
        (source_m, source_m - wedges["left_m"]),
        (near["start_m"], -near["span_m"]),
        (far["start_m"], -far["span_m"]),
    ]
    return np.array([[-along.imag, along.real, (through_m.conj() * along).imag] for through_m, along in lines])
