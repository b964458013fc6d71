"""A site's paths seen through the APs' panels, and the power that a user's device collects from them."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamgym.compiled import fast_kernel, fast_lean_kernel, inlined, kernel
from beamgym.keys import uniform
from beamgym.radio.blockage import BLOCKERS, WIDTH_RANGE_RAD, blocker_gain, body_gain
from beamgym.radio.panel import element_loss_db

THERMAL_NOISE_DBM = -123.0  # in one resource element of 120 kHz
DIRECTIONAL_GAIN_DBI = 9.0
# The columns of a device: its heading, then the centre and the width of each blocker, all in radians.
HEADING, CENTRES, WIDTHS, DEVICE_SIZE = 0, 1, 1 + BLOCKERS, 1 + 2 * BLOCKERS


class Links(NamedTuple):
    """What the kernels need. A path's power in beam (z, a) of its AP is zenith_mw[z] · azimuth_gain[a]."""

    first_path: NDArray  # (points + 1,)
    ap: NDArray  # (paths,)
    zenith_mw: NDArray  # (paths, zenith beams)
    azimuth_gain: NDArray  # (paths, azimuth beams)
    element_mw: NDArray  # (paths,), from one element
    steps: NDArray  # (paths, 2): exp(jπv) and exp(jπu), the turns in phase to the next row and to the next column
    arrival_azimuth_rad: NDArray
    arrival_zenith_rad: NDArray
    edges: NDArray  # of blockers, at this wavelength
    directional: bool
    blockage: bool


@inlined
def draw_device(key: int, device: NDArray) -> None:
    for column in range(WIDTHS):
        device[column] = 2 * math.pi * uniform(key, column)
    for column in range(WIDTHS, DEVICE_SIZE):
        device[column] = WIDTH_RANGE_RAD[0] + (WIDTH_RANGE_RAD[1] - WIDTH_RANGE_RAD[0]) * uniform(key, column)


@inlined
def _device_gain(links: Links, path: int, gain: float, device: NDArray) -> float:
    azimuth_rad, zenith_rad = links.arrival_azimuth_rad[path], links.arrival_zenith_rad[path]
    if links.directional:
        gain_db = DIRECTIONAL_GAIN_DBI - element_loss_db(azimuth_rad - device[HEADING], zenith_rad)
        gain *= math.exp(np.float32(math.log(10) / 10 * gain_db))
    if links.blockage:
        gain *= body_gain(azimuth_rad - device[HEADING], zenith_rad)
        for blocker in range(BLOCKERS):
            aside_rad = azimuth_rad - device[CENTRES + blocker]
            gain *= blocker_gain(aside_rad, zenith_rad, device[WIDTHS + blocker], links.edges)
    return gain


@fast_lean_kernel
def collect_power(links: Links, point: int, weight: float, device: NDArray, power_mw: NDArray) -> None:
    """Add `weight` times each beam's power at `point` to `power_mw`. RSRP is wideband, so path powers add."""
    zenith_beams, azimuth_beams = links.zenith_mw.shape[1], links.azimuth_gain.shape[1]
    for path in range(np.uint64(links.first_path[point]), np.uint64(links.first_path[point + 1])):
        gain = _device_gain(links, path, weight, device)
        for zenith in range(zenith_beams):
            first_beam = np.uint64((links.ap[path] * zenith_beams + zenith) * azimuth_beams)
            row_mw = np.float32(gain) * links.zenith_mw[path, zenith]
            for azimuth in range(np.uint64(azimuth_beams)):
                power_mw[first_beam + azimuth] += row_mw * links.azimuth_gain[path, azimuth]


@fast_kernel
def collect_lags(links: Links, point: int, weight: float, device: NDArray, lags: NDArray) -> None:
    """Add `weight` times each AP's covariance at `point` to `lags`, which is one user's part of `Lags.values`."""
    rows, across = (lags.shape[1] + 1) // 2, np.ones(lags.shape[2], np.complex64)
    for path in range(links.first_path[point], links.first_path[point + 1]):
        for column in range(1, len(across)):
            across[column] = across[column - 1] * links.steps[path, 1]
        down, own = np.complex64(_device_gain(links, path, weight, device) * links.element_mw[path]), links.ap[path]
        for row in range(rows):
            for column in range(len(across)):
                lags[own, row, column] += down * across[column]
            for column in range(len(across) if row else 0):
                lags[own, 2 * rows - 1 - row, column] += down.conjugate() * across[column]
            down *= links.steps[path, 0]


@kernel
def static_lags(links: Links, device_keys: NDArray, lags: NDArray) -> None:
    device = np.empty(DEVICE_SIZE)
    for point in range(len(device_keys)):
        draw_device(device_keys[point], device)
        collect_lags(links, point, 1.0, device, lags[point])


@kernel
def static_power_mw(links: Links, device_keys: NDArray, beams: int) -> NDArray:
    power_mw = np.zeros((len(device_keys), beams), np.float32)
    device = np.empty(DEVICE_SIZE)
    for point in range(len(device_keys)):
        draw_device(device_keys[point], device)
        collect_power(links, point, 1.0, device, power_mw[point])
    return power_mw
