"""A batch of networks: the state that all three faces of the game drive."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamgym.games.network.slots import ARRIVAL, NETWORK, admit, play_all
from beamgym.games.network.spec import QUEUE_FEATURES, NetworkGame
from beamgym.games.receiver import NOBODY
from beamgym.games.search.simulator import DRAWN, Step
from beamgym.keys import EPISODE, derive
from beamgym.tables.table import SweepTable

_HOTSPOT_M = 15.0
_MAX_BYTES = 2**32


class NetworkSimulator:
    """Serve many users at once. They arrive at random with a file, take a seat, and leave when they have it.

    Actions:
        `MultiDiscrete`, with a number for each AP: its beam + `game.ap_beams` × (seat + 1), as `game.action` makes it.
        With the seat −1, or an empty one, the AP sends that beam's pilot alone. A user gets log₂(1 + SINR), up to 7.4.
        APs that send to one user add their powers, and other APs' data interferes. `info["action_mask"]` rules out
        the empty seats, as advice: it is (APs, actions), and `action_space.sample` takes it as a tuple.

    Observations:
        Every seated user reports the pilot of each AP's beam. For each seat and beam, the observation has
        0.25 + (mean report − floor)/32 dB; or 0 if the user has not heard it, or −0.125 if its reports left it out.
        Then each seat has 1 if it is taken, the share of the file that is left, the slots waited over 100, and the
        last slot's rate over 7.4. Last is the share of the episode that has passed. `decode` gives these in units.

    Rewards:
        Minus the share of the seats that are taken after the step.

    End:
        `truncated` after `slots` steps. That info has the `mean_throughput` and the `dropped_share` of the episode.
    """

    def __init__(self, table: SweepTable, game: NetworkGame, count: int) -> None:
        check_size(game, count)
        self.table = table
        self.game = game
        self.count = count
        self.pool = table.users(game.rules.split)
        self.everyone = np.ones(count, bool)
        self.nobody = np.zeros(count, bool)
        self.state = np.zeros(count, NETWORK)
        self.arrivals = np.zeros((count, most_arrivals(game)), ARRIVAL)
        self.seats = np.full((count, game.rules.seats), NOBODY)
        self.actions = np.zeros((count, game.aps), np.int64)  # the last ones
        self._heard = np.zeros((*self.seats.shape, game.serving_beams), np.int32)
        self._reports = np.zeros(self._heard.shape, np.float32)
        self._queue = np.zeros((*self.seats.shape, QUEUE_FEATURES), np.float32)

    def seed(self, seeds: ArrayLike, which: slice | list[int] = slice(None)) -> None:
        self.state["seed"][which] = seeds
        self.state["episodes"][which] = 0

    def reset(self, which: NDArray, episode_keys: NDArray = DRAWN, users: NDArray = DRAWN) -> None:
        """Start new episodes where `which` is true. Without keys, each takes the next of its own sequence."""
        if len(users):
            raise ValueError("an episode of the network has many users, and its key decides who: leave user out")
        for i in np.flatnonzero(which).tolist():
            network = self.state[i]
            if len(episode_keys):
                network["key"] = episode_keys[i]
            else:
                network["key"] = derive(derive(network["seed"], EPISODE), network["episodes"])
                network["episodes"] += 1
            network["slot"] = 0
            network["arrived"] = 0
            self._draw(self.arrivals[i], np.random.default_rng(network["key"]))
            self.seats[i] = NOBODY
            self.actions[i] = 0
            self._heard[i] = 0
            self._reports[i] = 0
            self._queue[i] = 0
            admit(self.game.packed, self.state, self.arrivals, self.seats, self._queue, i)

    def checked(self, actions: ArrayLike) -> NDArray:
        given = np.asarray(actions)
        if given.shape != self.actions.shape or given.dtype.kind not in "iu":
            raise ValueError(
                f"actions must be integers of shape {self.actions.shape}, one for each AP of each network, "
                f"not {given.dtype} of shape {given.shape}"
            )
        if given.min() < 0 or given.max() >= self.game.ap_actions:
            raise ValueError(
                f"an AP's action must be from 0 to {self.game.ap_actions - 1}, and these are from {given.min()} to "
                f"{given.max()}: make them with game.action(beams, seats)"
            )
        return given

    def play(self, actions: ArrayLike, idle: NDArray) -> NDArray:
        """Play a slot in each network that is not `idle`. Returns the rewards."""
        self.actions[:] = self.checked(actions)
        by_network = (
            self.state,
            self.arrivals,
            self.seats,
            self._heard,
            self._reports,
            self._queue,
            self.actions,
            idle,
        )
        return play_all(self.game.packed, self.table.sweeps_db, *by_network)

    def step(self, actions: ArrayLike, idle: NDArray) -> Step:
        """One step of each episode."""
        rewards = self.play(actions, idle)
        ended = self.state["slot"] == self.game.slots
        outcome = self._outcome() if np.count_nonzero(ended) else {}
        return Step(*self.observe(), rewards, self.nobody.copy(), ended, ended, outcome)

    def step_one(self, action: ArrayLike) -> tuple[NDArray, float, bool, bool, dict[str, Any]]:
        """`step` for a batch of one, in Gymnasium's form."""
        step = self.step(np.asarray(action)[None], self.nobody)
        info = {"action_mask": step.masks[0]} | {name: values.item() for name, values in step.outcome.items()}
        return step.observations[0], step.rewards.item(), False, step.truncated.item(), info

    def observe(self) -> tuple[NDArray, NDArray]:
        """The observations, and the masks as (networks, APs, actions)."""
        observations = self.observations()
        return observations, self.game.observation.mask(observations).view(np.int8).reshape(*self.actions.shape, -1)

    def observations(self) -> NDArray:
        parts = (self._reports, self._queue, self.state["slot"] / self.game.slots)
        return np.concatenate([part.reshape(self.count, -1) for part in parts], axis=1, dtype=np.float32)

    def users(self) -> NDArray:
        """Each seat's row of the table, or −1."""
        return np.where(self.seats == NOBODY, NOBODY, np.take_along_axis(self.arrivals["user"], self.seats, axis=1))

    def true_sweeps_db(self, row: str = "row") -> NDArray:
        """(networks, seats, beams), with NaN in the empty seats."""
        return self._by_seat(self.table.sweeps_db).clip(self.table.floor_db)

    def positions_m(self) -> NDArray | None:
        return None if self.table.positions_m is None else self._by_seat(self.table.positions_m)

    def _by_seat(self, column: NDArray) -> NDArray:
        users = self.users()
        return np.where(users[..., None] == NOBODY, np.nan, column[users])

    def _draw(self, arrivals: NDArray, rng: np.random.Generator) -> None:
        """A Poisson process. Whatever the load, the same users come in the same order."""
        rules = self.game.rules
        centre_draw = rng.random(1)
        time_draws, user_draws, hotspot_draws = rng.random((len(arrivals), 3)).T
        arrivals[:] = 0
        arrivals["slot"] = (-np.log1p(-time_draws).cumsum() * rules.file_size / rules.load).clip(max=rules.slots)
        arrivals["slot"][-1] = rules.slots  # it never comes, so the kernel stops at it
        arrivals["user"] = self._picked(self.pool, user_draws)
        arrivals["in_hotspot"] = hotspot_draws < rules.hotspot
        if rules.hotspot:
            assert self.table.positions_m is not None
            offsets_m = self.table.positions_m[self.pool] - self.table.positions_m[self._picked(self.pool, centre_draw)]
            near = self.pool[np.hypot(offsets_m[:, 0], offsets_m[:, 1]) <= _HOTSPOT_M]
            np.copyto(arrivals["user"], self._picked(near, user_draws), where=arrivals["in_hotspot"])

    def _picked(self, users: NDArray, draws: NDArray) -> NDArray:
        return users[self.table.weights_of(users).cumsum()[:-1].searchsorted(draws, "right")]

    def _outcome(self) -> dict[str, NDArray]:
        has_come = self.arrivals["slot"] < self.game.slots
        users = has_come.sum(axis=1).clip(1)
        return {
            "mean_throughput": throughputs(self.arrivals).sum(axis=1) / users,
            "dropped_share": (has_come & (self.arrivals["delay_slots"] == 0)).sum(axis=1) / users,
        }


def throughputs(arrivals: NDArray) -> NDArray:
    """What each user got, over the time that it spent. That is 0 for one that found no seat."""
    return arrivals["got"] / np.where(arrivals["got"] > 0, arrivals["delay_slots"], 1)


def most_arrivals(game: NetworkGame) -> int:
    """An episode has more with a chance of under 10⁻²⁰."""
    mean = game.slots * game.rules.load / game.rules.file_size
    return math.ceil(mean + 10 * math.sqrt(mean) + 30)


def check_size(game: NetworkGame, count: int) -> None:
    cell_bytes = 4 * 5 + 1  # a report's mean and count, its two bounds, the one that is returned, and its mask
    size = count * (game.rules.seats * game.serving_beams * cell_bytes + most_arrivals(game) * ARRIVAL.itemsize)
    if size > _MAX_BYTES:
        raise ValueError(
            f"{count:,} networks of {game.rules.seats:,} seats, {game.serving_beams:,} beams and "
            f"{most_arrivals(game):,} arrivals would take {size / 2**30:,.1f} GiB, and the limit is "
            f"{_MAX_BYTES // 2**30} GiB: ask for fewer copies, seats or slots"
        )
