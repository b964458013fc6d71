"""The sweep table that every scenario yields, and the split of its users."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from beamgym import checks, keys
from beamgym.radio import ula
from beamgym.radio.decibels import to_db
from beamgym.radio.layout import BeamLayout
from beamgym.sites.site import Site

SPLITS = ("train", "val", "test")
SPLIT_SHARES = (0.7, 0.1, 0.2)
PER_USER = ("sweeps_db", "splits", "blocks", "weights", "positions_m", "channels", "reference_db", "reference_beam")


@dataclass(frozen=True, eq=False)
class SweepTable:
    sweeps_db: NDArray  # (users, beams) float32: true RSRP, not clipped at the floor
    floor_db: float
    layout: BeamLayout
    splits: NDArray  # (users,) index into SPLITS
    blocks: NDArray  # (users,): users of one block are held out, and resampled, together
    weights: NDArray | None = None  # (users,): relative within a split; None is equal
    groups: dict[str, NDArray] = field(default_factory=dict)  # name -> (users,) bool
    noise_power_db: float | None = None
    positions_m: NDArray | None = None  # (users, 2 or 3)
    channels: NDArray | None = None  # (users, antennas), in units of the noise amplitude
    estimate_snr_db: float | None = None  # of a survey's channel estimates; None is exact
    codebook: NDArray | None = None  # (beams, antennas)
    reference_db: NDArray | None = None  # (users,): the best of the default codebook, if this is another
    reference_beam: NDArray | None = None
    site: Site | None = None
    notes: tuple[str, ...] = ()  # what was read, for the user to check

    @property
    def beams(self) -> int:
        return self.sweeps_db.shape[1]

    @cached_property
    def best_beam(self) -> NDArray:
        return self.sweeps_db.argmax(axis=1) if self.reference_beam is None else self.reference_beam

    @cached_property
    def best_db(self) -> NDArray:
        """What an ideal exhaustive search finds, clipped at the floor."""
        best_db = self.reference_db
        if best_db is None:
            best_db = self.sweeps_db[np.arange(len(self.sweeps_db)), self.best_beam]
        return np.maximum(best_db, np.float32(self.floor_db))

    def users(self, split: str) -> NDArray:
        users = np.flatnonzero(self.splits == SPLITS.index(split))
        if not len(users):
            raise ValueError(f"the {split} split has no users: bring more data, or try another split_seed")
        return users

    def weights_of(self, users: NDArray) -> NDArray:
        """The users' shares among themselves."""
        weights = np.ones(len(users)) if self.weights is None else self.weights[users]
        return weights / weights.sum()

    def subset(self, keep: NDArray) -> Self:
        columns = {name: getattr(self, name)[keep] for name in PER_USER if getattr(self, name) is not None}
        return replace(self, groups={name: members[keep] for name, members in self.groups.items()}, **columns)

    def through(self, codebook: NDArray) -> Self:
        """The same users, and the same best level, seen through another codebook."""
        if self.channels is None:
            raise ValueError("a codebook needs channels, and this scenario has none: use the cell")
        codebook = ula.checked_codebook(codebook, self.channels.shape[1])
        return replace(
            self,
            sweeps_db=sweeps_through(self.channels, codebook),
            layout=BeamLayout((1, len(codebook))),
            codebook=codebook,
            reference_db=self.best_db,
            reference_beam=self.best_beam,
        )

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # nothing writes to a table


def sweeps_through(channels: NDArray, codebook: NDArray) -> NDArray:
    checks.table_size("this codebook's sweep table", len(channels), len(codebook))
    return to_db(ula.gains(channels, codebook))


def split_blocks(blocks: NDArray, split_seed: int, shares: tuple[float, ...] = SPLIT_SHARES) -> NDArray:
    """Deal whole blocks, in random order, to splits of about these shares of the users. No split stays empty."""
    _, block_of_user, sizes = np.unique(blocks, return_inverse=True, return_counts=True)
    if len(sizes) < len(shares):
        raise ValueError(f"{len(sizes)} rows, blocks or groups cannot fill {len(shares)} splits: bring more data")
    order = keys.key_sequence(split_seed, keys.SPLIT, len(sizes)).argsort()
    midpoints = (sizes[order].cumsum() - sizes[order] / 2) / sizes.sum() * sum(shares)
    splits, start = np.zeros(len(sizes), np.int8), 0
    for split, boundary in enumerate(np.cumsum(shares[:-1]), 1):
        start = np.clip(midpoints.searchsorted(boundary), start + 1, len(sizes) - len(shares) + split)
        splits[order[start:]] = split
    return splits[block_of_user]


def contiguous_blocks(rows: int) -> NDArray:
    """Rows are usually in time order and like their neighbours, so they are held out in 40 stretches."""
    return np.arange(rows) * 40 // rows
