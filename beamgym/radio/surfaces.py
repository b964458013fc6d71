"""What a wall, the ground and a corner do to the field of a vertically polarised wave.

Materials are smooth, lossless and thick. At 28 GHz, the conductivity of ITU-R P.2040's building materials would move a
reflection by under 0.1 dB, away from Brewster's angle.
"""

import cmath
import math

from beamgym.compiled import inlined

_EIGHTH_TURN = cmath.rect(1, math.pi / 4)
_ROOT_PI = math.sqrt(math.pi)
_PADE = _ROOT_PI - 2 / _ROOT_PI


@inlined
def fresnel(permittivity: float, cos_incidence: float) -> tuple[float, float]:
    """The reflection of a field across the plane of incidence, and of one within it (ITU-R P.2040, eq. 37)."""
    root = math.sqrt(permittivity - 1 + cos_incidence**2)
    across = (cos_incidence - root) / (cos_incidence + root)
    within = (permittivity * cos_incidence - root) / (permittivity * cos_incidence + root)
    return across, within


@inlined
def wall_coefficient(permittivity: float, cos_on_map: float, slope: float) -> float:
    """For a ray that falls by `slope`, and meets the wall's normal at this angle on the map.

    A falling ray's field is partly turned to the horizontal. That part is dropped.
    """
    cos_squared = cos_on_map**2 / (1 + slope**2)
    across, within = fresnel(permittivity, math.sqrt(cos_squared))
    share_across = (1 - cos_on_map**2) / max(1 - cos_squared, 1e-12)
    return share_across * across - (1 - share_across) * within


@inlined
def corner_coefficient(
    permittivity: float, opening_rad: float, source_rad: float, target_rad: float, distance_rad: float
) -> complex:
    """The diffracted field, over that of free space on a path as long, by the uniform theory of diffraction.

    The air around the corner spans `opening_rad`, and the other angles are taken from one of its faces.
    `distance_rad` is the theory's k·L. The faces reflect as in Luebbers' coefficient, in its reciprocal form.
    """
    difference_rad = target_rad - source_rad
    sum_rad = target_rad + source_rad
    first_face = fresnel(permittivity, abs(math.sin(min(source_rad, target_rad))))[0]
    second_face = fresnel(permittivity, abs(math.sin(opening_rad - max(source_rad, target_rad))))[0]
    total = _boundary_term(math.pi + difference_rad, opening_rad, distance_rad)
    total += _boundary_term(math.pi - difference_rad, opening_rad, distance_rad)
    total += first_face * _boundary_term(math.pi - sum_rad, opening_rad, distance_rad)
    total += second_face * _boundary_term(math.pi + sum_rad, opening_rad, distance_rad)
    return -total * _EIGHTH_TURN.conjugate() * (math.pi / (2 * opening_rad * math.sqrt(2 * math.pi * distance_rad)))


@inlined
def _boundary_term(angle_rad: float, opening_rad: float, distance_rad: float) -> complex:
    """The term that makes the field continuous across the edge of one shadow, which lies at the angle 0."""
    aside_rad = angle_rad - 2 * opening_rad * round(angle_rad / (2 * opening_rad))
    if aside_rad == 0:
        return 0j
    # Kouyoumjian and Pathak's transition function, as a Padé approximant that is right at both ends.
    t = _EIGHTH_TURN * (abs(aside_rad) * math.sqrt(distance_rad / 2))
    rising = _ROOT_PI * t * (1 + _PADE * t)
    return rising / (1 + rising) * (1 / math.tan(aside_rad * math.pi / (2 * opening_rad)))
