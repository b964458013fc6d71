"""Picks all APs' beams and users together, from levels that are known or believed."""

import math

import numpy as np
from numpy.typing import NDArray

from beamgym.compiled import inlined, kernel
from beamgym.games.network.simulator import NetworkSimulator
from beamgym.games.network.spec import MAX_RATE, NetworkGame, Seats
from beamgym.games.receiver import NOBODY

_BEAMS_TRIED = 12  # of each user's strongest
_LEAST_GAIN = 1e-6


def genie(simulator: NetworkSimulator) -> NDArray:
    """The scheduler's actions on the true levels."""
    seats = simulator.game.decode(simulator.observations())
    true_db = simulator.table.sweeps_db[simulator.users()[seats.seated]]
    return simulator.game.action(*schedule(simulator.game, seats, true_db))


def schedule(
    game: NetworkGame, seats: Seats, levels_db: NDArray, newcomers_db: NDArray | None = None
) -> tuple[NDArray, NDArray]:
    """Each AP's beam and seat, as (networks, APs), for a large sum of weight × rate. An idle AP has the seat −1.

    A user weighs more as it waits, so that none starves, and as it nears its end, which frees the APs sooner.
    `levels_db` has a row for each seated user. With `newcomers_db`, one that has just come is taken to have any of
    those sweeps, and its own row says only which beams to try.
    """
    assert game.noise_power_db is not None
    networks, user_seats = np.nonzero(seats.seated)
    waited = seats.waited[seats.seated]
    file_size = game.rules.file_size
    weights = np.sqrt((waited + 0.2 * file_size) / (seats.left[seats.seated] + 0.4 * file_size))
    weakest_tried = max(game.serving_beams - _BEAMS_TRIED, 0)
    users, beams = np.nonzero(levels_db >= np.partition(levels_db, weakest_tried, axis=1)[:, weakest_tried, None])
    beams = beams[np.lexsort((-levels_db[users, beams], users))]  # of those at the cap, the strongest is to win
    links = np.column_stack([user_seats[users], *np.divmod(beams, game.ap_beams)])

    sweeps = np.ones(len(networks), int)
    if newcomers_db is not None:
        sweeps[waited == 0] = len(newcomers_db)
    owners = np.arange(len(networks)).repeat(sweeps)
    levels_db = levels_db[owners]
    if newcomers_db is not None:
        levels_db[waited[owners] == 0] = np.tile(newcomers_db, (int(np.sum(waited == 0)), 1))
    snr = np.exp((levels_db - game.noise_power_db) * (math.log(10) / 10), dtype=np.float32)
    snr = snr.reshape(len(owners), game.aps, game.ap_beams)

    chosen = np.tile([NOBODY, 0], (len(seats.seated), game.aps, 1))
    first_rows = networks[owners].searchsorted(np.arange(len(chosen) + 1))
    first_links = networks[users].searchsorted(np.arange(len(chosen) + 1))
    row_seats = user_seats[owners]
    row_weights = (weights / sweeps)[owners]
    for i in range(len(chosen)):
        rows = slice(first_rows[i], first_rows[i + 1])
        _climb(snr[rows], row_seats[rows], row_weights[rows], links[first_links[i] : first_links[i + 1]], chosen[i])
    return chosen[..., 1], chosen[..., 0]


@kernel
def _climb(snr: NDArray, seats: NDArray, weights: NDArray, links: NDArray, chosen: NDArray) -> None:
    """From silence, change the one AP whose change gains the most, until none gains.

    Each row of `snr` is a sweep, as (APs, beams), with its seat and its weight. `links` are the triples of a seat, an
    AP and a beam to try, and `chosen` gets each AP's seat and beam.
    """
    powers = np.zeros((len(snr), 2))  # each row's signal and interference
    value = 0.0
    while True:
        best = (NOBODY, NOBODY, 0)
        for tried in range(len(links) + len(chosen)):
            if tried < len(links):
                link = (links[tried, 0], links[tried, 1], links[tried, 2])
            else:
                link = (NOBODY, tried - len(links), 0)
            reached = 0.0
            for row in range(len(snr)):
                if powers[row, 0] or seats[row] == link[0]:
                    signal, interference = _changed(snr[row], seats[row], powers[row], chosen, link)
                    reached += weights[row] * min(math.log2(1 + signal / (1 + interference)), MAX_RATE)
            if reached > value + _LEAST_GAIN:
                value = reached
                best = link
        seat, ap, beam = best
        if ap == NOBODY:
            return
        for row in range(len(snr)):
            powers[row, 0], powers[row, 1] = _changed(snr[row], seats[row], powers[row], chosen, best)
        chosen[ap, 0] = seat
        chosen[ap, 1] = beam


@inlined
def _changed(
    snr: NDArray, own_seat: int, powers: NDArray, chosen: NDArray, link: tuple[int, int, int]
) -> tuple[float, float]:
    """A user's signal and interference, if this link took the place of its AP's."""
    seat, ap, beam = link
    signal = powers[0]
    interference = powers[1]
    if chosen[ap, 0] == own_seat:
        signal -= snr[ap, chosen[ap, 1]]
    elif chosen[ap, 0] != NOBODY:
        interference -= snr[ap, chosen[ap, 1]]
    if seat == own_seat:
        signal += snr[ap, beam]
    elif seat != NOBODY:
        interference += snr[ap, beam]
    return signal, interference
