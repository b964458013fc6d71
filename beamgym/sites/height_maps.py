"""Measures the height map of a scene by casting rays: from the sky, or inside a closed room. Needs Mitsuba."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamgym.sites.placement import PIXEL_M, HeightMap

if TYPE_CHECKING:
    import mitsuba as mi

_HEADROOM_M = 2.0  # a floor has this much room above it, which the underside of a slab has not
_MOST_LAYERS = 16  # of surfaces under a floor
_GAP_M = 0.01  # from a surface to the start of the next ray
_SILL_M = 0.25  # anything taller stands on the floor, and is no part of it


def outdoor_map(scene: mi.Scene, centre_m: Sequence[float], size_m: float) -> HeightMap:
    x_m, y_m = (centre + np.arange(-size_m / 2, size_m / 2 + PIXEL_M / 2, PIXEL_M) for centre in centre_m)
    box = scene.bbox()
    sky_m = box.max.z + 1
    top_m = sky_m - _distance_m(scene, x_m, y_m, sky_m, (0, 0, -1))
    ground_m = _surface_above_m(scene, x_m, y_m, box.min.z - 1)
    return HeightMap(x_m, y_m, top_m, ground_m)


def room_map(scene: mi.Scene, outdoors: HeightMap) -> HeightMap:
    """What lies under the roofs of `outdoors`, on the one level that has most floor."""
    is_roofed = outdoors.is_roofed()
    if not is_roofed.any():
        return outdoors
    rows, columns = np.nonzero(is_roofed)
    x_m = outdoors.x_m[max(columns.min() - 1, 0) : columns.max() + 2]
    y_m = outdoors.y_m[max(rows.min() - 1, 0) : rows.max() + 2]
    surface_m, ceiling_m = _lowest_with_headroom_m(scene, x_m, y_m)
    is_inside = np.isfinite(ceiling_m)
    if not is_inside.any():
        return outdoors
    levels_m, pixels = np.unique(surface_m[is_inside].round(3), return_counts=True)
    floor_m = levels_m[pixels.argmax()]

    # An upright ray sees no thin wall, and takes the inside of a cupboard for a room.
    is_furniture = _is_beside_a_surface(scene, x_m, y_m, floor_m + _SILL_M) | (abs(surface_m - floor_m) > _SILL_M)
    is_wall = _is_beside_a_surface(scene, x_m, y_m, ceiling_m - _SILL_M)
    ground_m = np.where(is_inside, floor_m, np.nan)
    top_m = np.where(is_furniture, ceiling_m, ground_m)
    return HeightMap(x_m, y_m, top_m, ground_m, ceiling_m, is_wall=is_wall & is_furniture)


def _lowest_with_headroom_m(scene: mi.Scene, x_m: NDArray, y_m: NDArray) -> tuple[NDArray, NDArray]:
    """The lowest surface that one can stand on, and the ceiling over it; NaN where there is none."""
    surface_m = _surface_above_m(scene, x_m, y_m, scene.bbox().min.z - 1)
    for _ in range(_MOST_LAYERS):
        ceiling_m = _surface_above_m(scene, x_m, y_m, surface_m + _GAP_M)
        is_low = ceiling_m - surface_m < _HEADROOM_M
        if not is_low.any():
            break
        surface_m = np.where(is_low, ceiling_m, surface_m)
    return surface_m, ceiling_m


def _is_beside_a_surface(scene: mi.Scene, x_m: NDArray, y_m: NDArray, z_m: ArrayLike) -> NDArray:
    directions = (1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0)
    return np.any([_distance_m(scene, x_m, y_m, z_m, direction) <= PIXEL_M for direction in directions], axis=0)


def _surface_above_m(scene: mi.Scene, x_m: NDArray, y_m: NDArray, z_m: NDArray | float) -> NDArray:
    return z_m + _distance_m(scene, x_m, y_m, z_m, (0, 0, 1))


def _distance_m(scene: mi.Scene, x_m: NDArray, y_m: NDArray, z_m: ArrayLike, direction: Sequence[int]) -> NDArray:
    """From each pixel, at the height `z_m`, to the first surface, as (y, x); NaN where either is missing."""
    import mitsuba as mi

    # The nudge keeps rays from slipping between two triangles that meet on a round coordinate.
    starts_m = np.broadcast_arrays(x_m + 1e-3, y_m[:, None] + 3e-3, z_m)
    x, y, z = (mi.Float(np.nan_to_num(each).ravel()) for each in starts_m)
    rays = mi.Ray3f(mi.Point3f(x, y, z), mi.Vector3f(*direction))
    distance_m = scene.ray_intersect(rays).t.numpy().reshape(len(y_m), len(x_m))
    return np.where(np.isfinite(distance_m) & np.isfinite(z_m), distance_m, np.nan)
