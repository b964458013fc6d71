"""Imagines a survey from the arrays' geometry alone, for an agent that has none."""

import math

import numpy as np
from numpy.typing import NDArray

from beamgym.games.spec import Game
from beamgym.radio import panel as panels
from beamgym.radio.decibels import to_db

_LINKS = 6000
_MAX_CELLS = 4_000_000
_CLUSTERS = 3
_RAYS = 3
_PEAK_DB = (-15, 55)  # of a link's first cluster, over the noise or the floor
_WEAKER_DB = (3, 30)  # the other clusters
_DEPRESSION = 0.2  # the mean sine of the angle under the horizon: most of the ground is far away
_LOG_SPREAD = (-2.3, -1)  # of a cluster's rays, in direction cosines
_MAX_ROWS = 8  # of a panel's elements
_MAX_COLUMNS = 64


def imagined_levels(game: Game, rng: np.random.Generator) -> NDArray:
    """Sweeps of independent links with a few clusters of rays each, in dB over the floor, as (users, beams)."""
    aps = game.layout.shape[0]
    panel, codebook = _panel_and_codebook(game)
    users = max(min(_LINKS // aps, _MAX_CELLS // game.beams), 8)
    rays = _rays(users, aps, panel, game.layout.zenith_deg is not None, rng)
    serving = np.square(abs(rays @ codebook.conj().T)).sum(axis=2).reshape(users, -1)
    if game.panel is None or game.probing_codebook is None:
        fading = rng.exponential(size=(users, game.beams - serving.shape[1]))
        probe_only = serving.mean(axis=1, keepdims=True) * fading
    else:
        probe_only = np.square(abs(rays @ game.probing_codebook.conj().transpose(1, 2, 0))).sum(axis=(1, 2))
    powers = np.hstack([serving, probe_only])
    if game.samples:  # the receiver's noise
        powers += 1
    base_db = 0.0 if game.noise_power_db is None else game.noise_power_db - game.floor_db
    return (to_db(powers) + base_db).astype(np.float32)


def _panel_and_codebook(game: Game) -> tuple[tuple[int, int], NDArray]:
    """The game's own. If it has none, its beams are taken for a grid of directions."""
    if game.panel is not None and game.codebook is not None:
        return game.panel, game.codebook
    rows = math.prod(game.layout.shape[1:-1])
    columns = game.layout.shape[-1]
    panel = (min(rows, _MAX_ROWS), min(columns, _MAX_COLUMNS))
    v, u = panels.grid_cosines((rows, columns))
    return panel, panels.steering(v, u, panel)


def _rays(users: int, aps: int, panel: tuple[int, int], knows_horizon: bool, rng: np.random.Generator) -> NDArray:
    """What each ray gives at each element, as (users, APs, rays, antennas)."""
    clusters = (users, aps, _CLUSTERS, 1)
    mean_v = -rng.exponential(_DEPRESSION, clusters) if knows_horizon else rng.uniform(-1, 0, clusters)
    spread = 10 ** rng.uniform(*_LOG_SPREAD, clusters)
    mean_u = rng.uniform(-1, 1, clusters)
    v = mean_v + spread * rng.standard_normal((users, aps, _CLUSTERS, _RAYS))
    u = mean_u + spread * rng.standard_normal((users, aps, _CLUSTERS, _RAYS))
    weaker_db = rng.uniform(*_WEAKER_DB, clusters)
    weaker_db[:, :, 0] = 0
    peak_db = rng.uniform(*_PEAK_DB, (users, aps, 1, 1))
    amplitudes = 10 ** ((peak_db - weaker_db) / 20) / math.sqrt(_RAYS)
    responses = panels.steering(v.ravel(), u.ravel(), panel).reshape(*v.shape, -1)
    rays = responses * amplitudes[..., None].astype(np.float32)
    return rays.reshape(users, aps, _CLUSTERS * _RAYS, -1)
