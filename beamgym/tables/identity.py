"""Tells whether a fit has seen a table's test users, by where they are or by what they hear."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from beamgym import checks
from beamgym.compiled import kernel
from beamgym.keys import derive

NOBODY = -1  # pads a row of identities
_BY_CHANCE = 1e-4
_TELLING_LEVELS = 4
_FINE_LEVELS = 1000  # more than a receiver's steps give


@dataclass(frozen=True, eq=False)
class Footprint:
    """The users that a fit could learn from, as hashes."""

    identities: NDArray
    contents: NDArray  # one for each distinct row of each block
    fine: bool  # the levels are too finely resolved to repeat by chance

    def __post_init__(self) -> None:
        checks.stored_array("identities", self.identities, (None,), "iu")
        checks.stored_array("contents", self.contents, (None,), "iu")

    @classmethod
    def of(cls, identities: NDArray, contents: NDArray, blocks: NDArray, some_levels_db: NDArray) -> Self:
        fine = len(np.unique(some_levels_db.round(2))) > _FINE_LEVELS
        return cls(np.setdiff1d(identities, NOBODY), _once_a_block(contents, blocks), fine)

    @classmethod
    def of_channels(cls, channels: NDArray) -> Self:
        return cls(np.empty(0, np.int64), np.sort(channel_hashes(channels)), True)

    def joined(self, other: Footprint | None) -> Footprint:
        if other is None:
            return self
        identities = np.union1d(self.identities, other.identities)
        contents = np.concatenate([self.contents, other.contents[~np.isin(other.contents, self.contents)]])
        return Footprint(identities, np.sort(contents), self.fine and other.fine)

    def with_identities(self, identities: NDArray) -> Self:
        return replace(self, identities=np.union1d(self.identities, identities))

    def holds(self, identities: NDArray, contents: NDArray) -> NDArray:
        """Whether each of these users is in the footprint, or equals one of it by chance."""
        return np.isin(identities, self.identities).any(axis=1) | np.isin(contents, self.contents)

    def count(self, identities: NDArray, contents: NDArray, blocks: NDArray, own: Footprint) -> int:
        """How many of these users are in the footprint. `own` is that of their own table's training users.

        Equal rows count only if they are clearly more common than among the footprint's blocks themselves.
        """
        if known := int(np.isin(identities, self.identities).any(axis=1).sum()):
            return known
        tested = _once_a_block(contents, blocks)
        found = tested[np.isin(tested, self.contents)]
        if not (matches := len(found)):
            return 0
        copies = np.unique(self.contents, return_counts=True)[1]
        repeats = int(copies[copies > 1].sum())
        # Within one table, a logger that wrote a row twice is no reason to refuse.
        if self.fine and not repeats and (found & 1).any() and not np.array_equal(self.contents, own.contents):
            return matches
        usual = repeats / len(self.contents)
        if matches / len(tested) <= min(2 * usual, (1 + usual) / 2):
            return 0
        from scipy.stats import hypergeom

        rows = len(self.contents) + len(tested)
        unlikely = hypergeom.sf(matches - 1, rows, repeats + matches, len(tested)) < _BY_CHANCE  # Fisher's exact test
        return matches if unlikely else 0


def place_identities(points_m: NDArray, ap_positions_m: NDArray) -> NDArray:
    """A hash of each point, to the centimetre. Two maps may share coordinates, so it takes in where the APs are."""
    network = row_hashes(ap_positions_m.astype(np.float32).reshape(1, -1), -np.inf)
    return row_hashes(points_m.astype(np.float32), -np.inf) ^ network


def channel_hashes(channels: NDArray) -> NDArray:
    """A hash of each channel's phases, which are the same at any scale and through any codebook."""
    return row_hashes(np.angle(channels).astype(np.float32), -np.inf)


@kernel
def row_hashes(values: NDArray, floor: float) -> NDArray:
    """A hash of each row's values above the floor, to two decimals. It is even if so few could repeat by chance."""
    hashes = np.zeros(len(values), np.int64)
    for row in range(len(values)):
        heard = 0
        for column in range(values.shape[1]):
            if values[row, column] > floor:
                heard += 1
                hundredths = np.int64(np.rint(np.float64(values[row, column]) * 100))
                hashes[row] ^= derive(hundredths & 0xFFFFFFFFFFFF, column)
        hashes[row] = hashes[row] & ~1 | (heard >= _TELLING_LEVELS)
    return hashes


def _once_a_block(contents: NDArray, blocks: NDArray) -> NDArray:
    order = np.lexsort((blocks, contents))
    contents = contents[order]
    blocks = blocks[order]
    return contents[np.r_[True, (contents[1:] != contents[:-1]) | (blocks[1:] != blocks[:-1])]]
