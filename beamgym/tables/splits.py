"""Who is in which split."""

import numpy as np
from numpy.typing import NDArray

from beamgym import keys

SPLITS = ("train", "val", "test")
SPLIT_SHARES = (0.7, 0.1, 0.2)


def split_blocks(blocks: NDArray, split_seed: int, shares: tuple[float, ...] = SPLIT_SHARES) -> NDArray:
    """Deal whole blocks, in random order, to splits of about these shares of the users. No split stays empty."""
    _, block_of_user, sizes = np.unique(blocks, return_inverse=True, return_counts=True)
    if len(sizes) < len(shares):
        raise ValueError(f"{len(sizes)} rows, blocks or groups cannot fill {len(shares)} splits: bring more data")
    order = keys.key_sequence(split_seed, keys.SPLIT, len(sizes)).argsort()
    midpoints = (sizes[order].cumsum() - sizes[order] / 2) / sizes.sum() * sum(shares)
    splits = np.zeros(len(sizes), np.int8)
    start = 0
    for split, boundary in enumerate(np.cumsum(shares[:-1]), 1):
        start = np.clip(midpoints.searchsorted(boundary), start + 1, len(sizes) - len(shares) + split)
        splits[order[start:]] = split
    return splits[block_of_user]


def contiguous_blocks(rows: int) -> NDArray:
    """Rows are usually in time order and like their neighbours, so they are held out in 40 stretches."""
    return np.arange(rows) * 40 // rows
