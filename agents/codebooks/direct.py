"""Our own codebook learner: it maximises a fair rate, directly."""

import math
from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import NDArray

from beamgym import checks
from beamgym.agents.codebooks.learner import CodebookLearner
from beamgym.agents.codebooks.softmax import adam_step
from beamgym.compiled import chunks
from beamgym.options import option
from beamgym.radio import ula

_SECTORS = 16
_POOL = 12_000
_POOL_CELLS = 4_000_000
_LEARNING_RATE = 0.1
_FEW_USERS = 50
_RATE_OFFSET = 0.5  # bit/s/Hz, inside the logarithm


@dataclass(eq=False)
class Direct(CodebookLearner):
    """Learns a codebook for a rate that is fair to small groups, without labels.

    It maximises Σ nᵢ^(1 − fairness) · log(mean rate of sector i), over angular sectors with nᵢ users. The logarithm
    keeps any sector from being starved. At `fairness` 1 every occupied sector counts the same, however few its users.
    Beams are picked greedily, then refined by `steps` of Adam; the rate is that at `snr_db`.

    Example:
        >>> import numpy as np
        >>> channels = np.exp(1j * np.pi * np.outer(np.linspace(-1, 1, 40), np.arange(8)))  # (users, antennas)
        >>> Direct(beams=4, steps=5).fit_channels(channels).codebook.shape
        (4, 8)
    """

    fairness: float = option(0.4, "From 0, where all users count the same, to 1.", checks.number, 0, 1)
    steps: int = option(150, "The steps of Adam after the greedy start.", checks.integer, 0)
    snr_db: float = option(0.0, "The mean signal-to-noise ratio at one antenna.", checks.number, -50, 50)

    def design(self, channels: NDArray, beams: int, rng: np.random.Generator) -> NDArray:
        antennas = channels.shape[1]
        grid = ula.dft_codebook(_SECTORS * math.ceil(4 * antennas / _SECTORS), antennas)
        pool, sectors = self._fair_pool(channels, grid, rng)
        pool *= 10 ** (self.snr_db / 20)
        sizes = np.bincount(sectors)
        # Beams matched to single users join the candidates, for arrays whose response is not a steering vector.
        candidates = np.vstack([grid, ula.from_phases(np.angle(pool[rng.integers(len(pool), size=64)]))])
        rates = np.log2(1 + ula.gains(pool, candidates))
        phases_rad = np.angle(candidates[_greedy(rates, sizes, beams)])

        moments = np.zeros((2, *phases_rad.shape), np.float32)
        users = np.arange(len(pool))
        for step in range(self.steps):
            conjugate = ula.from_phases(phases_rad).conj()
            signals = pool @ conjugate.T
            serving = abs(signals).argmax(axis=1)
            signal = signals[users, serving]
            snr = 1 + abs(signal) ** 2
            weights = 1 / (_RATE_OFFSET + np.bincount(sectors, np.log2(snr)) / sizes)
            pulls = np.zeros_like(signals)
            pulls[users, serving] = weights[sectors] * signal.conj() / snr
            gradient = -(conjugate * (pulls.T @ pool)).imag
            adam_step(phases_rad, gradient, moments, step + 1, _LEARNING_RATE * (1 - step / self.steps))
        return phases_rad

    def _fair_pool(self, channels: NDArray, grid: NDArray, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
        """Users redrawn with their fair weights, in order of sector, and the sector of each, numbered without gaps."""
        antennas = channels.shape[1]
        width = len(grid) // _SECTORS
        parts = chunks(len(channels), 2048)
        direction = np.concatenate([ula.gains(channels[part], grid).argmax(axis=1) for part in parts])
        counts = np.bincount(direction, minlength=len(grid)).astype(float)
        crowd = width * scipy.ndimage.gaussian_filter1d(counts, width / 2, mode="wrap")[direction]  # users near each
        sector = (direction + width // 2) % len(grid) // width
        order = sector.argsort(kind="stable")
        size = min(_POOL, _POOL_CELLS // antennas)
        cumulative = (crowd[order] ** -self.fairness).cumsum()
        drawn = order[cumulative.searchsorted((np.arange(size) + 0.5) / size * cumulative[-1])]
        # A few users say little about their neighbours, so half of their copies are turned by about a beam's width.
        deviations = 2.5 / antennas * np.sqrt(np.minimum(_FEW_USERS / crowd[drawn], 1))
        deviations[::2] = 0
        pool = channels[drawn] * ula.steering(rng.normal(0, deviations), antennas) * antennas**0.5
        _, sectors = np.unique(sector[drawn], return_inverse=True)
        return pool, sectors


def _greedy(rates: NDArray, sizes: NDArray, count: int) -> list[int]:
    """Columns of (users, candidates) that each raise the objective most. Users are in order of sector."""
    best = np.zeros((len(rates), 1), np.float32)
    chosen = []
    for _ in range(count):
        by_sector = np.split(np.maximum(rates, best), sizes.cumsum()[:-1])
        totals = np.array([part.sum(axis=0) for part in by_sector])
        objective = sizes @ np.log(_RATE_OFFSET + totals / sizes[:, None])
        chosen.append(int(objective.argmax()))
        best = np.maximum(best, rates[:, chosen[-1:]])
    return chosen
