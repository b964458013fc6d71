"""Imagines a survey from the arrays' geometry alone, for an agent that has none."""

import math

import numpy as np
from numpy.typing import NDArray

from beamgym.games.spec import Game
from beamgym.radio import panel as panels
from beamgym.radio.decibels import to_db

_LINKS, _MAX_CELLS = 6000, 4_000_000
_CLUSTERS, _RAYS = 3, 3
_PEAK_DB = (-15, 55)  # of a link's first cluster, over the noise or the floor
_WEAKER_DB = (3, 30)  # the other clusters
_DEPRESSION = 0.2  # the mean sine of the angle under the horizon: most of the ground is far away
_LOG_SPREAD = (-2.3, -1)  # of a cluster's rays, in direction cosines
_MAX_PANEL = (8, 64)


def imagined_levels(game: Game, rng: np.random.Generator) -> NDArray:
    """Sweeps of independent links with a few clusters of rays each, in dB over the floor, as (users, beams)."""
    aps, grid = game.layout.shape[0], (math.prod(game.layout.shape[1:-1]), game.layout.shape[-1])
    panel, codebook = game.panel, game.codebook
    if panel is None or codebook is None:  # take the beams for a grid of directions
        panel = tuple(np.minimum(grid, _MAX_PANEL))
        codebook = panels.steering(*panels.grid_cosines(grid), panel)
    users = max(min(_LINKS // aps, _MAX_CELLS // game.beams), 8)
    clusters = (users, aps, _CLUSTERS, 1)
    v = rng.uniform(-1, 0, clusters) if game.layout.zenith_deg is None else -rng.exponential(_DEPRESSION, clusters)
    spread = 10 ** rng.uniform(*_LOG_SPREAD, clusters)
    v, u = np.array([v, rng.uniform(-1, 1, clusters)]) + spread * rng.standard_normal((2, users, aps, _CLUSTERS, _RAYS))
    weaker_db = rng.uniform(*_WEAKER_DB, clusters) * (np.arange(_CLUSTERS) > 0)[:, None]
    amplitudes = 10 ** ((rng.uniform(*_PEAK_DB, (users, aps, 1, 1)) - weaker_db) / 20) / math.sqrt(_RAYS)
    rays = panels.steering(v.ravel(), u.ravel(), panel).reshape(*v.shape, -1) * amplitudes[..., None].astype(np.float32)
    rays = rays.reshape(users, aps, _CLUSTERS * _RAYS, -1)

    serving = np.square(abs(rays @ codebook.conj().T)).sum(axis=2).reshape(users, -1)
    if game.panel is None or game.probing_codebook is None:
        probe_only = serving.mean(axis=1, keepdims=True) * rng.exponential(size=(users, game.beams - serving.shape[1]))
    else:
        probe_only = np.square(abs(rays @ game.probing_codebook.conj().transpose(1, 2, 0))).sum(axis=(1, 2))
    has_noise = bool(game.samples)
    base_db = 0.0 if game.noise_power_db is None else game.noise_power_db - game.floor_db
    return (to_db(np.hstack([serving, probe_only]) + has_noise) + base_db).astype(np.float32)
