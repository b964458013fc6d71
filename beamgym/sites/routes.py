"""Routes along a site's streets, and the blockers that come and go around a moving user."""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from beamgym.compiled import inlined, kernel, lean_kernel
from beamgym.keys import derive, normal, uniform
from beamgym.radio.blockage import BLOCKERS
from beamgym.sites.links import CENTRES, DEVICE_SIZE, HEADING, Links, collect_power, draw_device

# A walker is a device, then its place in grid steps, then the Gaussian state behind each blocker's centre.
X = DEVICE_SIZE
Y = DEVICE_SIZE + 1
LATENT = DEVICE_SIZE + 2
WALKER_SIZE = DEVICE_SIZE + 2 + BLOCKERS
_MAX_SPACING_M = 5.0
_LOOK_AHEAD_M = 6.0
_WANDER_RAD_PER_ROOT_M = 0.04
_TURN_RAD = math.pi / 18
_HEADINGS = 37  # straight on, and up to half a circle to either side
_PROBE_STEPS = 0.25  # how finely the way ahead is checked, in grid steps


class Streets(NamedTuple):
    """A square grid. A cell is open if its four corners are covered points; it is named by its lower left one."""

    point: NDArray  # (x, y) index of the site's point, or −1
    is_open: NDArray  # (x, y)
    starts: NDArray  # (cells, 2)
    origin_m: tuple[float, float]
    spacing_m: float

    def among(self, allowed: NDArray) -> Self:
        """Only the cells whose four corners are all `allowed`, which has an entry for each of the site's points."""
        is_open = self.is_open & _cells(allowed[self.point])
        return self._replace(is_open=is_open, starts=np.argwhere(is_open).copy())


def find_streets(points_m: NDArray, covered: NDArray) -> Streets:
    from scipy import ndimage

    origin_m = points_m[:, :2].min(axis=0).astype(float)
    offsets_m = points_m[:, :2] - origin_m
    gaps_m = np.diff(np.sort(offsets_m[:, 0]))
    gaps_m = gaps_m[gaps_m > 0.01]
    advice = f"tracking needs points on one square grid along x and y, at most {_MAX_SPACING_M:g} m apart"
    if not len(gaps_m) or gaps_m.min() > _MAX_SPACING_M:
        raise ValueError(f"this site has no usable grid: {advice}")
    rough_spacing_m = np.median(gaps_m[gaps_m < 1.5 * gaps_m.min()])
    spacing_m = gaps_m.sum() / np.rint(gaps_m / rough_spacing_m).sum()
    steps = np.rint(offsets_m / spacing_m).astype(int)
    shape = steps.max(axis=0) + 2
    is_off_grid = abs(offsets_m / spacing_m - steps).max() > 0.05
    if is_off_grid or shape.prod() > 1e8 or len(np.unique(steps @ [shape[1], 1])) < len(steps):
        raise ValueError(f"this site's points do not lie on a grid: {advice}")
    point = np.full(shape, -1, np.int32)
    point[tuple(steps[covered].T)] = np.flatnonzero(covered)
    labels, count = ndimage.label(_cells(point >= 0))
    if not count:
        raise ValueError(f"this site has no four covered points that form a cell to move in: {advice}")
    sizes = np.bincount(labels.ravel())
    sizes[0] = 0
    is_open = (sizes >= sizes.max() / 20)[labels]  # a user would only circle in a small pocket
    return Streets(point, is_open, np.argwhere(is_open).copy(), (origin_m[0], origin_m[1]), float(spacing_m))


def _cells(corners: NDArray) -> NDArray:
    return corners[:-1, :-1] & corners[1:, :-1] & corners[:-1, 1:] & corners[1:, 1:]


@lean_kernel
def move(streets: Streets, key: int, slot: int, stride_m: float, correlation: float, walker: NDArray) -> None:
    """Put the walker where route `key` is in `slot`, from where it was a slot ago.

    `correlation` is that of a blocker's centre from one slot to the next.
    """
    slot_key = derive(key, slot)
    if slot == 0:
        draw_device(slot_key, walker)
        start = int(uniform(slot_key, 100) * len(streets.starts))
        walker[X] = streets.starts[start, 0]
        walker[Y] = streets.starts[start, 1]
    elif stride_m > 0:
        walker[HEADING] += _WANDER_RAD_PER_ROOT_M * math.sqrt(stride_m) * normal(slot_key, 101)
        legs = math.ceil(stride_m / 2)
        side = 1 if key & 1 else -1  # to which this route turns first
        for _ in range(legs):
            _advance(streets, stride_m / legs / streets.spacing_m, side, walker)
    # A Gaussian copula: this correlation of the states gives the uniform centres the one that was asked for.
    kept = min(2 * math.sin(math.pi / 6 * correlation), 1.0) if slot else 0.0
    for blocker in range(BLOCKERS):
        state = kept * walker[LATENT + blocker] + math.sqrt(1 - kept**2) * normal(slot_key, 102 + blocker)
        walker[LATENT + blocker] = state
        offset_rad = 2 * math.pi * uniform(derive(key, 0), 110 + blocker)
        walker[CENTRES + blocker] = math.pi * math.erfc(state / math.sqrt(2)) + offset_rad


@lean_kernel
def power_at(streets: Streets, links: Links, walker: NDArray, work: NDArray, power_mw: NDArray) -> None:
    """Each beam's power at the walker, interpolated between the corners of its cell."""
    power_mw[:] = 0
    for corner in range(4):
        point, weight = _corner(streets, walker, corner)
        if weight > 0:
            collect_power(links, point, weight, walker, work, power_mw)


@kernel
def corners_of(streets: Streets, walkers: NDArray) -> tuple[NDArray, NDArray]:
    """The four points that each walker is a blend of, and their weights."""
    points = np.empty((len(walkers), 4), np.int64)
    weights = np.empty((len(walkers), 4))
    for i in range(len(walkers)):
        for corner in range(4):
            points[i, corner], weights[i, corner] = _corner(streets, walkers[i], corner)
    return points, weights


@inlined
def _corner(streets: Streets, walker: NDArray, corner: int) -> tuple[int, float]:
    """The point at one corner of the walker's cell, and its weight."""
    x = int(walker[X])
    y = int(walker[Y])
    right = corner % 2
    up = corner // 2
    weight = abs(1 - right - (walker[X] - x)) * abs(1 - up - (walker[Y] - y))
    return np.int64(streets.point[x + right, y + up]), weight  # type: ignore[return-value]


@inlined
def _advance(streets: Streets, length: float, side: int, walker: NDArray) -> None:
    """Go `length` grid steps, with the smallest turn that leaves the way clear, as far ahead as can be had."""
    for reach in (max(_LOOK_AHEAD_M / streets.spacing_m, length), length):
        for attempt in range(_HEADINGS):
            turn_rad = side * _TURN_RAD * ((attempt + 1) // 2)
            if attempt % 2 == 0:
                turn_rad = -turn_rad
            heading_rad = walker[HEADING] + turn_rad
            dx = math.cos(heading_rad)
            dy = math.sin(heading_rad)
            x = walker[X] + length * dx
            y = walker[Y] + length * dy
            clear = _is_open(streets, x, y)
            distance = _PROBE_STEPS
            while clear and distance < reach:
                clear = _is_open(streets, walker[X] + distance * dx, walker[Y] + distance * dy)
                distance += _PROBE_STEPS
            if clear:
                walker[HEADING] = heading_rad % (2 * math.pi)
                walker[X] = x
                walker[Y] = y
                return


@inlined
def _is_open(streets: Streets, x: float, y: float) -> bool:
    width, height = streets.is_open.shape
    return 0 <= x < width and 0 <= y < height and streets.is_open[int(x), int(y)]
