"""Counter-based randomness: a draw depends on its key alone, not on what was drawn before it or beside it."""

from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from beamgym.compiled import inlined, kernel

# What a key is used for. Two purposes never share draws.
EPISODE, USER, REPORT, AGENT, SPLIT, SURVEY, DEVICE, ROUTE, FAULT, CITY = range(1, 11)

_KNOTS = 4096
_NORMAL_QUANTILES = np.array(
    [NormalDist().inv_cdf(p) for p in np.linspace(0, 1, _KNOTS + 1).clip(1 / 2**15, 1 - 1 / 2**15)]
)
_NORMAL_MIDPOINTS = ((_NORMAL_QUANTILES[1:] + _NORMAL_QUANTILES[:-1]) / 2).astype(np.float32)


@inlined
def derive(key: int, index: int) -> np.int64:
    """A non-negative key made from `key` and `index`, with SplitMix64's finaliser."""
    z = np.uint64(key) * np.uint64(0xD1342543DE82EF95)
    z += (np.uint64(index) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(1))


@inlined
def uniform(key: int, index: int) -> float:
    """A draw from [0, 1)."""
    return (derive(key, index) >> 10) * 2.0**-53


@inlined
def normal(key: int, index: int) -> float:
    """A standard normal draw, interpolated in a table of quantiles that ends at ±4."""
    position = uniform(key, index) * _KNOTS
    knot = np.uint64(position)
    low = _NORMAL_QUANTILES[knot]
    return low + (position - knot) * (_NORMAL_QUANTILES[knot + np.uint64(1)] - low)


@inlined
def rough_normals(key: int, index: int) -> tuple[np.float32, np.float32]:
    """Two independent standard normal draws at under the cost of one, each being one of 4,096 values."""
    bits = derive(key, index)
    low_bits = np.uint64(bits) % np.uint64(_KNOTS)
    high_bits = np.uint64(bits >> 51)
    return _NORMAL_MIDPOINTS[low_bits], _NORMAL_MIDPOINTS[high_bits]


@kernel
def key_sequence(seed: int, purpose: int, count: int) -> NDArray:
    keys = np.empty(count, np.int64)
    for index in range(count):
        keys[index] = derive(derive(seed, purpose), index)
    return keys


@kernel
def derive_each(keys: NDArray, index: int) -> NDArray:
    derived = np.empty_like(keys)
    for row in range(len(keys)):
        derived[row] = derive(keys[row], index)
    return derived
