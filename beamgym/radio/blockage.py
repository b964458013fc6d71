"""Blockage model A of TR 38.901 §7.6.4.1, outdoors, on a path's arrival angles."""

import math

import numpy as np
from numpy.typing import NDArray

from beamgym.compiled import inlined
from beamgym.radio.decibels import f32
from beamgym.radio.panel import wrapped

BLOCKERS = 4
CORRELATION_DISTANCE_M = 10.0  # table 7.6.4.1-4
WIDTH_RANGE_RAD = (math.radians(5), math.radians(15))  # table 7.6.4.1-2, as are the next two
_HEIGHT_RAD = math.radians(5)
_DISTANCE_M = 10.0
_BODY_LOSS_DB = 30.0  # table 7.6.4.1-1, portrait: the centre and the half-width of the region that the body hides
_BODY_AZIMUTH_RAD = (math.radians(260), math.radians(60))
_BODY_ZENITH_RAD = (math.radians(100), math.radians(40))
_EDGE_STEP_RAD = math.radians(0.01)


def edge_table(wavelength_m: float) -> NDArray:
    """The knife-edge term of eq. 7.6-23, by how far a ray is from the edge."""
    angles_rad = np.arange(0, 1.6 * WIDTH_RANGE_RAD[1], _EDGE_STEP_RAD)
    detour = 1 / np.cos(angles_rad) - 1  # as a share of the distance
    return np.arctan(np.pi / 2 * np.sqrt(np.pi / wavelength_m * _DISTANCE_M * detour)) / np.pi


@inlined
def body_gain(azimuth_rad: float, zenith_rad: float) -> np.float32:
    """The share of power that passes the user's body, for arrival angles in the frame of the device."""
    aside_rad = azimuth_rad - f32(_BODY_AZIMUTH_RAD[0])
    below_rad = zenith_rad - _BODY_ZENITH_RAD[0]
    hidden = _is_within(aside_rad, _BODY_AZIMUTH_RAD[1]) & (abs(below_rad) < _BODY_ZENITH_RAD[1])
    return f32(10 ** (-_BODY_LOSS_DB / 10)) if hidden else f32(1)


@inlined
def is_shaded(aside_rad: float, zenith_rad: float, width_rad: float) -> bool:
    """Whether a blocker takes any of a path's power."""
    return _is_within(aside_rad, width_rad) & (abs(zenith_rad - math.pi / 2) < _HEIGHT_RAD)


@inlined
def _is_within(angle_rad: float, reach_rad: float) -> bool:
    """In single precision, for speed. That would not do for zeniths, which a site's steps put right on the edges."""
    turns = f32(angle_rad) * f32(0.5 / math.pi)
    return abs(turns - np.rint(turns)) < f32(reach_rad * (0.5 / math.pi))


@inlined
def blocker_gain(aside_rad: float, zenith_rad: float, width_rad: float, edges: NDArray) -> float:
    """The share of power that passes a blocker on the horizon (eq. 7.6-22), for a path this far aside of its centre."""
    if not is_shaded(aside_rad, zenith_rad, width_rad):
        return 1.0
    aside_rad = wrapped(aside_rad)
    above_rad = zenith_rad - math.pi / 2
    return (1 - _shadow(aside_rad, width_rad, edges) * _shadow(above_rad, _HEIGHT_RAD, edges)) ** 2


@inlined
def _shadow(offset_rad: float, extent_rad: float, edges: NDArray) -> float:
    return _edge(extent_rad / 2 - offset_rad, edges) + _edge(extent_rad / 2 + offset_rad, edges)


@inlined
def _edge(inside_rad: float, edges: NDArray) -> float:
    position = abs(inside_rad) * (1 / _EDGE_STEP_RAD)
    knot = np.uint32(position)
    slope = edges[knot + np.uint32(1)] - edges[knot]
    return math.copysign(edges[knot] + (position - knot) * slope, inside_rad)
