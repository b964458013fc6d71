"""Traces a plan: the line of sight, up to three reflections from walls, and diffraction at one corner.

Walls are upright and the ground is flat, so each path is found on the map, and has a twin that bounces off the ground.
"""

import cmath
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamgym.compiled import chunks, fast_lean_kernel, inlined, kernel, lean_kernel, record, threaded
from beamgym.radio.surfaces import corner_coefficient, fresnel, wall_coefficient
from beamgym.sites.generated.plan import MATERIALS, Plan
from beamgym.sites.generated.walls import NONE, Lit, blocking_wall, cross, lit_by, mirrored, walls_of
from beamgym.sites.site import LIGHT_M_PER_S, Paths

_PATHS_A_LINK = 12
_LINKS_AT_ONCE = 2**12
# The field is that of a source of 1 at 1 m, without the phase of the flight. Directions are those on the map.
_PATH = record(
    ("field", "c8"),
    ("departure", "c8"),
    ("arrival", "c8"),
    ("map_length_m", "f8"),
    ("drop_m", "f8"),
    ("strength", "f4"),
    ("bounced", "?"),
    ("in_sight", "?"),
)


class _Scene(NamedTuple):
    walls: NDArray
    lit: Lit
    aps_m: NDArray  # on the map
    ap_heights_m: NDArray
    sees_corner: NDArray  # (aps, walls)
    user_height_m: float
    ground_permittivity: float
    wavenumber: float  # in radians a metre


def trace_plan(plan: Plan, aps_m: NDArray, users_m: NDArray, user_height_m: float, frequency_hz: float) -> Paths:
    """The strongest paths from each of the (aps, 3) positions to each place of `users_m`, in vertical polarisation."""
    walls = walls_of(plan)
    on_map_m = aps_m[:, 0] + 1j * aps_m[:, 1]
    scene = _Scene(
        walls=walls,
        lit=lit_by(walls, on_map_m),
        aps_m=on_map_m,
        ap_heights_m=aps_m[:, 2].copy(),
        sees_corner=_corners_in_sight(walls, on_map_m),
        user_height_m=user_height_m,
        ground_permittivity=MATERIALS[plan.ground],
        wavenumber=2 * math.pi * frequency_hz / LIGHT_M_PER_S,
    )

    def trace(part: slice) -> Paths:
        found = np.zeros((part.stop - part.start, len(aps_m), _PATHS_A_LINK), _PATH)
        _trace(scene, users_m[part], found)
        return _as_paths(found, scene.wavenumber)

    parts = threaded(trace, chunks(len(users_m), max(_LINKS_AT_ONCE // len(aps_m), 1)))
    return Paths(*map(np.concatenate, zip(*parts, strict=True)))


def _as_paths(found: NDArray, wavenumber: float) -> Paths:
    present = found["strength"] > 0
    paths = found[present]
    length_m = np.sqrt(paths["map_length_m"] ** 2 + paths["drop_m"] ** 2)
    phase_rad = (np.angle(paths["field"]) - wavenumber * length_m + np.pi) % (2 * np.pi) - np.pi
    zenith_rad = np.arctan2(paths["map_length_m"], -paths["drop_m"], dtype=np.float32)
    return Paths(
        counts=present.sum(axis=2, dtype=np.int32),
        gain_db=10 * np.log10(paths["strength"]) - np.float32(20 * math.log10(2 * wavenumber)),
        phase_rad=phase_rad.astype(np.float32),
        departure_azimuth_rad=np.angle(paths["departure"]),
        departure_zenith_rad=zenith_rad,
        arrival_azimuth_rad=np.angle(paths["arrival"]),
        arrival_zenith_rad=np.where(paths["bounced"], zenith_rad, np.pi - zenith_rad),
        line_of_sight=paths["in_sight"],
        delay_s=(length_m / LIGHT_M_PER_S).astype(np.float32),
    )


@kernel
def _corners_in_sight(walls: NDArray, places_m: NDArray) -> NDArray:
    in_sight = np.zeros((len(places_m), len(walls)), np.bool_)
    blocker = np.zeros(len(walls), np.int64)  # the wall that hid a corner from the last place, and so likely from this
    for place in range(len(places_m)):
        for corner in range(len(walls)):
            if walls[corner].permittivity:
                wall = blocking_wall(walls, places_m[place], walls[corner].start_m, blocker[corner])
                in_sight[place, corner] = wall == NONE
                blocker[corner] = max(wall, 0)
    return in_sight


@kernel
def _trace(scene: _Scene, users_m: NDArray, found: NDArray) -> None:
    sees_corner = _corners_in_sight(scene.walls, users_m)
    first_wedge = scene.lit.first_wedge
    is_inside = np.empty(len(scene.lit.wedges), np.bool_)
    for user in range(len(users_m)):
        _find_wedges(scene.lit.borders, users_m[user], is_inside)
        corners = np.flatnonzero(sees_corner[user])
        for ap in range(len(scene.aps_m)):
            link = found[user, ap]
            for wedge in range(first_wedge[ap], first_wedge[ap + 1]):
                if is_inside[wedge]:
                    _add_reflected(scene, ap, wedge, users_m[user], link)
            for corner in corners:
                if scene.sees_corner[ap, corner]:
                    _add_diffracted(scene, ap, corner, users_m[user], link)


@fast_lean_kernel
def _find_wedges(borders: NDArray, place_m: complex, is_inside: NDArray) -> None:
    for wedge in range(len(is_inside)):
        inside = True
        for side in range(4):
            left = borders[side, 0, wedge] * place_m.real + borders[side, 1, wedge] * place_m.imag
            inside &= left + borders[side, 2, wedge] > 0
        is_inside[wedge] = inside


@lean_kernel
def _add_reflected(scene: _Scene, ap: int, last_wedge: int, user_m: complex, link: NDArray) -> None:
    """Follow a ray back from the user, through the mirrors of a wedge's parents."""
    wedge = scene.lit.wedges[last_wedge]
    in_sight = wedge.parent == NONE
    length_m = abs(user_m - wedge.source_m)
    last_leg = (user_m - wedge.source_m) * (1 / length_m)
    slope = (scene.ap_heights_m[ap] - scene.user_height_m) / length_m
    leg = last_leg
    coefficient = 1.0
    while wedge.parent != NONE:
        wedge = scene.lit.wedges[scene.lit.first_wedge[ap] + wedge.parent]
        wall = scene.walls[wedge.wall]
        coefficient *= wall_coefficient(wall.permittivity, abs(cross(leg, wall.span_m)) / abs(wall.span_m), slope)
        leg = mirrored(leg, wall)
    _add_twins(scene, ap, coefficient + 0j, length_m, leg, -last_leg, in_sight, link)


@lean_kernel
def _add_diffracted(scene: _Scene, ap: int, corner: int, user_m: complex, link: NDArray) -> None:
    wall = scene.walls[corner]
    to_ap_m = scene.aps_m[ap] - wall.start_m
    to_user_m = user_m - wall.start_m
    before_m = abs(to_ap_m)
    after_m = abs(to_user_m)
    length_m = before_m + after_m
    slant_m = math.sqrt(length_m**2 + (scene.ap_heights_m[ap] - scene.user_height_m) ** 2)
    coefficient = corner_coefficient(
        wall.permittivity,
        math.pi + wall.turn_rad,
        _clockwise_rad(wall.span_m, to_ap_m),
        _clockwise_rad(wall.span_m, to_user_m),
        scene.wavenumber * before_m * after_m / slant_m,
    )
    _add_twins(scene, ap, coefficient, length_m, -to_ap_m, -to_user_m, False, link)


@inlined
def _clockwise_rad(start: complex, end: complex) -> float:
    return math.pi - cmath.phase(-end * start.conjugate())


@inlined
def _add_twins(
    scene: _Scene,
    ap: int,
    coefficient: complex,
    length_m: float,
    departure: complex,
    arrival: complex,
    in_sight: bool,
    link: NDArray,
) -> None:
    """Put a path and its twin among the link's strongest, which are kept in order."""
    for bounced in (False, True):
        drop_m = scene.ap_heights_m[ap] + (scene.user_height_m if bounced else -scene.user_height_m)
        slant_m = math.sqrt(length_m**2 + drop_m**2)
        field = coefficient * (1 / slant_m)
        if bounced:
            field *= fresnel(scene.ground_permittivity, drop_m / slant_m)[1]
        strength = field.real**2 + field.imag**2
        rank = len(link) - 1
        if not strength > link[rank].strength:
            return
        while rank and strength > link[rank - 1].strength:
            link[rank] = link[rank - 1]
            rank -= 1
        path = link[rank]
        path.field = field
        path.departure = departure
        path.arrival = arrival
        path.map_length_m = length_m
        path.drop_m = drop_m
        path.strength = strength
        path.bounced = bounced
        path.in_sight = in_sight and not bounced
