"""A rectangular panel of TR 38.901 elements at half-wavelength spacing, and its grid of beams.

In the panel's frame x is the boresight, y points left and z up. A direction has cosines (u, v) along y and z, and
reaches element (row m, column n) with the phase π(n·u + m·v).
"""

import math

import numpy as np
from numpy.typing import NDArray

from beamgym.compiled import fast_kernel, inlined
from beamgym.radio import ula

ELEMENT_GAIN_DBI = 8.0
_BEAMWIDTH_RAD = math.radians(65)


@inlined
def wrapped(angle_rad: float) -> float:
    """The same angle, within ±π."""
    return angle_rad - 2 * math.pi * np.floor(angle_rad * (0.5 / math.pi) + 0.5)


@inlined
def element_loss_db(azimuth_rad: float, zenith_rad: float) -> float:
    """TR 38.901 table 7.3-1: min(12·(φ/65°)² + 12·((θ − 90°)/65°)², 30) below the element's peak."""
    return min(12 / _BEAMWIDTH_RAD**2 * (wrapped(azimuth_rad) ** 2 + (zenith_rad - math.pi / 2) ** 2), 30.0)


def beam_cosines(zenith_beams: int, azimuth_beams: int) -> tuple[NDArray, NDArray]:
    """The v and u of a DFT grid over the space in front of the panel and below it, where the users are."""
    v = -(np.arange(zenith_beams) + 0.5) / zenith_beams
    u = (np.arange(azimuth_beams) + 0.5) * 2 / azimuth_beams - 1
    return v, u


def grid_cosines(grid: tuple[int, int]) -> tuple[NDArray, NDArray]:
    """The v and u of each beam of that grid. Azimuth varies fastest."""
    v, u = np.meshgrid(*beam_cosines(*grid), indexing="ij")
    return v.ravel(), u.ravel()


def angles_deg(v: NDArray, u: NDArray) -> tuple[NDArray, NDArray]:
    """The azimuth and the zenith of these directions, in the panel's frame."""
    across = np.sqrt(np.maximum(1 - v**2, 1e-12))
    azimuth_rad = np.arcsin((u / across).clip(-1, 1))
    zenith_rad = np.arccos(v.clip(-1, 1))
    return np.degrees(azimuth_rad), np.degrees(zenith_rad)


def steering(v: NDArray, u: NDArray, panel: tuple[int, int]) -> NDArray:
    """The unit-norm beam towards each direction, as (directions, antennas), with the antennas row-major."""
    row, column = np.indices(panel).reshape(2, -1)
    return ula.from_phases((np.pi * (np.outer(v, row) + np.outer(u, column))).astype(np.float32))


def to_panel_frame(
    azimuth_rad: NDArray, zenith_rad: NDArray, panel_azimuth_rad: NDArray, downtilt_rad: NDArray
) -> tuple[NDArray, NDArray, NDArray]:
    """The cosines (x, u, v) of world directions, seen from panels that are turned and then tilted down."""
    across = np.sin(zenith_rad)
    up = np.cos(zenith_rad)
    ahead = across * np.cos(azimuth_rad - panel_azimuth_rad)
    left = across * np.sin(azimuth_rad - panel_azimuth_rad)
    cos_tilt = np.cos(downtilt_rad)
    sin_tilt = np.sin(downtilt_rad)
    return ahead * cos_tilt - up * sin_tilt, left, ahead * sin_tilt + up * cos_tilt


def element_gain_db(x: NDArray, u: NDArray, v: NDArray) -> NDArray:
    return _element_gain_db(np.arctan2(u, x), np.arccos(v.clip(-1, 1)))


def line_gain(cosines: NDArray, beams: NDArray, elements: int) -> NDArray:
    """|Σₙ exp(jπn(cosine − beam))|² / elements, as (cosines, beams): the power gain of a line of elements."""
    # The same gain as a Fourier series in the cosine, which needs no division and one sine and cosine a path.
    lags = np.arange(elements)[:, None]
    series = np.where(lags, 2 - 2 * lags / elements, 1) * np.exp(1j * np.pi * lags * beams)
    phases_rad = np.float32(np.pi) * cosines.astype(np.float32)
    return _sum_series(np.cos(phases_rad), np.sin(phases_rad), series.real.copy(), series.imag.copy())


@fast_kernel
def _sum_series(cos_phase: NDArray, sin_phase: NDArray, cos_terms: NDArray, sin_terms: NDArray) -> NDArray:
    lags, beams = cos_terms.shape
    gains = np.empty((len(cos_phase), beams), np.float32)
    block = 256
    cos = np.empty(block)
    sin = np.empty(block)
    total = np.empty((beams, block))
    for start in range(0, len(cos_phase), block):
        cos_step = cos_phase[start : start + block]
        sin_step = sin_phase[start : start + block]
        cos[:] = 1
        sin[:] = 0
        total[:] = 0
        for lag in range(lags):
            for beam in range(beams):
                for i in range(len(cos_step)):
                    total[beam, i] += cos_terms[lag, beam] * cos[i] + sin_terms[lag, beam] * sin[i]
            for i in range(len(cos_step)):
                next_cos = cos[i] * cos_step[i] - sin[i] * sin_step[i]
                next_sin = sin[i] * cos_step[i] + cos[i] * sin_step[i]
                cos[i] = next_cos
                sin[i] = next_sin
        for i in range(len(cos_step)):
            for beam in range(beams):
                gains[start + i, beam] = max(total[beam, i], 0.0)
    return gains


@fast_kernel
def _element_gain_db(azimuth_rad: NDArray, zenith_rad: NDArray) -> NDArray:
    gain_db = np.empty(len(azimuth_rad), np.float32)
    for i in range(len(gain_db)):
        gain_db[i] = ELEMENT_GAIN_DBI - element_loss_db(azimuth_rad[i], zenith_rad[i])
    return gain_db
