"""One linear array, and users who crowd into one of its angular regions."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamgym import checks, keys
from beamgym.radio import ula
from beamgym.radio.layout import BeamLayout
from beamgym.scenarios.table import SweepTable, contiguous_blocks, split_blocks, sweeps_through
from beamgym.storage import read_archive

_FLOOR_DB = -40.0  # a rate of 0.0001 bit/s/Hz
_HELD_OUT_PER_REGION = 3000
_PAPER_USERS = (100, 0, 50, 50, 50, 0, 0, 0, 0, 10_000)


@dataclass(frozen=True, eq=False)
class ImbalancedCell:
    """A user of one linear array, whose users are spread unevenly over angle. Levels are dB over the noise.

    users: training users in each of the equal regions from 0° to 180°.
    antennas: elements of the array.
    snr_db: mean signal-to-noise ratio at one element.
    codebook: a number of DFT beams, an array of beams × antennas, or a file; by default the full DFT.
    paths: paths of a channel.
    spread_deg: standard deviation of the Laplacian path angles.
    mean_angle: drawn for each "user" within its region, or the centre of the whole "region".
    estimate_snr_db: quality of the survey's channel estimates; null is exact.
    channels: your own complex channels (users × antennas), as an array or files, in place of drawn ones.
    array: which array of a channel file to read.
    """

    users: ArrayLike = _PAPER_USERS
    antennas: int = 64
    snr_db: float = 0.0
    codebook: Any = None
    paths: int = 5
    spread_deg: float = 10.0
    mean_angle: str = "user"
    estimate_snr_db: float | None = 10.0
    channels: Any = None
    array: str | None = None

    def table(self, split_seed: int) -> SweepTable:
        counts = np.array(checks.integers("users (a count for each region)", self.users, low=0))
        amplitude = 10 ** (checks.number("snr_db", self.snr_db, -100, 100) / 20)
        if self.estimate_snr_db is not None:
            checks.number("estimate_snr_db", self.estimate_snr_db, -100, 100)
        make = self._drawn_users if self.channels is None else self._given_users
        channels, regions, columns = make(counts, split_seed)
        channels = (channels * amplitude).astype(np.complex64)
        antennas = channels.shape[1]
        dft = ula.dft_codebook(antennas, antennas)
        table = SweepTable(
            sweeps_through(channels, dft),
            floor_db=_FLOOR_DB,
            layout=BeamLayout((1, antennas), np.degrees(np.arcsin(ula.dft_cosines(antennas))), np.full(antennas, 90.0)),
            groups={f"region-{region + 1}": regions == region for region in np.unique(regions)},
            noise_power_db=0.0,
            channels=channels,
            estimate_snr_db=self.estimate_snr_db,
            codebook=dft,
            **columns,
        )
        return table if self.codebook is None else table.through(self._codebook(antennas))

    def _drawn_users(self, counts: NDArray, split_seed: int) -> tuple[NDArray, NDArray, dict[str, Any]]:
        antennas = checks.integer("antennas", self.antennas, 2)
        paths = checks.integer("paths", self.paths, 1, 1000)
        spread_rad = np.radians(checks.number("spread_deg", self.spread_deg, 0, 180))
        checks.one_of("mean_angle", self.mean_angle, ("user", "region"))
        if not counts.any():
            raise ValueError("the cell is empty: give at least one region some users")
        held_out = _HELD_OUT_PER_REGION * (counts > 0)
        checks.table_size("this cell", int(counts.sum() + 2 * held_out.sum()), antennas)
        parts = []
        for split, (sizes, key) in enumerate(
            zip((counts, held_out, held_out), keys.key_sequence(split_seed, keys.SPLIT, 3), strict=True)
        ):
            rng = np.random.default_rng(key)
            regions = np.repeat(np.arange(len(counts)), sizes)
            within = rng.random(len(regions)) if self.mean_angle == "user" else 0.5
            channels = ula.cluster_channels((regions + within) * np.pi / len(counts), antennas, paths, spread_rad, rng)
            parts.append((channels, regions, np.full(len(regions), split, np.int8), counts[regions] / sizes[regions]))
        channels, regions, splits, weights = map(np.concatenate, zip(*parts, strict=True))
        return channels, regions, {"splits": splits, "weights": weights, "blocks": np.arange(len(splits))}

    def _given_users(self, counts: NDArray, split_seed: int) -> tuple[NDArray, NDArray, dict[str, Any]]:
        from beamgym.files.channels import read_channels

        channels, notes = read_channels(self.channels, self.array)
        antennas = channels.shape[1]
        if self.antennas not in (ImbalancedCell.antennas, antennas):
            raise ValueError(f"the channels have {antennas} antennas, not {self.antennas}: leave antennas out")
        blocks = contiguous_blocks(len(channels))
        splits = split_blocks(blocks, split_seed)
        channels = channels / ula.mean_power(channels[splits == 0]) ** 0.5
        strongest = ula.gains(channels, ula.dft_codebook(antennas, antennas)).argmax(axis=1)
        regions = np.arccos(ula.dft_cosines(antennas))[strongest] / np.pi * len(counts)
        return (
            channels,
            np.minimum(regions.astype(int), len(counts) - 1),
            {"splits": splits, "blocks": blocks, "notes": notes},
        )

    def _codebook(self, antennas: int) -> NDArray:
        if isinstance(self.codebook, int | np.integer):
            return ula.dft_codebook(checks.integer("codebook", self.codebook, 1, checks.MAX_BEAMS), antennas)
        if not isinstance(self.codebook, str | os.PathLike):
            from beamgym.files.channels import as_complex

            return as_complex(self.codebook)
        _, arrays = read_archive(self.codebook, "agent")
        if "codebook" not in arrays:
            raise ValueError(f"{self.codebook} holds an agent without a codebook: train dft, nn, il or direct")
        return arrays["codebook"]
