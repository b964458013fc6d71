"""Blockage model A of TR 38.901 §7.6.4.1, outdoors, on a path's arrival angles."""

import math

from numpy.typing import NDArray

from beamgym.compiled import inlined
from beamgym.radio.panel import wrapped

BLOCKERS = 4
CORRELATION_DISTANCE_M = 10.0  # table 7.6.4.1-4
WIDTH_RANGE_RAD = (math.radians(5), math.radians(15))  # table 7.6.4.1-2, as are the next two
_HEIGHT_RAD = math.radians(5)
_DISTANCE_M = 10.0
_BODY_LOSS_DB = 30.0  # table 7.6.4.1-1, portrait: the centre and the half-width of the region that the body hides
_BODY_AZIMUTH_RAD = (math.radians(260), math.radians(60))
_BODY_ZENITH_RAD = (math.radians(100), math.radians(40))


@inlined
def body_loss_db(azimuth_rad: float, zenith_rad: float) -> float:
    """Self-blocking, for arrival angles in the frame of the device."""
    hidden = (abs(wrapped(azimuth_rad - _BODY_AZIMUTH_RAD[0])) < _BODY_AZIMUTH_RAD[1]) & (
        abs(zenith_rad - _BODY_ZENITH_RAD[0]) < _BODY_ZENITH_RAD[1]
    )
    return _BODY_LOSS_DB * hidden


@inlined
def blockers_loss_db(
    azimuth_rad: float, zenith_rad: float, centres_rad: NDArray, widths_rad: NDArray, wavelength_m: float
) -> float:
    """Knife-edge loss (eq. 7.6-22) of blockers on the horizon, for arrival angles in the frame of the world."""
    loss_db = 0.0
    above_rad = zenith_rad - math.pi / 2
    if abs(above_rad) < _HEIGHT_RAD:
        for blocker in range(BLOCKERS):
            aside_rad = wrapped(azimuth_rad - centres_rad[blocker])
            if abs(aside_rad) < widths_rad[blocker]:
                shadow = _shadow(aside_rad, widths_rad[blocker], wavelength_m) * _shadow(above_rad, _HEIGHT_RAD, wavelength_m)
                loss_db -= 20 * math.log10(1 - shadow)
    return loss_db


@inlined
def _shadow(offset_rad: float, extent_rad: float, wavelength_m: float) -> float:
    return _edge(extent_rad / 2 - offset_rad, wavelength_m) + _edge(extent_rad / 2 + offset_rad, wavelength_m)


@inlined
def _edge(inside_rad: float, wavelength_m: float) -> float:
    """Eq. 7.6-23, for a ray this far inside an edge. It is negative outside."""
    detour = math.pi / wavelength_m * _DISTANCE_M * (1 / math.cos(inside_rad) - 1)
    return math.copysign(math.atan(math.pi / 2 * math.sqrt(detour)) / math.pi, inside_rad)
