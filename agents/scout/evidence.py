"""Scout's probes, and how well one path in each direction would explain their reports.

A probe's weights on an AP are a phase for each row times a phase for each column. So its gain in a direction is a gain
in elevation times one in azimuth, and each statistic over the probes is one small matrix product. Levels are in bels.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamgym.agents.scout.operations import log_softmax
from beamgym.radio.probes import cosines_of
from beamgym.tensors import Array, namespace

MOST_PROBES = 16
STATISTICS = 5
_AZIMUTHS_A_COLUMN = 2
_SCATTERED = 0.1  # what other paths fill a null with, as a share of the mean gain
_NOISE_TAKEN_OFF = 0.7
_UNREPORTED_BEL = 0.4  # under the round's weakest report


class Round(NamedTuple):
    """Some probes, and what came of them."""

    shares: Array  # (users, APs, probes), of the power, with a mean of 1 over the APs
    row_gains: Array  # (users, APs, probes, elevations)
    column_gains: Array  # (users, APs, probes, azimuths)
    levels_bel: Array  # (users, 1, probes), over the noise
    reported: Array  # likewise, 1 or 0

    def then(self, later: Round) -> Round:
        xp = namespace(later.shares)
        return Round._make(xp.concatenate(both, 2) for both in zip(self, later, strict=True))


def direction_grids(codebook: NDArray, panel: tuple[int, int]) -> tuple[NDArray, NDArray]:
    """The conjugate response of the rows to each elevation, and of the columns to each azimuth."""
    rows, columns = panel
    v, _ = cosines_of(codebook, panel)
    elevations = np.linspace(v.max(), v.min(), rows)
    azimuths = (np.arange(_AZIMUTHS_A_COLUMN * columns) + 0.5) * 2 / (_AZIMUTHS_A_COLUMN * columns) - 1
    by_row = np.exp(-1j * np.pi * np.outer(np.arange(rows), elevations)) / rows**0.5
    by_column = np.exp(-1j * np.pi * np.outer(np.arange(columns), azimuths)) / columns**0.5
    return by_row.astype(np.complex64), by_column.astype(np.complex64)


def heard_levels(over_silence_db: Array) -> tuple[Array, Array]:
    """A round's (users, probes) reports, with NaN for none, as the last two fields of a `Round`."""
    xp = namespace(over_silence_db)
    reported = ~xp.isnan(over_silence_db)
    given_bel = xp.nan_to_num(over_silence_db, nan=0.0).clip(0, 150) / 10
    levels_bel = xp.log10(10**given_bel - _NOISE_TAKEN_OFF)
    weakest_bel = xp.amin(xp.where(reported, levels_bel, 15.0), 1)[:, None]
    levels_bel = xp.where(reported, levels_bel, weakest_bel - _UNREPORTED_BEL)
    return levels_bel[:, None], xp.asarray(reported, dtype=xp.float32)[:, None]


def by_direction(heard: Round, relative_bel: Array) -> Array:
    """(users, APs, STATISTICS · directions). A lone path's level is each report less that probe's gain towards it."""
    xp = namespace(relative_bel)
    users, aps, probes = heard.shares.shape
    rows = (heard.shares[..., None] * heard.row_gains + _SCATTERED).mT  # (users, APs, elevations, probes)
    columns = heard.column_gains + _SCATTERED
    powers = 10 ** relative_bel[:, :, None]

    left_bel = relative_bel[:, :, None] - xp.log10(rows)
    right_bel = xp.log10(columns)
    left_mean_bel = left_bel.sum(3)[..., None] / probes
    right_mean_bel = right_bel.sum(2)[:, :, None] / probes
    left_bel = left_bel - left_mean_bel
    right_bel = right_bel - right_mean_bel
    squares = (left_bel**2).sum(3)[..., None] + (right_bel**2).sum(2)[:, :, None]
    variance = (squares - 2 * (left_bel @ right_bel)) / probes + 0.01

    # Other paths only add power, so no path is much stronger than the least of its levels.
    least_bel = -0.5 * xp.log10((rows / powers) ** 2 @ columns**2 / probes)
    shares_heard = powers / powers.sum(3)[..., None]
    explained = (xp.sqrt(rows * shares_heard) @ xp.sqrt(columns)) ** 2 / (rows @ columns)
    log_variance = xp.log(variance)
    root_odds = xp.exp(log_softmax(-0.3 * probes * log_variance) / 2)
    statistics = [left_mean_bel - right_mean_bel, 0.5 * log_variance + 1, least_bel, 4 * explained - 3, 4 * root_odds]
    return xp.stack(statistics, 2).reshape(users, aps, -1)


def by_probe(heard: Round, relative_bel: Array) -> Array:
    """(users, APs, 4 · probes): the reports themselves, and each AP's part in them."""
    xp = namespace(relative_bel)
    amplitudes = xp.sqrt(heard.shares + 1e-6)
    columns = [2 * relative_bel, heard.reported - 1, amplitudes - 1, 2 * relative_bel * amplitudes]
    stacked = xp.stack([xp.broadcast_to(column, amplitudes.shape) for column in columns], 3)
    return stacked.reshape(*amplitudes.shape[:2], -1)
