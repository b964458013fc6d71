"""Which serving beams to probe, given each one's odds of being the best.

The likeliest few are often neighbours, which serve the same users. So each is chosen for what it adds to the others.
"""

import numpy as np
from numpy.typing import NDArray

from beamgym.agents.base import top_unprobed
from beamgym.tensors import Array, namespace

_MISS_DB = 22.0  # what a beam of another AP is taken to lose
_SCATTERED = 0.02  # of the best beam's gain, which other paths give any beam of its AP


def savings(codebook: NDArray, grids: tuple[NDArray, NDArray]) -> NDArray:
    """(best beam, beam of the same AP): the share of a miss that the second saves, from the beams' patterns."""
    gains = abs(codebook @ np.kron(*grids)) ** 2
    of_best = gains / (gains.max(axis=0) + 1e-12)
    saved = 1 + 10 * np.log10(of_best + _SCATTERED) / _MISS_DB
    territory = gains * of_best**4
    mean_saved = territory @ saved.T / (territory.sum(axis=1, keepdims=True) + 1e-12)
    np.fill_diagonal(mean_saved, 1)
    return mean_saved.astype(np.float32)


def confirming_beams(log_odds: Array, saved: Array, earlier: Array, count: int) -> Array:
    """(users, count) beams besides the `earlier` ones, while there are any. `log_odds` is (users, APs, beams)."""
    xp = namespace(log_odds)
    users = xp.arange(log_odds.shape[0])
    odds = xp.exp(log_odds)
    gains = (odds.reshape(-1, len(saved)) @ saved).reshape(odds.shape)
    have = xp.zeros_like(odds)  # what the beams so far save, if each is the best
    indices = xp.arange(odds.shape[1] * odds.shape[2])
    probed = (indices == earlier[..., None]).any(1)
    chosen = []
    for turn in range(earlier.shape[1] + count):
        if turn < earlier.shape[1]:
            beams = earlier[:, turn]
        else:
            beams = top_unprobed(gains.reshape(probed.shape), probed, 1)[:, 0]
            probed = probed | (indices == beams[:, None])
            chosen.append(beams)
        ap = beams // len(saved)
        have[users, ap] = xp.maximum(have[users, ap], saved.T[beams % len(saved)])
        gains[users, ap] = (odds[users, ap][:, None] @ (saved - have[users, ap][..., None]).clip(0))[:, 0]
    return xp.stack(chosen, 1)
