"""Finds the streets in a height map, and places users and access points on them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from sklearn.cluster import KMeans

PIXEL_M = 0.25
_CLEARANCE_M = 0.5  # between a wall and any user or AP
_STEP_M = 1.0  # anything taller than this is an obstacle


@dataclass(frozen=True)
class HeightMap:
    """The highest and lowest surface at each pixel, as (y, x) arrays with NaN where there is none."""

    x_m: NDArray
    y_m: NDArray
    top_m: NDArray
    ground_m: NDArray

    def street(self) -> NDArray:
        """The largest connected stretch of open ground. Courtyards and roofs are left out."""
        top_m = np.nan_to_num(self.top_m, nan=-1e6)
        level = top_m - ndimage.minimum_filter(top_m, 3) < _STEP_M
        labels, count = ndimage.label((self.top_m - self.ground_m < _STEP_M) & level)
        if not count:
            raise ValueError("there is no open ground in this area: check its centre, and that the scene has a ground")
        return labels == 1 + np.bincount(labels.ravel())[1:].argmax()

    def positions_m(self, rows: NDArray, columns: NDArray, height_m: float) -> NDArray:
        return np.column_stack([self.x_m[columns], self.y_m[rows], self.ground_m[rows, columns] + height_m])


def place_users(heights: HeightMap, street: NDArray, spacing_m: float, height_m: float) -> NDArray:
    """A regular grid over the street, as (points, 3)."""
    stride = round(spacing_m / PIXEL_M)
    rows, columns = np.nonzero(_clear_of_walls(street)[::stride, ::stride])
    return heights.positions_m(rows * stride, columns * stride, height_m)


def place_aps(heights: HeightMap, street: NDArray, points_m: NDArray, count: int, height_m: float) -> NDArray:
    """One AP for each k-means centre of the street, on the nearest wall that is tall enough, else on a pole."""
    clear = _clear_of_walls(street)
    tall = heights.top_m - heights.ground_m > height_m
    by_wall = clear & ndimage.binary_dilation(tall, iterations=round(_CLEARANCE_M / PIXEL_M) + 1)
    rows, columns = np.nonzero(by_wall if by_wall.any() else clear)
    mounts_m = heights.positions_m(rows, columns, height_m)
    centres_m = KMeans(count, n_init=4, random_state=0).fit(points_m[:, :2]).cluster_centers_
    return mounts_m[[np.linalg.norm(mounts_m[:, :2] - centre, axis=1).argmin() for centre in centres_m]]


def face_the_street(aps_m: NDArray, points_m: NDArray, reach_m: float = 10.0) -> NDArray:
    """The azimuth of each AP towards the street around it: on a wall, that is the wall's normal."""
    azimuths_rad = []
    for ap_m in aps_m:
        offsets_m = (points_m[:, 0] - ap_m[0]) + 1j * (points_m[:, 1] - ap_m[1])
        is_near = abs(offsets_m) <= abs(offsets_m).min() + reach_m
        azimuths_rad.append(np.angle(offsets_m[is_near].sum()))
    return np.array(azimuths_rad)


def _clear_of_walls(street: NDArray) -> NDArray:
    return ndimage.distance_transform_edt(street) * PIXEL_M > _CLEARANCE_M
