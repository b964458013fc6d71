"""Each link's covariance: `Lags`, or `Factors` where its paths add in amplitude or its array has faults.

Averaged over a band B, the covariance is Σ aₚ·a*_q·sinc(B(τₚ − τ_q))·sₚ·s_qᴴ over all pairs of paths, which have
amplitudes a, delays τ and array responses s. A Cholesky root of the sinc matrix turns that into a factor a path.
"""

import cmath
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamgym.compiled import fast_kernel, fast_lean_kernel, kernel, lean_kernel
from beamgym.radio.covariances import Covariances, Factors, Lags
from beamgym.sites.links import Links, device_gains

_NOTHING_NEW = 1e-12  # of a path's power: it lies within the paths before it, as when two have the same delay


class Channels(NamedTuple):
    """What makes channels of `Links`."""

    phase_rad: NDArray  # (paths,)
    delay_periods: NDArray  # (paths,), each delay times the bandwidth
    errors: NDArray  # (aps, antennas)
    rank: int  # the most paths of a link


def covariances_at(
    links: Links, channels: Channels | None, points: NDArray, weights: NDArray, devices: NDArray
) -> Covariances:
    """Those of users who each have a device, and are a blend of some `points` with `weights`: (users, any)."""
    users, blended = points.shape
    aps = links.first_path.shape[1] - 1
    if channels is None:
        lags = Lags.zeros(users, aps, links.panel)
        _collect_lags(links, points, weights, devices, lags.values)
        return lags
    values = np.zeros((users, aps, blended * channels.rank, math.prod(links.panel)), np.complex64)
    _collect_factors(links, channels, points, weights, devices, values)
    return Factors(values, links.panel)


@fast_kernel
def _collect_lags(links: Links, points: NDArray, weights: NDArray, devices: NDArray, values: NDArray) -> None:
    work = np.empty(links.work_shape, np.float32)
    rows, columns = links.panel
    across = np.ones(columns, np.complex64)
    for user, part in np.ndindex(points.shape):
        first_path = links.first_path[points[user, part]]
        device_gains(links, points[user, part], weights[user, part], devices[user], work)
        for ap in range(len(first_path) - 1):
            for path in range(first_path[ap], first_path[ap + 1]):
                for column in range(1, columns):
                    across[column] = across[column - 1] * links.steps[path, 1]
                down = np.complex64(work[0, path - first_path[0]] * links.element_mw[path])
                for row in range(rows):
                    for column in range(columns):
                        values[user, ap, row, column] += down * across[column]
                    if row:
                        for column in range(columns):
                            values[user, ap, 2 * rows - 1 - row, column] += down.conjugate() * across[column]
                    down *= links.steps[path, 0]


@kernel
def _collect_factors(
    links: Links, channels: Channels, points: NDArray, weights: NDArray, devices: NDArray, values: NDArray
) -> None:
    work = np.empty(links.work_shape, np.float32)
    root = np.empty((channels.rank, channels.rank))
    wave = np.empty(values.shape[3], np.complex64)
    for user in range(len(points)):
        for part in range(points.shape[1]):
            first_path = links.first_path[points[user, part]]
            device_gains(links, points[user, part], weights[user, part], devices[user], work)
            for ap in range(len(first_path) - 1):
                _sinc_root(channels.delay_periods[first_path[ap] : first_path[ap + 1]], root)
                factors = values[user, ap, part * channels.rank :]
                for row, path in enumerate(range(first_path[ap], first_path[ap + 1])):
                    power_mw = work[0, path - first_path[0]] * links.element_mw[path]
                    amplitude = cmath.rect(math.sqrt(power_mw), channels.phase_rad[path])
                    _respond(amplitude, links.steps[path], channels.errors[ap], links.panel, wave)
                    _add_shares(wave.view(np.float32), root[row, : row + 1], factors.view(np.float32))


@lean_kernel
def _sinc_root(delay_periods: NDArray, root: NDArray) -> None:
    """The lower Cholesky root of sinc(dₚ − d_q), which may be singular."""
    for row in range(len(delay_periods)):
        left = 1.0
        for column in range(row):
            angle_rad = math.pi * (delay_periods[row] - delay_periods[column])
            entry = math.sin(angle_rad) / angle_rad if angle_rad else 1.0
            for earlier in range(column):
                entry -= root[row, earlier] * root[column, earlier]
            root[row, column] = entry / root[column, column]
            left -= root[row, column] ** 2
        root[row, row] = math.sqrt(max(left, 0) + _NOTHING_NEW)


@fast_lean_kernel
def _respond(amplitude: complex, steps: NDArray, errors: NDArray, panel: tuple[int, int], wave: NDArray) -> None:
    """What each element gets of one path."""
    rows, columns = panel
    wave[0] = amplitude
    for column in range(1, columns):
        wave[column] = wave[column - 1] * steps[1]
    for element in range(columns, rows * columns):
        wave[element] = wave[element - columns] * steps[0]
    for element in range(len(wave)):
        wave[element] *= errors[element]


@fast_lean_kernel
def _add_shares(wave: NDArray, shares: NDArray, factors: NDArray) -> None:
    for factor in range(len(shares)):
        share = np.float32(shares[factor])
        for i in range(len(wave)):
            factors[factor, i] += share * wave[i]
