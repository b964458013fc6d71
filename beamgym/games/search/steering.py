"""Steered probes, whose weights are chosen when they are sent. Weights are (games, APs, antennas), complex."""

import functools
import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from beamgym import checks
from beamgym.compiled import fast_lean_kernel, lean_kernel
from beamgym.games.search.moves import NAMING
from beamgym.radio.covariances import Covariances
from beamgym.radio.decibels import decibels
from beamgym.tables.table import SweepTable

_OFF = 1e-100  # under the square of any float32 but 0


@functools.lru_cache(maxsize=1)  # each batch of an evaluation, and each copy of an environment, asks again
def covariances_of(table: SweepTable, split: str) -> tuple[Covariances, NDArray]:
    """Those of a split's users, and where among them each row of the table is."""
    assert table.spatial is not None
    users = table.users(split)
    checks.table_size("the table of covariances", *table.spatial[users].real_shape())
    places = np.zeros(len(table.splits), np.int64)
    places[users] = np.arange(len(users))
    links = table.spatial[users].loaded()
    return replace(links, values=np.ascontiguousarray(links.values, np.complex64)), places


@lean_kernel
def impose_hardware(actions: NDArray, weights: NDArray) -> bool:
    """Turn (games, 2 · APs · antennas) real and imaginary parts into weights. Returns whether all are finite.

    Each element keeps its phase, or is off if it is 0. Each AP keeps its share of the power, and the sum becomes 1.
    """
    games, aps, antennas = weights.shape
    parts = actions.reshape(games, aps, 2 * antennas)
    sent = weights.view(np.float32)
    for game in range(games):
        total = _sum_of_squares(actions[game])
        if not math.isfinite(total):
            return False
        for ap in range(aps):
            _to_one_modulus(parts[game, ap], _sum_of_squares(parts[game, ap]) / max(total, _OFF), sent[game, ap])
    return True


@fast_lean_kernel
def _sum_of_squares(values: NDArray) -> float:
    total = 0.0
    for i in range(len(values)):
        total += np.float64(values[i]) ** 2
    return total


@fast_lean_kernel
def _to_one_modulus(parts: NDArray, share: float, sent: NDArray) -> None:
    on = 0
    for element in range(len(parts) // 2):
        real = np.float64(parts[2 * element])
        imaginary = np.float64(parts[2 * element + 1])
        power = real**2 + imaginary**2
        scale = 1 / math.sqrt(max(power, _OFF))
        sent[2 * element] = scale * real
        sent[2 * element + 1] = scale * imaginary
        on += int(power > 0)
    modulus = np.float32(math.sqrt(share / max(on, 1)))
    for i in range(len(sent)):
        sent[i] *= modulus


@lean_kernel
def aim(games: NDArray, weights: NDArray, powers: NDArray, codebook: NDArray, beams: int, actions: NDArray) -> None:
    """Give each game its probe's true level, and its action: a beam past all others, or on naming the nearest."""
    for i in range(len(games)):
        games[i].steered_db = decibels(powers[i])
        if games[i].phase == NAMING:
            actions[i] = _nearest_beam(weights[i], codebook)
        else:
            actions[i] = beams + 1 + games[i].probes


@fast_lean_kernel
def _nearest_beam(weights: NDArray, codebook: NDArray) -> int:
    nearest = 0
    most = 0.0
    for ap in range(len(weights)):
        for beam in range(len(codebook)):
            overlap = np.complex64(0)
            for element in range(codebook.shape[1]):
                overlap += codebook[beam, element].conjugate() * weights[ap, element]
            if overlap.real**2 + overlap.imag**2 > most:
                most = float(overlap.real**2 + overlap.imag**2)
                nearest = ap * len(codebook) + beam
    return nearest
