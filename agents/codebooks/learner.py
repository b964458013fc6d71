"""What the codebook learners share, and the DFT codebook."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamgym import checks
from beamgym.agents.base import RoundAgent
from beamgym.games.fit_record import FitRecord
from beamgym.games.observation import View
from beamgym.options import option
from beamgym.radio import ula
from beamgym.tables.identity import Footprint
from beamgym.task import Task


@dataclass(eq=False)
class CodebookLearner(RoundAgent):
    """Brings a phase-only codebook, which it learns from channels, and sweeps it. A subclass writes `design`.

    Example:
        >>> class Matched(CodebookLearner):
        ...     def design(self, channels, beams, rng):
        ...         return np.angle(channels[:beams])
        >>> beamgym.fit(Matched(), "cell", probes=4).codebook.shape
        (4, 64)
    """

    beams: int | None = option(
        None, "The codebook's size; by default the number of probes.", checks.integer, 1, checks.MAX_BEAMS
    )
    bits: int | None = option(None, "The resolution of the phase shifters; by default exact.", checks.integer, 1, 16)
    codebook: NDArray = field(init=False, repr=False)

    def design(self, channels: NDArray, beams: int, rng: np.random.Generator) -> NDArray:
        """Phases in radians, as (beams, antennas), for channels whose mean element power is 1."""
        raise NotImplementedError

    def fit_channels(self, channels: ArrayLike, seed: int = 0) -> Self:
        """Learn without an environment.

        Args:
            channels: (users, antennas) complex, of any scale.
            seed: Fixes the fit.

        Returns:
            The agent, whose `codebook` is (beams, antennas).
        """
        earlier = self.fitted_on if self.fitted and not self.starts_afresh else None
        self._learn(channels, checks.integer("beams", self.beams), seed)
        users = Footprint.of_channels(np.asarray(channels))
        self.fitted_on = FitRecord(seed=seed, learned_from="survey", users=users).after(earlier)
        return self

    def learn(self, task: Task) -> None:
        if task.train.channels is None:
            raise ValueError("a codebook learner needs channels, and this scenario has none: use the cell")
        self._learn(task.train.channels, self.beams or task.game.probes, task.seed)

    def plan(self, view: View, count: int) -> NDArray:
        beams = (self.probes - view.left[0] + np.arange(count)) % len(self.codebook)
        return np.tile(beams, (len(view.left), 1))

    def _learn(self, given: ArrayLike | None, beams: int, seed: int) -> None:
        channels = ula.checked_channels(np.asarray(given))
        channels = (channels / np.float64(ula.mean_power(channels) ** 0.5)).astype(np.complex64, order="C")
        phases_rad = self.design(channels, beams, np.random.default_rng(seed))
        if self.bits is not None:
            phases_rad = quantised(phases_rad, self.bits)
        self.codebook = ula.from_phases(phases_rad)


@dataclass(eq=False)
class DFT(CodebookLearner):
    """Steering beams spread evenly over all angles.

    Example:
        >>> beamgym.fit(DFT(beams=8), "cell").codebook.shape
        (8, 64)
    """

    def design(self, channels: NDArray, beams: int, rng: np.random.Generator) -> NDArray:
        return np.angle(ula.dft_codebook(beams, channels.shape[1]))


def quantised(phases_rad: NDArray, bits: int) -> NDArray:
    """The nearest beams that the phase shifters can form. A beam's common phase is free, so several are tried."""
    step_rad = 2 * np.pi / 2**bits
    turned_rad = phases_rad + np.linspace(0, step_rad, 16, endpoint=False)[:, None, None]
    rounded_rad = np.rint(turned_rad / step_rad) * step_rad
    best = abs(np.exp(1j * (rounded_rad - turned_rad)).sum(axis=2)).argmax(axis=0)
    return rounded_rad[best, np.arange(len(phases_rad))]
