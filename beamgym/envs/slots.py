"""Tracking: a game for each slot of a route, with a memory of earlier reports."""

import numpy as np
from numpy.typing import NDArray

from beamgym.compiled import lean_kernel
from beamgym.envs.games import NONE, Games
from beamgym.envs.rules import FLOOR_DB, begin, next_key
from beamgym.envs.setting import Setting
from beamgym.keys import derive
from beamgym.radio.decibels import to_db
from beamgym.scenarios.table import SPLITS
from beamgym.scenarios.tracking import World
from beamgym.sites.routes import WALKER_SIZE, move, power_at


class SlotGames(Games):
    def __init__(self, setting: Setting, count: int) -> None:
        super().__init__(setting, count)
        assert setting.world is not None
        self.world, self.slots = setting.world, setting.world.slots
        self.sweeps_db = np.zeros((count, self.beams), np.float32)  # each game's current slot
        self.memory = np.zeros((count, 2 * self.beams), np.float32)  # the end of each observation
        self.walkers = np.zeros((count, WALKER_SIZE))
        self._heard_in_slot = np.zeros((count, self.beams), np.int32)
        self._split_key = int(self.world.split_keys[SPLITS.index(setting.options["split"])])

    def start(self, keys: NDArray = NONE, users: NDArray = NONE) -> None:
        if len(users):
            raise ValueError("a route is chosen by its key alone: leave out the reset option user")
        self.memory[:], self._slots_left = 0, self.slots
        _take_keys(self.state, keys)
        self.next_slot()

    def next_slot(self) -> bool:
        if not self._slots_left:
            return False
        self._slots_left -= 1
        state = self.state, self.history, self.walkers, self.sweeps_db, self.memory, self._heard_in_slot
        _next_slot(self.world, self._split_key, self.rules, *state)
        return True

    def _blank(self) -> tuple[NDArray, NDArray]:
        observations, masks = super()._blank()
        observations[:, -2 * self.beams :] = self.memory
        return observations, masks

    def positions_m(self) -> NDArray:
        return self.world.positions_m(self.walkers)


@lean_kernel
def _take_keys(games: NDArray, keys: NDArray) -> None:
    for i in range(len(games)):
        game = games[i]
        game.key = keys[i] if len(keys) else next_key(game)
        game.slot, game.distinct = -1, 0


@lean_kernel
def _next_slot(
    world: World,
    split_key: int,
    rules: NDArray,
    games: NDArray,
    history: NDArray,
    walkers: NDArray,
    sweeps_db: NDArray,
    memory: NDArray,
    heard_in_slot: NDArray,
) -> None:
    beams = sweeps_db.shape[1]
    for i in range(len(games)):
        game, sweep_db = games[i], sweeps_db[i]
        slot = game.slot + 1
        for at in range(game.distinct):
            entry = history[i, at]
            memory[i, entry.beam], heard_in_slot[i, entry.beam] = entry.shown, game.slot
        last, recency, heard = memory[i, :beams], memory[i, beams:], heard_in_slot[i]
        for beam in range(beams):
            recency[beam] = np.float32(1) / np.float32(slot - heard[beam]) if last[beam] else np.float32(0)
        move(world.streets, derive(split_key, game.key), slot, world.stride_m, world.blocker_correlation, walkers[i])
        power_at(world.streets, world.links, walkers[i], sweep_db)
        to_db(sweep_db)
        best = 0
        for beam in range(beams):
            best = beam if sweep_db[beam] > sweep_db[best] else best
        begin(game, slot, i, max(sweep_db[best], rules[FLOOR_DB]), best)
