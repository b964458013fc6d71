"""Finds the streets or the floor in a height map, and places users and access points there."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from sklearn.cluster import KMeans

PIXEL_M = 0.25
_CLEARANCE_M = 0.5  # between a wall and any user or AP
_STEP_M = 1.0  # anything taller than this is an obstacle


@dataclass(frozen=True)
class HeightMap:
    """The highest and lowest surface at each pixel, as (y, x) arrays with NaN where there is none.

    In a room, the ground is the floor, and whatever stands on it reaches the ceiling.
    """

    x_m: NDArray
    y_m: NDArray
    top_m: NDArray
    ground_m: NDArray
    ceiling_m: NDArray | None = None  # of a room only, as is the next
    is_wall: NDArray | None = None

    @cached_property
    def street(self) -> NDArray:
        """The largest connected stretch of open ground, if there is any. Courtyards and roofs are left out."""
        top_m = np.nan_to_num(self.top_m, nan=-1e6)
        level = top_m - ndimage.minimum_filter(top_m, 3) < _STEP_M
        labels, _ = ndimage.label((self.top_m - self.ground_m < _STEP_M) & level)
        return labels == 1 + np.bincount(labels.ravel(), minlength=2)[1:].argmax()

    @cached_property
    def clear(self) -> NDArray:
        """The part of the street that is far enough from the walls for a user or an AP."""
        return ndimage.distance_transform_edt(self.street) * PIXEL_M > _CLEARANCE_M

    def is_roofed(self) -> NDArray:
        return self.top_m - self.ground_m >= _STEP_M

    def pixels(self, points_m: NDArray) -> tuple[NDArray, NDArray]:
        """The row and the column of the nearest pixel to each point."""
        rows = np.rint((points_m[:, 1] - self.y_m[0]) / PIXEL_M).clip(0, len(self.y_m) - 1)
        columns = np.rint((points_m[:, 0] - self.x_m[0]) / PIXEL_M).clip(0, len(self.x_m) - 1)
        return rows.astype(int), columns.astype(int)

    def positions_m(self, rows: NDArray, columns: NDArray, height_m: float) -> NDArray:
        return np.column_stack([self.x_m[columns], self.y_m[rows], self.ground_m[rows, columns] + height_m])


def place_users(heights: HeightMap, spacing_m: float, height_m: float) -> NDArray:
    """A regular grid over the street, as (points, 3)."""
    _check_room_to_stand(heights)
    stride = round(spacing_m / PIXEL_M)
    rows, columns = np.nonzero(heights.clear[::stride, ::stride])
    if not len(rows):
        raise ValueError("no grid point falls on the street: lower spacing_m, or choose another area")
    return heights.positions_m(rows * stride, columns * stride, height_m)


def stand_users(heights: HeightMap, points_m: NDArray, height_m: float) -> NDArray:
    """Points of x and y, with a z that is `height_m` over the ground."""
    ground_m = heights.ground_m[heights.pixels(points_m)]
    if np.isnan(ground_m).any():
        x_m, y_m = points_m[np.isnan(ground_m)][0]
        raise ValueError(f"there is no ground under the point {x_m:g},{y_m:g}: correct it, or give points as x,y,z")
    return np.column_stack([points_m, ground_m + height_m])


def place_aps(heights: HeightMap, points_m: NDArray, count: int, height_m: float) -> NDArray:
    """One AP for each k-means centre of the points, on the nearest wall that is tall enough, else on a pole.

    In a room, they go no higher than just under the ceiling.
    """
    _check_room_to_stand(heights)
    is_wall = heights.top_m - heights.ground_m > height_m if heights.is_wall is None else heights.is_wall
    by_wall = heights.clear & ndimage.binary_dilation(is_wall, iterations=round(_CLEARANCE_M / PIXEL_M) + 1)
    rows, columns = np.nonzero(by_wall if by_wall.any() else heights.clear)
    mounts_m = heights.positions_m(rows, columns, height_m)
    if heights.ceiling_m is not None:
        mounts_m[:, 2] = np.minimum(mounts_m[:, 2], heights.ceiling_m[rows, columns] - _CLEARANCE_M)
    centres_m = KMeans(count, n_init=4, random_state=0).fit(points_m[:, :2]).cluster_centers_
    return mounts_m[[np.linalg.norm(mounts_m[:, :2] - centre, axis=1).argmin() for centre in centres_m]]


def check_under_the_ceiling(heights: HeightMap, aps_m: NDArray) -> None:
    """An AP on the roof would reach nobody in the room. One on a wall has the ceiling of the nearest floor."""
    if heights.ceiling_m is None or not heights.street.any():
        return
    rows, columns = np.nonzero(heights.street)
    for x_m, y_m, z_m in aps_m:
        nearest = np.hypot(heights.x_m[columns] - x_m, heights.y_m[rows] - y_m).argmin()
        ceiling_m = heights.ceiling_m[rows[nearest], columns[nearest]]
        if z_m >= round(ceiling_m, 3):
            raise ValueError(
                f"the AP at {x_m:g},{y_m:g},{z_m:g} is not under the ceiling at {ceiling_m:.2f} m: lower it"
            )


def face_the_street(aps_m: NDArray, points_m: NDArray, reach_m: float = 10.0) -> NDArray:
    """The azimuth of each AP towards the street around it: on a wall, that is the wall's normal."""
    azimuths_rad = []
    for ap_m in aps_m:
        offsets_m = (points_m[:, 0] - ap_m[0]) + 1j * (points_m[:, 1] - ap_m[1])
        is_near = abs(offsets_m) <= abs(offsets_m).min() + reach_m
        azimuths_rad.append(np.angle(offsets_m[is_near].sum()))
    return np.array(azimuths_rad)


def _check_room_to_stand(heights: HeightMap) -> None:
    if not heights.clear.any():
        raise ValueError(
            "there is no open ground in this area, and no room with a floor: check its centre, "
            "or give both the APs and the points, as x,y,z"
        )
