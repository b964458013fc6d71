"""Regression forests on levels coded as small integers, stored as flat arrays.

Most of a masked sweep is one filler value a column. The builder skips those cells, which general forests cannot.
Codes lie row by row, so that a node's rows stay in the cache however large the table is.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from beamgym import checks
from beamgym.compiled import fast_kernel, fast_lean_kernel, kernel, threaded
from beamgym.keys import uniform

BINS = 64
_LEAF = 255  # a threshold that no code exceeds
_SCORED_ROWS = 4096  # a larger node chooses its split on a sample, so that a fit's time follows the rows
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
        lowest_db, highest_db = float(np.nanmin(rows_db)), float(np.nanmax(rows_db))
        counts = seen.sum(axis=0)
        means_db = np.where(counts, rows_db.sum(axis=0, where=seen, dtype=float) / np.maximum(counts, 1), lowest_db)
        return cls(means_db.astype(np.float32), lowest_db, max(highest_db - lowest_db, 1e-6) / (BINS - 1))

    def check(self, beams: int) -> None:
        checks.stored_array("the coding's means_db", self.means_db, (beams,))
        checks.number("the coding's lowest_db", self.lowest_db)
        checks.number("the coding's bin_db", self.bin_db, 1e-9)

    def filled(self, rows_db: NDArray) -> NDArray:
        return np.where(np.isnan(rows_db), self.means_db, rows_db)

    def __call__(self, levels_db: NDArray) -> NDArray:
        bins = levels_db - self.lowest_db
        bins /= self.bin_db
        # Rounding up leaves bin 0 to the floor alone.
        return np.ceil(bins, out=bins).clip(0, BINS - 1, out=bins).astype(np.uint8)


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
        if not np.where(self.threshold == _LEAF, self.is_leaf, leads_on).all():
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


def grow_forest(
    codes: NDArray, filler: NDArray, targets: NDArray, features: NDArray, leaf_size: int, keys: NDArray
) -> tuple[Forest, NDArray, NDArray]:
    """A bagged tree for each key, on codes of shape (rows, features) and targets of shape (rows, outputs).

    Each split is the best over a random √n of the n `features`. Also returns each drawn row, and the leaf it fell in.
    """
    tried = round(len(features) ** 0.5)
    grown = threaded(lambda key: _grow(codes, filler, targets, features, tried, leaf_size, key), keys)
    feature, threshold, child, rows, leaf = zip(*grown, strict=True)
    roots = np.cumsum([0, *map(len, child[:-1])]).astype(np.uint32)
    shifted_child, shifted_leaf = (
        np.concatenate([part + root for part, root in zip(parts, roots, strict=True)]) for parts in (child, leaf)
    )
    return (
        Forest(roots, np.concatenate(feature), np.concatenate(threshold), shifted_child),
        np.concatenate(rows),
        shifted_leaf,
    )


@fast_kernel
def _grow(
    codes: NDArray, filler: NDArray, targets: NDArray, features: NDArray, tried: int, leaf_size: int, key: int
) -> tuple[NDArray, ...]:
    size, outputs = targets.shape
    copies = np.zeros(size, np.int32)
    for draw in range(size):
        copies[int(uniform(key, draw) * size)] += 1
    rows, spare, leaf = np.empty(size, np.uint32), np.empty(size, np.uint32), np.empty(size, np.uint32)
    draws = 0
    for row in range(size):  # in order, so that reading runs forwards
        for _ in range(copies[row]):
            rows[draws] = row
            draws += 1

    most = 2 * (size // leaf_size) + 1
    feature, threshold, child = np.zeros(most, np.uint16), np.empty(most, np.uint8), np.empty(most, np.uint32)
    spans, totals = np.empty((most, 2), np.int64), np.zeros((most, outputs))
    counts, sums, side = np.zeros(BINS, np.int64), np.zeros((BINS, outputs), np.float32), np.zeros(outputs)
    spans[0, 0], spans[0, 1] = 0, size
    _add_up(targets, rows, totals[0])
    candidates = features.copy()
    nodes, pending = 1, [0]
    while pending:
        node = pending.pop()
        members, total = rows[spans[node, 0] : spans[node, 1]], totals[node]
        if len(members) > _SCORED_ROWS:
            stride = len(members) // _SCORED_ROWS + 1
            draws += 1
            scored = members[int(uniform(key, draws) * stride) :: stride].copy()
            scored_total = total * (len(scored) / len(members))
        else:
            scored, scored_total = members, total
        best_gain, best_feature, best_threshold = 1e-6, -1, 0
        for at in range(len(candidates) if len(members) >= 2 * leaf_size else 0):
            if at >= tried and best_feature >= 0:
                break
            draws += 1
            other = at + int(uniform(key, draws) * (len(candidates) - at))
            candidates[at], candidates[other] = candidates[other], candidates[at]
            column = candidates[at]
            gain, cut = _best_cut(
                codes[:, column], filler[column], targets, scored, scored_total, leaf_size, counts, sums, side, spare
            )
            if gain > best_gain:
                best_gain, best_feature, best_threshold = gain, column, cut
        if best_feature < 0:
            threshold[node], child[node] = _LEAF, node
            for at in range(spans[node, 0], spans[node, 1]):
                leaf[at] = node
            continue

        low = _partition(codes[:, best_feature], best_threshold, members, spare)
        feature[node], threshold[node], child[node] = best_feature, best_threshold, nodes
        spans[nodes, 0], spans[nodes + 1, 1] = spans[node, 0], spans[node, 1]
        spans[nodes, 1] = spans[nodes + 1, 0] = spans[node, 0] + low
        small = 0 if 2 * low < len(members) else 1
        _add_up(targets, rows[spans[nodes + small, 0] : spans[nodes + small, 1]], totals[nodes + small])
        for output in range(outputs):
            totals[nodes + 1 - small, output] = total[output] - totals[nodes + small, output]
        pending.append(nodes + 1)
        pending.append(nodes)
        nodes += 2
    return feature[:nodes].copy(), threshold[:nodes].copy(), child[:nodes].copy(), rows, leaf


@fast_lean_kernel
def _best_cut(
    codes: NDArray,
    filler: int,
    targets: NDArray,
    members: NDArray,
    total: NDArray,
    leaf_size: int,
    counts: NDArray,
    sums: NDArray,
    side: NDArray,
    spare: NDArray,
) -> tuple[float, int]:
    """The largest fall in squared error on one feature, and its threshold. `counts` and `sums` come and go as zeros."""
    size, outputs = len(members), targets.shape[1]
    unusual = np.uint64(0)
    for row in members:
        spare[unusual] = row
        unusual += np.uint64(codes[row] != filler)
    if unusual < leaf_size:
        return 0.0, 0
    lowest, highest = np.int64(filler), np.int64(filler)
    for row in spare[:unusual]:
        code = codes[row]
        counts[code] += 1
        lowest, highest = min(lowest, code), max(highest, code)
        for output in range(outputs):
            sums[code, output] += targets[row, output]

    # Work inwards from each end, so that the filler's own bin is never needed.
    best_gain, best_cut = 0.0, 0
    for end, step in ((lowest, 1), (highest, -1)):
        taken = 0
        side[:] = 0
        for code in range(end, filler, step):
            if not counts[code]:
                continue
            taken += counts[code]
            spread = 0.0
            for output in range(outputs):
                side[output] += sums[code, output]
                sums[code, output] = 0
                spread += (side[output] - total[output] * (taken / size)) ** 2
            counts[code] = 0
            if leaf_size <= taken <= size - leaf_size and spread * size > best_gain * taken * (size - taken):
                best_gain, best_cut = spread * size / (taken * (size - taken)), code if step > 0 else code - 1
    return best_gain, best_cut


@fast_lean_kernel
def _partition(codes: NDArray, threshold: int, members: NDArray, spare: NDArray) -> np.int64:
    """Move the members at or below the threshold to the front, keeping order. Returns how many they are."""
    low, high = np.uint64(0), np.uint64(0)
    for row in members:
        members[low], spare[high] = row, row
        above = np.uint64(codes[row] > threshold)
        low, high = low + np.uint64(1) - above, high + above
    for at in range(high):
        members[low + at] = spare[at]
    return np.int64(low)


@fast_lean_kernel
def _add_up(targets: NDArray, members: NDArray, total: NDArray) -> None:
    for row in members:
        for output in range(targets.shape[1]):
            total[output] += targets[row, output]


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
