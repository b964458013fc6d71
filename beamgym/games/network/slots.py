"""One slot of the network, compiled. `rules` is a record from `Game.packed`."""

import math

import numpy as np
from numpy.typing import NDArray

from beamgym.compiled import Record, kernel, record
from beamgym.games.network.spec import LEFT, MAX_RATE, RATE, SEATED, SLOTS_PER_UNIT, WAITED
from beamgym.games.observation import AT_FLOOR, DB_PER_UNIT, UNREPORTED
from beamgym.games.receiver import NOBODY, measure, report_rounds
from beamgym.keys import derive

NETWORK = record(
    ("seed", "i8"),
    ("episodes", "i8"),  # begun since that seed
    ("key", "i8"),
    ("slot", "i8"),
    ("arrived", "i8"),
)
ARRIVAL = record(
    ("slot", "i8"),
    ("user", "i8"),  # its row of the table
    ("in_hotspot", "?"),
    ("got", "f8"),  # of its file
    ("delay_slots", "f8"),  # so far; it stays 0 if the user found no seat
)


@kernel
def play_all(
    packed: NDArray,
    sweeps_db: NDArray,
    networks: NDArray,
    arrivals: NDArray,
    seats: NDArray,
    heard: NDArray,
    reports: NDArray,
    queue: NDArray,
    actions: NDArray,
    idle: NDArray,
) -> NDArray:
    """Play a slot in each network that is not `idle`, and return the rewards.

    `seats` hold numbers of arrivals. `reports` and `queue` are the parts of the observations, and `heard` counts how
    many reports each mean is of.
    """
    rules = packed[0]
    rewards = np.zeros(len(networks))
    for i in range(len(networks)):
        if idle[i]:
            continue
        ap_beams = rules.serving_beams // actions.shape[1]
        beams = actions[i] % ap_beams + np.arange(0, rules.serving_beams, ap_beams)
        rates = _rates(rules, sweeps_db, arrivals[i], seats[i], beams, actions[i] // ap_beams - 1)
        _deliver(rules, arrivals[i], seats[i], rates, heard[i], reports[i], queue[i])
        _hear(rules, sweeps_db, networks[i], arrivals[i], seats[i], beams, heard[i], reports[i])
        networks[i].slot += 1
        rewards[i] = -admit(packed, networks, arrivals, seats, queue, i) / rules.seats
    return rewards


@kernel
def admit(packed: NDArray, networks: NDArray, arrivals: NDArray, seats: NDArray, queue: NDArray, i: int) -> int:
    """Give this slot's arrivals in network `i` the first free seats, and show the queue. Returns its length."""
    rules = packed[0]
    network = networks[i]
    while network.slot < rules.slots and arrivals[i, network.arrived].slot == network.slot:
        for seat in range(rules.seats):
            if seats[i, seat] == NOBODY:
                seats[i, seat] = network.arrived
                break
        network.arrived += 1
    waiting = 0
    for seat in range(rules.seats):
        if seats[i, seat] != NOBODY:
            waiting += 1
            arrival = arrivals[i, seats[i, seat]]
            queue[i, seat, SEATED] = 1
            queue[i, seat, LEFT] = 1 - arrival.got / rules.file_size
            queue[i, seat, WAITED] = arrival.delay_slots / SLOTS_PER_UNIT
    return waiting


@kernel
def _rates(
    rules: Record, sweeps_db: NDArray, arrivals: NDArray, seats: NDArray, beams: NDArray, targets: NDArray
) -> NDArray:
    """Each seat's rate. Only an AP whose target is a seated user sends data."""
    rates = np.zeros(rules.seats)
    for seat in targets:
        if seat == NOBODY or seats[seat] == NOBODY:
            continue
        signal = 0.0
        interference = 0.0
        for ap, target in enumerate(targets):
            if target == NOBODY or seats[target] == NOBODY:
                continue
            snr = 10 ** ((np.float64(sweeps_db[arrivals[seats[seat]].user, beams[ap]]) - rules.noise_power_db) / 10)
            if target == seat:
                signal += snr
            else:
                interference += snr
        rates[seat] = min(math.log2(1 + signal / (1 + interference)), MAX_RATE)
    return rates


@kernel
def _deliver(
    rules: Record, arrivals: NDArray, seats: NDArray, rates: NDArray, heard: NDArray, reports: NDArray, queue: NDArray
) -> None:
    """A user who has its file leaves, and counts only the part of the slot that it needed."""
    for seat in range(rules.seats):
        if seats[seat] == NOBODY:
            continue
        arrival = arrivals[seats[seat]]
        left = rules.file_size - arrival.got
        if rates[seat] < left:
            arrival.got += rates[seat]
            arrival.delay_slots += 1
            queue[seat, RATE] = rates[seat] / MAX_RATE
        else:
            arrival.got = rules.file_size
            arrival.delay_slots += left / rates[seat]
            seats[seat] = NOBODY
            heard[seat] = 0
            reports[seat] = 0
            queue[seat] = 0


@kernel
def _hear(
    rules: Record,
    sweeps_db: NDArray,
    network: Record,
    arrivals: NDArray,
    seats: NDArray,
    beams: NDArray,
    heard: NDArray,
    reports: NDArray,
) -> None:
    """Each seated user reports the pilots, which do not interfere."""
    aps = len(beams)
    seated = np.flatnonzero(seats != NOBODY)
    levels_db = np.empty(len(seated) * aps)
    draws = np.empty((3, len(levels_db)), np.int64)
    for at, seat in enumerate(seated):
        user_key = derive(network.key, seats[seat])
        for ap in range(aps):
            levels_db[at * aps + ap] = sweeps_db[arrivals[seats[seat]].user, beams[ap]]
            draws[0, at * aps + ap] = user_key
            draws[1, at * aps + ap] = derive(user_key, network.slot)
            draws[2, at * aps + ap] = beams[ap]
    measure(rules, levels_db, draws[0], draws[1], draws[2])
    report_rounds(rules, levels_db, aps)
    for at, seat in enumerate(seated):
        for ap, beam in enumerate(beams):
            value = AT_FLOOR + (levels_db[at * aps + ap] - rules.floor_db) / DB_PER_UNIT
            if not math.isnan(value):
                heard[seat, beam] += 1
                reports[seat, beam] += (value - reports[seat, beam]) / heard[seat, beam]
            elif not heard[seat, beam]:
                reports[seat, beam] = UNREPORTED
