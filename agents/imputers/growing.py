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
_ONE = np.uint64(1)
_TOP = np.uint64(BINS - 1)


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


class _Tree(NamedTuple):
    """As a `Forest` of one tree, with each drawn row and the leaf that it fell in."""

    feature: NDArray
    threshold: NDArray
    child: NDArray
    rows: NDArray
    leaf: NDArray


def grow_forest(
    codes: NDArray, filler: NDArray, targets: NDArray, features: NDArray, leaf_size: int, keys: NDArray
) -> tuple[Forest, NDArray, NDArray]:
    """A bagged tree for each key, on codes of shape (rows, features) and targets of shape (rows, outputs).

    Each split is the best over a random √n of the n `features`. Also returns each drawn row, and the leaf it fell in.
    """
    size, outputs = targets.shape
    tried = round(len(features) ** 0.5)
    most_nodes = 2 * (size // leaf_size) + 1

    def grow(key: int) -> _Tree:
        drawn = np.random.default_rng(key).integers(size, size=size)
        copies = np.bincount(drawn, minlength=size).astype(np.uint8)
        bag = _Bag(
            codes,
            filler,
            targets,
            copies,
            leaf_size,
            counts=np.zeros(BINS, int),
            sums=np.zeros((BINS, outputs), np.float32),
            side=np.zeros(outputs),
            spare=np.empty(size, np.uint32),
        )
        rows = np.flatnonzero(copies).astype(np.uint32)
        tree = _Tree(
            feature=np.zeros(most_nodes, np.uint16),
            threshold=np.empty(most_nodes, np.uint8),
            child=np.empty(most_nodes, np.uint32),
            rows=rows,
            leaf=np.empty_like(rows),
        )
        nodes = _grow(bag, features.copy(), tried, key, tree)
        return _Tree(
            feature=tree.feature[:nodes].copy(),
            threshold=tree.threshold[:nodes].copy(),
            child=tree.child[:nodes].copy(),
            rows=rows.repeat(copies[rows]),
            leaf=tree.leaf.repeat(copies[rows]),
        )

    trees = threaded(grow, keys)
    roots = np.cumsum([0] + [len(tree.child) for tree in trees[:-1]]).astype(np.uint32)
    forest = Forest(
        roots,
        feature=np.concatenate([tree.feature for tree in trees]),
        threshold=np.concatenate([tree.threshold for tree in trees]),
        child=np.concatenate([tree.child + root for tree, root in zip(trees, roots, strict=True)]),
    )
    rows = np.concatenate([tree.rows for tree in trees])
    leaves = np.concatenate([tree.leaf + root for tree, root in zip(trees, roots, strict=True)])
    return forest, rows, leaves


@fast_kernel
def _grow(bag: _Bag, features: NDArray, tried: int, key: int, tree: _Tree) -> np.int64:
    """Write the tree, sort its `rows` by their leaves, and write each one's `leaf`. Returns the number of nodes."""
    feature, threshold, child, rows, leaf = tree
    outputs = bag.targets.shape[1]
    spans = np.empty((len(child), 2), np.int64)  # each node's rows
    totals = np.zeros((len(child), outputs + 1))  # the sums of their targets, and their number
    pending = np.zeros(len(child), np.int64)
    mean = np.empty(outputs)
    spans[0, 0] = 0
    spans[0, 1] = len(rows)
    _add_up(bag, rows, totals[0])
    nodes = np.int64(1)
    waiting = np.int64(1)
    draws = np.int64(0)
    while waiting:
        waiting -= 1
        node = pending[waiting]
        start = spans[node, 0]
        stop = spans[node, 1]
        members = rows[start:stop]
        stride = (stop - start) // _SCORED_ROWS + 1
        scored = members[int(uniform(key, draws) * stride) :: stride]
        draws = draws + 1
        size = np.int64(0)
        for row in scored:
            size += bag.copies[row]
        for output in range(outputs):
            mean[output] = totals[node, output] / totals[node, outputs]
        can_split = size >= 2 * bag.leaf_size and _targets_differ(bag.targets, members)
        best_gain = 1e-6
        best_feature = np.int64(-1)
        best_threshold = np.int64(0)
        for at in range(len(features)):
            if not can_split or (at >= tried and best_feature >= 0):
                break
            other = at + int(uniform(key, draws) * (len(features) - at))
            draws = draws + 1
            features[at], features[other] = features[other], features[at]
            if outputs == 1:  # the compiler then removes the loops over them
                gain, cut = _best_cut(bag, features[at], scored, size, mean, np.int64(1))
            else:
                gain, cut = _best_cut(bag, features[at], scored, size, mean, outputs)
            if gain > best_gain:
                best_gain = gain
                best_feature = features[at]
                best_threshold = cut
        if best_feature < 0:
            threshold[node] = LEAF
            child[node] = node
            for at in range(start, stop):
                leaf[at] = node
            continue
        middle = start + _partition(bag, best_feature, best_threshold, members)
        feature[node] = best_feature
        threshold[node] = best_threshold
        child[node] = nodes
        spans[nodes, 0] = start
        spans[nodes, 1] = middle
        spans[nodes + 1, 0] = middle
        spans[nodes + 1, 1] = stop
        small = nodes
        large = nodes + 1
        if middle - start >= stop - middle:
            small, large = large, small
        _add_up(bag, rows[spans[small, 0] : spans[small, 1]], totals[small])
        for output in range(outputs + 1):
            totals[large, output] = totals[node, output] - totals[small, output]
        pending[waiting] = nodes + 1
        pending[waiting + 1] = nodes
        nodes = nodes + 2
        waiting = waiting + 2
    return nodes


@fast_inlined
def _best_cut(
    bag: _Bag, column: int, members: NDArray, size: int, mean: NDArray, outputs: int
) -> tuple[float, np.int64]:
    """The largest fall in squared error on one feature, and its threshold."""
    codes = bag.codes[:, column]
    filler = bag.filler[column]
    counts = bag.counts
    sums = bag.sums
    side = bag.side
    unusual = np.uint64(0)
    for row in members:
        bag.spare[unusual] = row
        unusual += np.uint64(codes[row] != filler)
    from_bottom = np.uint64(0)  # a bit for each bin that is used
    from_top = np.uint64(0)
    for row in bag.spare[:unusual]:
        code = codes[row]
        copies = bag.copies[row]
        counts[code] += copies
        from_bottom = from_bottom | _ONE << code
        from_top = from_top | _ONE << (_TOP - code)
        for output in range(outputs):
            sums[code, output] += np.float32(copies) * bag.targets[row, output]

    # Work inwards from each end, so that the filler's own bin is never needed.
    best_gain = 0.0
    best_cut = np.int64(0)
    for upwards in (True, False):
        if upwards:
            used = from_bottom
            before_filler = np.uint64(filler)
        else:
            used = from_top
            before_filler = _TOP - filler
        taken = 0
        bins = used & ((_ONE << before_filler) - _ONE)
        if not bins:
            continue
        for output in range(outputs):
            side[output] = 0
        while bins:
            code = lowest_bit(bins) if upwards else _TOP - lowest_bit(bins)
            bins = bins & (bins - _ONE)
            taken = taken + counts[code]
            counts[code] = 0
            spread = 0.0
            for output in range(outputs):
                side[output] += sums[code, output]
                sums[code, output] = 0
                spread += (side[output] - mean[output] * taken) ** 2
            leaves_enough = min(taken, size - taken) >= bag.leaf_size
            if leaves_enough & (spread * size > best_gain * taken * (size - taken)):
                best_gain = spread * size / (taken * (size - taken))
                best_cut = np.int64(code) if upwards else np.int64(code) - 1
    return best_gain, best_cut


@fast_lean_kernel
def _partition(bag: _Bag, column: int, threshold: int, members: NDArray) -> np.int64:
    """Move the members at or below the threshold to the front, keeping order. Returns how many they are."""
    low = np.uint64(0)
    high = np.uint64(0)
    for row in members:
        members[low] = row
        bag.spare[high] = row
        above = np.uint64(bag.codes[row, column] > threshold)
        low = low + _ONE - above
        high = high + above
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
