"""Regression forests on levels coded as small integers, stored as flat arrays."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from beamgym import checks
from beamgym.compiled import kernel

BINS = 64
LEAF = 255  # a threshold that no code exceeds
_LANES = 16  # rows that descend a tree side by side, so that their memory reads overlap


@dataclass(eq=False)
class Coding:
    """Maps dB to 0..BINS−1. An unprobed beam takes its column's mean."""

    means_db: NDArray
    lowest_db: float
    bin_db: float

    @classmethod
    def of(cls, rows_db: NDArray) -> Self:
        seen = ~np.isnan(rows_db)
        if not seen.any():
            raise ValueError("there is nothing to learn from: every value is NaN")
        lowest_db = float(np.nanmin(rows_db))
        highest_db = float(np.nanmax(rows_db))
        counts = seen.sum(axis=0)
        means_db = np.where(counts, rows_db.sum(axis=0, where=seen, dtype=float) / np.maximum(counts, 1), lowest_db)
        return cls(means_db.astype(np.float32), lowest_db, max(highest_db - lowest_db, 1e-6) / (BINS - 1))

    def filled(self, rows_db: NDArray) -> NDArray:
        return np.where(np.isnan(rows_db), self.means_db, rows_db)

    def __call__(self, levels_db: NDArray) -> NDArray:
        bins = levels_db - self.lowest_db
        bins /= self.bin_db
        # Rounding up leaves bin 0 to the floor alone.
        np.ceil(bins, out=bins)
        np.clip(bins, 0, BINS - 1, out=bins)
        return bins.astype(np.uint8)


@dataclass(eq=False)
class Forest:
    """A row goes from a node to `child`, or to `child` + 1 if its code for `feature` is above `threshold`.

    A leaf is its own child, with a threshold that no code exceeds.
    """

    roots: NDArray
    feature: NDArray
    threshold: NDArray
    child: NDArray

    @property
    def is_leaf(self) -> NDArray:
        return self.child == np.arange(len(self.child))

    def check(self, beams: int, trees: int) -> None:
        """Raise a `ValueError` unless each row of `beams` codes ends at a leaf in each of `trees` trees."""
        nodes = np.size(self.child)
        check_kernel_array("the forest's child", self.child, (nodes,), np.uint32, below=nodes)
        check_kernel_array("the forest's roots", self.roots, (trees,), np.uint32, below=nodes)
        check_kernel_array("the forest's feature", self.feature, (nodes,), np.uint16, below=beams)
        check_kernel_array("the forest's threshold", self.threshold, (nodes,), np.uint8)
        leads_on = (np.arange(nodes) < self.child) & (self.child < nodes - 1)
        if not np.where(self.threshold == LEAF, self.is_leaf, leads_on).all():
            raise ValueError("the forest's child and threshold make a tree that does not end in leaves")

    def leaves(self, codes: NDArray) -> NDArray:
        """The node where each row of (rows, features) ends in each tree, as (trees, rows)."""
        return _descend(self.roots, self.feature, self.threshold, self.child, codes)


def check_kernel_array(
    name: str, value: NDArray, shape: tuple[int | None, ...], dtype: type, below: int | None = None
) -> None:
    """`checks.stored_array`, for the one dtype that a kernel is written for."""
    if checks.stored_array(name, value, shape, "fu", below).dtype != dtype:
        raise ValueError(f"{name} holds {value.dtype}, not {np.dtype(dtype)}")


@kernel
def _descend(roots: NDArray, feature: NDArray, threshold: NDArray, child: NDArray, codes: NDArray) -> NDArray:
    leaves = np.empty((len(roots), len(codes)), np.uint32)
    nodes = np.empty(_LANES, np.uint32)
    for start in range(0, len(codes), _LANES):
        block = codes[start : start + _LANES]
        for tree in range(len(roots)):
            nodes[:] = roots[tree]
            moving = True
            while moving:
                moving = False
                for lane in range(np.uint64(len(block))):
                    node = nodes[lane]
                    nodes[lane] = child[node] + (block[lane, feature[node]] > threshold[node])
                    moving |= nodes[lane] != node
            for lane in range(len(block)):
                leaves[tree, start + lane] = nodes[lane]
    return leaves
