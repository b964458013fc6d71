"""Draws the episodes that all agents of an evaluation meet."""

import numpy as np
from numpy.typing import NDArray

from beamgym import keys
from beamgym.games.fit_record import FitRecord
from beamgym.games.kind import Episodes
from beamgym.games.setting import Setting
from beamgym.tables.table import SweepTable

_NO_USERS = np.empty(0, np.int64)


def draw_episodes(setting: Setting, count: int, seed: int) -> Episodes:
    """In random order, so that an episode's place in a batch tells nothing about its user."""
    episode_keys = keys.key_sequence(seed, keys.EPISODE, count)
    if not setting.kind.draws_users(setting.game()):
        return Episodes(episode_keys, _NO_USERS, np.full(count, 1 / count))
    users, weights = _by_strata(setting.table, setting.rules.split, count, seed)
    return Episodes(episode_keys, users, weights).part(episode_keys.argsort())


def draw_arrivals(setting: Setting, count: int, seed: int, earlier: FitRecord | None) -> Episodes:
    """Up to `count` episodes in the order in which a network meets them. No user comes twice, or was met `earlier`."""
    table = setting.table
    split = setting.rules.split
    if setting.kind.draws_users(setting.game()):
        rng = np.random.default_rng([seed, keys.USER])
        users, weights = table.population(split, rng)
        order = rng.permutation(len(users))
        arrivals = Episodes(keys.key_sequence(seed, keys.EPISODE, len(users)), users[order], weights[order])
    else:
        enough = count + (earlier.online_episodes if earlier else 0)
        arrivals = Episodes(keys.key_sequence(seed, keys.EPISODE, enough), _NO_USERS, np.ones(enough))
    if earlier and earlier.met:
        arrivals = arrivals.part(~table.known_episodes(earlier.met, split, arrivals.keys, arrivals.users))
    arrivals = arrivals.part(slice(count))
    return arrivals._replace(weights=arrivals.weights / arrivals.weights.sum())


def _by_strata(table: SweepTable, split: str, count: int, seed: int) -> tuple[NDArray, NDArray]:
    """Users and their weights. Each combination of groups is drawn in proportion to the root of its share."""
    pool = table.users(split)
    pool = pool[keys.key_sequence(seed, keys.USER, len(pool)).argsort()]
    pool_weights = table.weights_of(pool)
    stratum = np.zeros(len(pool), int)
    for members in table.groups.values():
        stratum = np.unique(2 * stratum + members[pool], return_inverse=True)[1]
    shares = np.bincount(stratum, pool_weights)
    if count < len(shares):
        raise ValueError(f"episodes must be at least {len(shares)} here, so that each group of users is met")
    edges = np.rint(np.sqrt(shares).cumsum() / np.sqrt(shares).sum() * (count - len(shares))).astype(int)
    # No user comes twice before all of its stratum have come once.
    sizes = 1 + np.diff(edges, prepend=0)
    drawn = np.concatenate([np.resize(np.flatnonzero(stratum == s), size) for s, size in enumerate(sizes)])
    weights = pool_weights[drawn] / np.bincount(drawn)[drawn]
    return pool[drawn], weights * (shares / np.bincount(stratum[drawn], weights))[stratum[drawn]]
