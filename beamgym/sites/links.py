"""A site's paths seen through the APs' panels, and the power that a user's device collects from them."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamgym.compiled import fast_lean_kernel, fused_kernel, inlined, kernel, lowest_bit
from beamgym.keys import uniform
from beamgym.radio.blockage import BLOCKERS, WIDTH_RANGE_RAD, blocker_gain, body_gain, is_shaded
from beamgym.radio.decibels import f32
from beamgym.radio.panel import element_loss_db

THERMAL_NOISE_DBM = -123.0  # in one resource element of 120 kHz
DIRECTIONAL_GAIN_DBI = 9.0
# The columns of a device: its heading, then the centre and the width of each blocker, all in radians.
HEADING = 0
CENTRES = 1
WIDTHS = 1 + BLOCKERS
DEVICE_SIZE = 1 + 2 * BLOCKERS


class Links(NamedTuple):
    """What the kernels need. A path's power in beam (z, a) of its AP is zenith_mw[z] · azimuth_gain[a]."""

    first_path: NDArray  # (points, aps + 1): where each link's paths start, and where the point's end
    zenith_mw: NDArray  # (paths, zenith beams)
    azimuth_gain: NDArray  # (paths, azimuth beams)
    element_mw: NDArray  # (paths,), from one element
    steps: NDArray  # (paths, 2): exp(jπv) and exp(jπu), the turns in phase to the next row and to the next column
    arrival_azimuth_rad: NDArray
    arrival_zenith_rad: NDArray
    edges: NDArray  # of blockers, at this wavelength
    panel: tuple[int, int]
    directional: bool
    blockage: bool
    work_shape: tuple[int, int]  # of the kernels' `work`: three rows of a point's paths or an AP's beams


@inlined
def draw_device(key: int, device: NDArray) -> None:
    narrowest_rad, widest_rad = WIDTH_RANGE_RAD
    for column in range(WIDTHS):
        device[column] = 2 * math.pi * uniform(key, column)
    for column in range(WIDTHS, DEVICE_SIZE):
        device[column] = narrowest_rad + (widest_rad - narrowest_rad) * uniform(key, column)


@kernel
def draw_devices(device_keys: NDArray) -> NDArray:
    devices = np.empty((len(device_keys), DEVICE_SIZE))
    for i in range(len(devices)):
        draw_device(device_keys[i], devices[i])
    return devices


@fast_lean_kernel
def device_gains(links: Links, point: int, weight: float, device: NDArray, work: NDArray) -> None:
    """Put into `work[0]` `weight` times the share of each path that the device collects.

    Each pass is a loop of its own, so that the first few vectorise.
    """
    first = links.first_path[point, 0]
    last = links.first_path[point, -1]
    azimuths_rad = links.arrival_azimuth_rad[first:last]
    zeniths_rad = links.arrival_zenith_rad[first:last]
    gains = work[0, : last - first]
    heading_rad = device[HEADING]
    shading = work[1].view(np.uint32)  # each path's blockers
    shaded = work[2].view(np.uint32)  # the paths that have any
    for i in range(len(gains)):
        gains[i] = weight
    if links.directional:
        for i in range(len(gains)):
            gain_db = DIRECTIONAL_GAIN_DBI - element_loss_db(azimuths_rad[i] - heading_rad, zeniths_rad[i])
            gains[i] *= math.exp(np.float32(math.log(10) / 10 * gain_db))
    if not links.blockage:
        return
    for i in range(len(gains)):
        azimuth_rad = azimuths_rad[i]
        zenith_rad = zeniths_rad[i]
        bits = np.uint32(0)  # a bit for each blocker
        for blocker in range(BLOCKERS):
            if is_shaded(azimuth_rad - f32(device[CENTRES + blocker]), zenith_rad, device[WIDTHS + blocker]):
                bits = np.uint32(bits | 1 << blocker)
        shading[i] = bits
        gains[i] *= body_gain(azimuth_rad - f32(heading_rad), zenith_rad)
    count = np.uint64(0)
    for i in range(len(gains)):  # without a branch, which would often be guessed wrong
        shaded[count] = i
        count += np.uint64(shading[i] != 0)
    for i in shaded[:count]:
        left = np.uint64(shading[i])
        while left:
            which = np.int64(lowest_bit(left))
            left &= left - np.uint64(1)
            aside_rad = azimuths_rad[i] - device[CENTRES + which]
            gains[i] *= blocker_gain(aside_rad, zeniths_rad[i], device[WIDTHS + which], links.edges)


@fused_kernel
def collect_power(links: Links, point: int, weight: float, device: NDArray, work: NDArray, power_mw: NDArray) -> None:
    """Add `weight` times each beam's power at `point` to `power_mw`. Path powers add: the mean over fading."""
    device_gains(links, point, weight, device, work)
    first_path = links.first_path[point]
    rows = links.zenith_mw.shape[1]
    columns = links.azimuth_gain.shape[1]
    beams = rows * columns
    link_mw = work[1, :beams]
    grid_mw = link_mw.reshape(rows, columns)
    for ap in range(len(first_path) - 1):
        link_mw[:] = 0
        for path in range(np.uint64(first_path[ap]), np.uint64(first_path[ap + 1])):
            gain = work[0, path - np.uint64(first_path[0])]
            for row in range(rows):
                row_mw = links.zenith_mw[path, row]
                for column in range(columns):
                    grid_mw[row, column] += links.azimuth_gain[path, column] * gain * row_mw
        ap_mw = power_mw[ap * beams :]
        for beam in range(beams):
            ap_mw[beam] += link_mw[beam]


@kernel
def static_power_mw(links: Links, devices: NDArray, beams: int) -> NDArray:
    power_mw = np.zeros((len(devices), beams), np.float32)
    work = np.empty(links.work_shape, np.float32)
    for point in range(len(devices)):
        collect_power(links, point, 1.0, devices[point], work, power_mw[point])
    return power_mw
