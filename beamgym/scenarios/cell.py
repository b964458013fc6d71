"""One linear array, and users who crowd into one of its angular regions."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamgym import checks, keys
from beamgym.files.options import FileOptions, check_delimiter, check_encoding, check_name
from beamgym.files.sources import Given, listing, name_of, refuse_copies, refuse_idle_options, sources_of
from beamgym.options import Options, option
from beamgym.radio import faults, ula
from beamgym.radio.layout import BeamLayout
from beamgym.tables.identity import channel_hashes
from beamgym.tables.splits import contiguous_blocks, split_blocks
from beamgym.tables.table import SweepTable, sweeps_through

if TYPE_CHECKING:
    import pandas as pd

_FLOOR_DB = -40.0  # a rate of 0.0001 bit/s/Hz
_HELD_OUT_PER_REGION = 3000
_PAPER_USERS = (100, 0, 50, 50, 50, 0, 0, 0, 0, 10_000)


@dataclass(frozen=True, eq=False)
class ImbalancedCell(Options):
    """A user of one linear array, whose users are spread unevenly over angle. Levels are dB over the noise.

    Validation and test users are separate draws of 3,000 for each occupied region, weighted by the region's share. The
    groups are the regions, and the floor is −40 dB. An agent may bring a codebook of its own; the gap is then still
    taken to the best beam of the full DFT, so it can be negative.

    Example:
        >>> gym.make("beamgym/ImbalancedCell-v0", antennas=16, codebook=8).action_space
        Discrete(8)
    """

    users: Sequence[int] = option(
        _PAPER_USERS, "The training users: a count for each of the equal regions from 0° to 180°.", checks.integers, 0
    )
    antennas: int = option(64, "The elements of the array.", checks.integer, 2)
    snr_db: float = option(0.0, "The mean signal-to-noise ratio at one element.", checks.number, -100, 100)
    codebook: str | PathLike[str] | ArrayLike | None = option(
        None, "A number of DFT beams, an array of beams × antennas, or a file; by default the full DFT."
    )
    paths: int = option(5, "The paths of a channel.", checks.integer, 1, 1000)
    spread_deg: float = option(10.0, "The standard deviation of the Laplacian path angles.", checks.number, 0, 180)
    mean_angle: str = option(
        "user",
        'The mean angle is drawn for each "user" within its region, or is the centre of the whole "region".',
        checks.one_of,
        ("user", "region"),
    )
    estimate_snr_db: float | None = option(
        10.0, "The quality of the survey's channel estimates; None is exact.", checks.number, -100, 100
    )
    phase_error_deg: float = faults.phase_error_option()
    gain_error_db: float = faults.gain_error_option()
    channels: Given | None = option(
        None, "Your own complex channels (users × antennas), as an array or files, in place of drawn ones."
    )
    array: str | None = option(None, "Which array of a channel file, or sheet, to read.", check_name)
    delimiter: str | None = option(None, "What parts the cells of a channel file.", check_delimiter)
    encoding: str | None = option(None, "That of a channel file; by default UTF-8.", check_encoding)
    decimal: str | None = option(None, 'The decimal mark of a channel file, "." or ",".', checks.one_of, (".", ","))
    antenna_axis: int | None = option(
        None, "Which axis of your channels or codebook holds the antennas; by default the last.", checks.integer, -64
    )

    level_unit: ClassVar = "dB over the noise"
    headings: ClassVar = {"minority_rate_bps_hz": "minority", "worst_region_rate_bps_hz": "worst region"}

    @property
    def cacheable(self) -> bool:
        return self.channels is None and isinstance(self.codebook, int | None)

    @staticmethod
    def metrics(episodes: pd.DataFrame) -> dict[str, float]:
        """The mean rate of all regions but the largest, and that of the worst."""
        if "rate_bps_hz" not in episodes:
            return {}
        by_region = episodes.assign(rate=episodes["weight"] * episodes["rate_bps_hz"]).groupby("groups")
        regions = by_region[["rate", "weight"]].sum().sort_values("weight")
        if len(regions) < 2 or not all(len(name) == 1 and name[0].startswith("region-") for name in regions.index):
            return {}
        minority = regions.iloc[:-1].sum()
        return {
            "minority_rate_bps_hz": minority["rate"] / minority["weight"],
            "worst_region_rate_bps_hz": (regions["rate"] / regions["weight"]).min(),
        }

    def table(self, split_seed: int) -> SweepTable:
        make = self._drawn_users if self.channels is None else self._given_users
        channels, regions, columns = make(split_seed)
        channels = (channels * 10 ** (self.snr_db / 20)).astype(np.complex64)
        antennas = channels.shape[1]
        if self.phase_error_deg or self.gain_error_db:
            columns["faultless_hashes"] = channel_hashes(channels)
            array_keys = keys.key_sequence(split_seed, keys.FAULT, 1)
            channels *= faults.element_errors(array_keys, antennas, self.phase_error_deg, self.gain_error_db)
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
        return table if self.codebook is None else table.through(self._codebook(self.codebook, antennas))

    def _drawn_users(self, split_seed: int) -> tuple[NDArray, NDArray, dict[str, Any]]:
        if any((self.array, self.delimiter, self.encoding, self.decimal)):
            raise ValueError("array, delimiter, encoding and decimal are for a file of channels: set channels to one")
        if not any(self.users):
            raise ValueError("the cell is empty: give at least one region some users")
        rows = sum(count + 2 * _HELD_OUT_PER_REGION for count in self.users if count)
        checks.table_size("this cell", rows, self.antennas)  # in Python's integers, which do not overflow
        counts = np.array(self.users)
        held_out = _HELD_OUT_PER_REGION * (counts > 0)
        parts = []
        for split, (sizes, key) in enumerate(
            zip((counts, held_out, held_out), keys.key_sequence(split_seed, keys.SPLIT, 3), strict=True)
        ):
            rng = np.random.default_rng(key)
            regions = np.repeat(np.arange(len(counts)), sizes)
            within = rng.random(len(regions)) if self.mean_angle == "user" else 0.5
            angles_rad = (regions + within) * np.pi / len(counts)
            channels = ula.cluster_channels(angles_rad, self.antennas, self.paths, np.radians(self.spread_deg), rng)
            parts.append((channels, regions, np.full(len(regions), split, np.int8), counts[regions] / sizes[regions]))
        channels, regions, splits, weights = map(np.concatenate, zip(*parts, strict=True))
        columns = {"splits": splits, "weights": weights, "oversampled": True, "blocks": np.arange(len(splits))}
        return channels, regions, columns

    def _given_users(self, split_seed: int) -> tuple[NDArray, NDArray, dict[str, Any]]:
        channels, notes = self._read_channels()
        antennas = channels.shape[1]
        if self.antennas not in (ImbalancedCell.antennas, antennas):
            raise ValueError(f"the channels have {antennas} antennas, not {self.antennas}: leave antennas out")
        blocks = contiguous_blocks(len(channels))
        splits = split_blocks(blocks, split_seed)
        channels = channels / ula.mean_power(channels[splits == 0]) ** 0.5
        strongest = ula.gains(channels, ula.dft_codebook(antennas, antennas)).argmax(axis=1)
        regions = np.arccos(ula.dft_cosines(antennas))[strongest] / np.pi * len(self.users)
        regions = np.minimum(regions.astype(int), len(self.users) - 1)
        return channels, regions, {"splits": splits, "blocks": blocks, "notes": notes}

    def _read_channels(self) -> tuple[NDArray, tuple[str, ...]]:
        from beamgym.files.channels import read_channels

        sources = sources_of("channels", self.channels)
        options = FileOptions(self.array, delimiter=self.delimiter, encoding=self.encoding, decimal=self.decimal)
        refuse_idle_options(sources, **vars(options))
        parts, notes = zip(*(read_channels(source, options, self.antenna_axis) for source in sources), strict=True)
        if len({part.shape[1] for part in parts}) > 1:
            raise ValueError(f"the files of channels must have equally many antennas: {listing(notes)}")
        if len(parts) > 1:
            refuse_copies(zip(map(name_of, sources), parts, strict=True))
        return np.concatenate(parts), notes

    def _codebook(self, given: str | PathLike[str] | ArrayLike, antennas: int) -> NDArray:
        if isinstance(given, int | np.integer):
            return ula.dft_codebook(checks.integer("codebook", given, 1, checks.MAX_BEAMS), antennas)
        from beamgym.files.codebooks import read_codebook

        return read_codebook(given, "codebook", antennas, self.antenna_axis)
