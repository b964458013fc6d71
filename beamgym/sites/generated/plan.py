"""Lays out a city's blocks, from a regular grid to a crooked old town.

A block is a convex polygon, with its corners anticlockwise. Every street is made by clipping blocks along a line.
"""

import cmath
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

type Block = list[complex]

# The relative permittivities of ITU-R P.2040, which do not depend on the frequency.
MATERIALS = {"wood": 1.99, "brick": 3.91, "concrete": 5.24, "glass": 6.31, "marble": 7.074}
_SMALLEST_BLOCK_M2 = 120.0
_THINNEST_BLOCK_M = 2.5  # its area over its perimeter
_SHORTEST_WALL_M = 0.01


class Plan(NamedTuple):
    """A square city around the origin, on flat ground. Its buildings are taller than any antenna."""

    size_m: float
    blocks: list[Block]
    materials: list[str]  # of each block
    ground: str

    def open_ground(self, axis_m: NDArray, clearance_m: float = 0.0) -> NDArray:
        """Whether each (y, x) of the grid with this axis is further than `clearance_m` from every block."""
        is_open = np.ones((len(axis_m), len(axis_m)), bool)
        for block in self.blocks:
            corners_m = np.array(block)
            rows = _span(axis_m, corners_m.imag, clearance_m)
            columns = _span(axis_m, corners_m.real, clearance_m)
            places_m = axis_m[columns] + 1j * axis_m[rows, None]
            is_outside = np.zeros(places_m.shape, bool)
            for start_m, end_m in sides(block):
                is_outside |= _left_of(start_m, end_m - start_m, places_m) < -clearance_m
            is_open[rows, columns] &= is_outside
        return is_open


def draw_plan(rng: np.random.Generator, size_m: float | None = None) -> Plan:
    drawn_size_m = rng.uniform(160, 340)
    size_m = size_m or round(drawn_size_m)
    crookedness = max(rng.uniform(-0.4, 1), 0)
    street_m = rng.uniform(8, 24) * (1 - 0.55 * crookedness)
    blocks = list(_grid_blocks(rng, size_m, crookedness, street_m))
    largest_m2 = rng.uniform(2500, 7000) * (1 - 0.6 * crookedness)
    blocks = [part for block in blocks for part in _with_lanes(rng, block, largest_m2, crookedness)]

    squares_m = rng.uniform(-0.35, 0.35, (rng.integers(1, 4), 2)) @ [size_m, 1j * size_m]
    for centre_m in squares_m.tolist():
        radius_m = size_m * rng.uniform(0.04, 0.2)
        blocks = [_behind_square(block, centre_m, radius_m) for block in blocks if _is_solid(block)]
    for _ in range(rng.choice(4, p=[0.5, 0.3, 0.1, 0.1])):  # avenues, which meet on the first square
        direction = cmath.rect(1, rng.uniform(0, math.pi))
        width_m = street_m * rng.uniform(1, 1.6)
        blocks = [part for block in blocks for part in _parted(block, complex(squares_m[0]), direction, width_m)]

    blocks = [block for block in blocks if _is_solid(block)]
    park_share = 0.5 * rng.random() ** 3
    kept = rng.permutation(len(blocks))[int(park_share * len(blocks)) :]
    names = list(MATERIALS)
    materials = rng.choice(names, len(kept), p=rng.dirichlet([0.2, 1, 1, 0.5, 0.7])).tolist()
    return Plan(size_m, [blocks[i] for i in kept], materials, str(rng.choice(["brick", "concrete"])))


def sides(block: Block) -> Iterator[tuple[complex, complex]]:
    return itertools.pairwise(block + block[:1])


def frame(size_m: float) -> Block:
    return [size_m / 2 * corner for corner in (-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j)]


def _span(axis_m: NDArray, values_m: NDArray, margin_m: float) -> slice:
    return slice(*axis_m.searchsorted([values_m.min() - margin_m, values_m.max() + margin_m]))


def _grid_blocks(rng: np.random.Generator, size_m: float, crookedness: float, street_m: float) -> Iterator[Block]:
    """The blocks between two families of streets. Each street has a width of its own, and bends at its crossings."""
    pitch_m = street_m + rng.uniform(35, 85, (2, 1))
    lines = math.ceil(2 * size_m / pitch_m.min()) + 3
    gaps_m = pitch_m * (1 + (0.05 + 0.2 * crookedness) * rng.uniform(-1, 1, (2, lines)))
    x_m, y_m = gaps_m.cumsum(axis=1) - gaps_m.sum(axis=1, keepdims=True) / 2 - pitch_m * rng.random((2, 1))
    crossings_m = x_m[:, None] + 1j * y_m
    bend_m = 0.1 * size_m * crookedness
    x_phase_rad, y_phase_rad = rng.uniform(0, 2 * math.pi, 2)
    crossings_m += bend_m * np.sin(4 * y_m / size_m + y_phase_rad)
    crossings_m += 1j * bend_m * np.sin(4 * x_m[:, None] / size_m + x_phase_rad)
    crossings_m += 0.18 * crookedness * pitch_m.min() * (rng.uniform(-1, 1, (lines, lines, 2)) @ [1, 1j])
    crossings = (crossings_m * cmath.rect(1, rng.uniform(0, math.pi))).tolist()
    x_widths_m, y_widths_m = (street_m * rng.lognormal(0, 0.3, (2, lines))).tolist()
    for i, j in itertools.product(range(lines - 1), repeat=2):
        around = [crossings[i][j], crossings[i + 1][j], crossings[i + 1][j + 1], crossings[i][j + 1]]
        widths_m = (y_widths_m[j], x_widths_m[i + 1], y_widths_m[j + 1], x_widths_m[i])
        block = frame(size_m)
        for (start_m, end_m), width_m in zip(sides(around), widths_m, strict=True):
            block = _clipped(block, start_m, end_m - start_m, width_m / 2)
        yield block


def _with_lanes(rng: np.random.Generator, block: Block, largest_m2: float, crookedness: float) -> list[Block]:
    """The block, cut across its longest side until no part is larger than this."""
    if _area_m2(block) <= largest_m2:
        return [block]
    start_m, end_m = max(sides(block), key=lambda side: abs(side[1] - side[0]))
    mouth_m = start_m + (end_m - start_m) * rng.uniform(0.35, 0.65)
    direction = 1j * (end_m - start_m) * cmath.rect(1, 0.35 * crookedness * rng.uniform(-1, 1))
    parts = _parted(block, mouth_m, direction, rng.uniform(3.5, 8))
    return [piece for part in parts for piece in _with_lanes(rng, part, largest_m2, crookedness)]


def _behind_square(block: Block, centre_m: complex, radius_m: float) -> Block:
    """What is left of the block, if its front is set back to this far from the centre."""
    away_m = sum(block) / len(block) - centre_m
    if min(abs(corner_m - centre_m) for corner_m in block) > radius_m and abs(away_m) > radius_m:
        return block
    return _clipped(block, centre_m, -1j * away_m, radius_m)


def _parted(block: Block, through_m: complex, direction: complex, width_m: float) -> list[Block]:
    return [_clipped(block, through_m, side * direction, width_m / 2) for side in (1, -1)]


def _clipped(block: Block, through_m: complex, direction: complex, margin_m: float) -> Block:
    """The part of the block that is over `margin_m` to the left of a line."""
    kept = []
    for start_m, end_m in sides(block):
        start_left_m = _left_of(through_m, direction, start_m) - margin_m
        end_left_m = _left_of(through_m, direction, end_m) - margin_m
        if start_left_m > 0:
            kept.append(start_m)
        if (start_left_m > 0) != (end_left_m > 0):
            kept.append(start_m + (end_m - start_m) * start_left_m / (start_left_m - end_left_m))
    return [start_m for start_m, end_m in sides(kept) if abs(end_m - start_m) > _SHORTEST_WALL_M]


def _left_of[Places: (complex, NDArray)](through_m: complex, direction: complex, places_m: Places) -> NDArray:
    return ((places_m - through_m) * (abs(direction) / direction)).imag  # type: ignore[return-value]


def _area_m2(block: Block) -> float:
    return sum((start_m.conjugate() * end_m).imag for start_m, end_m in sides(block)) / 2


def _is_solid(block: Block) -> bool:
    perimeter_m = sum(abs(end_m - start_m) for start_m, end_m in sides(block))
    return _area_m2(block) > max(_SMALLEST_BLOCK_M2, _THINNEST_BLOCK_M * perimeter_m)
