"""Grows the forests.

Most of a masked sweep is one filler value a column. The builder skips those cells, which general forests cannot.
Codes lie row by row, so that a node's rows stay in the cache however large the table is.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamgym.agents.imputers.trees import BINS, LEAF, Forest
from beamgym.compiled import fast_inlined, fast_kernel, fast_lean_kernel, lowest_bit, threaded
from beamgym.keys import uniform

_SCORED_ROWS = 2600  # a larger node chooses its split on a sample, so that a fit's time follows the rows
_ONE, _TOP = np.uint64(1), np.uint64(BINS - 1)


class _Bag(NamedTuple):
    """One tree's bootstrap sample, and room to work in. `counts` and `sums` come and go as zeros."""

    codes: NDArray
    filler: NDArray
    targets: NDArray
    copies: NDArray  # how often each row was drawn
    leaf_size: int
    counts: NDArray  # (BINS,)
    sums: NDArray  # (BINS, outputs)
    side: NDArray  # (outputs,)
    spare: NDArray  # (rows,)


def grow_forest(
    codes: NDArray, filler: NDArray, targets: NDArray, features: NDArray, leaf_size: int, keys: NDArray
) -> tuple[Forest, NDArray, NDArray]:
    """A bagged tree for each key, on codes of shape (rows, features) and targets of shape (rows, outputs).

    Each split is the best over a random √n of the n `features`. Also returns each drawn row, and the leaf it fell in.
    """
    (size, outputs), tried = targets.shape, round(len(features) ** 0.5)

    def grow(key: int) -> tuple[NDArray, ...]:
        copies = np.bincount(np.random.default_rng(key).integers(size, size=size), minlength=size).astype(np.uint8)
        work = np.zeros(BINS, int), np.zeros((BINS, outputs), np.float32), np.zeros(outputs), np.empty(size, np.uint32)
        rows, most = np.flatnonzero(copies).astype(np.uint32), 2 * (size // leaf_size) + 1
        tree = np.zeros(most, np.uint16), np.empty(most, np.uint8), np.empty(most, np.uint32)
        leaf, bag = np.empty_like(rows), _Bag(codes, filler, targets, copies, leaf_size, *work)
        nodes = _grow(bag, features.copy(), tried, key, rows, leaf, *tree)
        return *(part[:nodes].copy() for part in tree), rows.repeat(copies[rows]), leaf.repeat(copies[rows])

    feature, threshold, child, rows, leaf = zip(*threaded(grow, keys), strict=True)
    roots = np.cumsum([0, *map(len, child[:-1])]).astype(np.uint32)
    shifted_child, shifted_leaf = (
        np.concatenate([part + root for part, root in zip(parts, roots, strict=True)]) for parts in (child, leaf)
    )
    forest = Forest(roots, np.concatenate(feature), np.concatenate(threshold), shifted_child)
    return forest, np.concatenate(rows), shifted_leaf


@fast_kernel
def _grow(
    bag: _Bag,
    features: NDArray,
    tried: int,
    key: int,
    rows: NDArray,
    leaf: NDArray,
    feature: NDArray,
    threshold: NDArray,
    child: NDArray,
) -> np.int64:
    """Write the tree, sort the `rows` by their leaves, and write each one's `leaf`. Returns the number of nodes."""
    outputs = bag.targets.shape[1]
    spans, totals = np.empty((len(child), 2), np.int64), np.zeros((len(child), outputs + 1))  # of each node
    pending, mean = np.zeros(len(child), np.int64), np.empty(outputs)
    spans[0, 0], spans[0, 1] = 0, len(rows)
    _add_up(bag, rows, totals[0])
    nodes, waiting, draws = np.int64(1), np.int64(1), np.int64(0)
    while waiting:
        waiting, node = waiting - 1, pending[waiting - 1]
        start, stop = spans[node, 0], spans[node, 1]
        members, stride = rows[start:stop], (stop - start) // _SCORED_ROWS + 1
        scored, draws, size = members[int(uniform(key, draws) * stride) :: stride], draws + 1, np.int64(0)
        for row in scored:
            size += bag.copies[row]
        for output in range(outputs):
            mean[output] = totals[node, output] / totals[node, outputs]
        can_split = size >= 2 * bag.leaf_size and _targets_differ(bag.targets, members)
        best_gain, best_feature, best_threshold = 1e-6, np.int64(-1), np.int64(0)
        for at in range(len(features) if can_split else 0):
            if at >= tried and best_feature >= 0:
                break
            other, draws = at + int(uniform(key, draws) * (len(features) - at)), draws + 1
            features[at], features[other] = features[other], features[at]
            if outputs == 1:  # the compiler then removes the loops over them
                gain, cut = _best_cut(bag, features[at], scored, size, mean, np.int64(1))
            else:
                gain, cut = _best_cut(bag, features[at], scored, size, mean, outputs)
            if gain > best_gain:
                best_gain, best_feature, best_threshold = gain, features[at], cut
        if best_feature < 0:
            threshold[node], child[node] = LEAF, node
            for at in range(start, stop):
                leaf[at] = node
            continue
        middle = start + _partition(bag, best_feature, best_threshold, members)
        feature[node], threshold[node], child[node] = best_feature, best_threshold, nodes
        spans[nodes, 0], spans[nodes, 1], spans[nodes + 1, 0], spans[nodes + 1, 1] = start, middle, middle, stop
        small, large = (nodes, nodes + 1) if middle - start < stop - middle else (nodes + 1, nodes)
        _add_up(bag, rows[spans[small, 0] : spans[small, 1]], totals[small])
        for output in range(outputs + 1):
            totals[large, output] = totals[node, output] - totals[small, output]
        pending[waiting], pending[waiting + 1] = nodes + 1, nodes
        nodes, waiting = nodes + 2, waiting + 2
    return nodes


@fast_inlined
def _best_cut(bag: _Bag, column: int, members: NDArray, size: int, mean: NDArray, outputs: int) -> tuple:
    """The largest fall in squared error on one feature, and its threshold."""
    codes, filler, counts, sums, side = bag.codes[:, column], bag.filler[column], bag.counts, bag.sums, bag.side
    unusual = np.uint64(0)
    for row in members:
        bag.spare[unusual] = row
        unusual += np.uint64(codes[row] != filler)
    from_bottom = from_top = np.uint64(0)  # a bit for each bin that is used
    for row in bag.spare[:unusual]:
        code, copies = codes[row], bag.copies[row]
        counts[code] += copies
        from_bottom, from_top = from_bottom | _ONE << code, from_top | _ONE << (_TOP - code)
        for output in range(outputs):
            sums[code, output] += np.float32(copies) * bag.targets[row, output]

    # Work inwards from each end, so that the filler's own bin is never needed.
    best_gain, best_cut = 0.0, np.int64(0)
    for upwards in (True, False):
        used, before_filler = (from_bottom, np.uint64(filler)) if upwards else (from_top, _TOP - filler)
        taken, bins = 0, used & ((_ONE << before_filler) - _ONE)
        for output in range(outputs if bins else 0):
            side[output] = 0
        while bins:
            code, bins = lowest_bit(bins) if upwards else _TOP - lowest_bit(bins), bins & (bins - _ONE)
            taken, counts[code], spread = taken + counts[code], 0, 0.0
            for output in range(outputs):
                side[output] += sums[code, output]
                sums[code, output] = 0
                spread += (side[output] - mean[output] * taken) ** 2
            leaves_enough = min(taken, size - taken) >= bag.leaf_size
            if leaves_enough & (spread * size > best_gain * taken * (size - taken)):
                best_gain, best_cut = spread * size / (taken * (size - taken)), np.int64(code) - (not upwards)
    return best_gain, best_cut


@fast_lean_kernel
def _partition(bag: _Bag, column: int, threshold: int, members: NDArray) -> np.int64:
    """Move the members at or below the threshold to the front, keeping order. Returns how many they are."""
    low, high = np.uint64(0), np.uint64(0)
    for row in members:
        members[low], bag.spare[high] = row, row
        above = np.uint64(bag.codes[row, column] > threshold)
        low, high = low + _ONE - above, high + above
    for at in range(high):
        members[low + at] = bag.spare[at]
    return np.int64(low)


@fast_lean_kernel
def _add_up(bag: _Bag, members: NDArray, total: NDArray) -> None:
    """Add their targets to `total`, and their number to its last entry, each with its copies."""
    for row in members:
        total[-1] += bag.copies[row]
        for output in range(len(total) - 1):
            total[output] += np.float64(bag.copies[row]) * bag.targets[row, output]


@fast_lean_kernel
def _targets_differ(targets: NDArray, members: NDArray) -> bool:
    for row in members:
        for output in range(targets.shape[1]):
            if targets[row, output] != targets[members[0], output]:
                return True
    return False
