"""Tracking: a game for each slot of a route, with a memory of earlier reports."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from beamgym.compiled import lean_kernel
from beamgym.envs.games import DRAWN, Games, Step, take_key
from beamgym.envs.rules import Rules, begin
from beamgym.keys import derive
from beamgym.radio.decibels import to_db
from beamgym.scenarios.table import SPLITS
from beamgym.scenarios.tracking import RouteTable, World
from beamgym.sites.routes import WALKER_SIZE, move, power_at

ACQUISITION_SLOTS = 10


class SlotGames(Games):
    """Keep a moving user on the best beam. Each slot is one search, in which only that slot's reports can serve.

    Actions:
        `Discrete(beams)`: the beam to probe. With `serve="chosen"`, one more step of each slot names the serving beam;
        otherwise the strongest report serves. `info["action_mask"]` marks the slot's unprobed beams, as advice.

    Observations:
        One value a beam: 0 if unprobed, −0.25 while it awaits its first report, and then 0.25 + (report − floor)/32 dB.
        Then the probes left in this round and in this slot, over 16, and 1 on the naming step. Then each beam's last
        report from an earlier slot (0 if none), and last 1/age of that report in slots. `decode` gives these in dB.

    Rewards:
        The last step of a slot earns −gap/10, has `gap_db`, `served_beam` and `best_beam` in its info, and shows the
        start of the next slot. Other steps earn 0.

    End:
        `truncated` after the last slot. The user walks on, so the last observation is one to bootstrap from.
    """

    plays, has_memory, pays_each_round, scores_rankings, usual_episodes = RouteTable, True, False, False, 200

    def __init__(self, table: RouteTable, rules: Rules, count: int) -> None:
        super().__init__(table, rules, count)
        self.world, self.slots = table.world, table.world.slots
        self.sweeps_db = np.zeros((count, self.beams), np.float32)  # each game's current slot
        self.walkers = np.zeros((count, WALKER_SIZE))
        self._heard_in_slot = np.zeros((count, self.beams), np.int32)
        self._split_key = int(self.world.split_keys[SPLITS.index(rules.split)])

    def start(self, which: NDArray, episode_keys: NDArray = DRAWN, users: NDArray = DRAWN) -> None:
        if len(users):
            raise ValueError("a route is chosen by its key alone: leave out the reset option user")
        _start_routes(self.state, which, episode_keys, self.memory)
        self.move_on(which)

    def move_on(self, which: NDArray) -> NDArray:
        state = self.state, self.history, self.walkers, self.sweeps_db, self.memory, self._heard_in_slot
        ended = np.empty(self.count, bool)
        _next_slot(self.world, self._split_key, self.packed, which, ended, *state)
        return ended

    def step(self, actions: Any, idle: NDArray) -> Step:
        step = super().step(actions, idle)
        if not step.outcome:
            return step
        truncated = self.move_on(step.scored)
        return Step(*self.observe(), step.rewards, self.nobody.copy(), truncated, step.scored, step.outcome)

    def step_one(self, beam: int) -> tuple[NDArray, float, bool, bool, dict[str, Any]]:
        observation, reward, over, truncated, info = Games.step_one(self, beam)
        if over:
            truncated = self.move_on(self.everyone).item()
            observations, masks = self.observe()
            observation, info["action_mask"] = observations[0], masks[0]
        return observation, reward, False, truncated, info

    def positions_m(self) -> NDArray:
        return self.world.positions_m(self.walkers)

    def circumstances(self) -> tuple[dict[str, NDArray], dict[str, NDArray]]:
        slots = self.state["slot"].copy()
        groups = {"acquisition": slots < ACQUISITION_SLOTS, "settled": slots >= ACQUISITION_SLOTS}
        return {"slot": slots, "block": self.state["key"].copy()}, groups

    def draw_users(self, count: int, seed: int) -> tuple[NDArray, NDArray]:
        return DRAWN, np.full(count, 1 / count)  # the key is the route


@lean_kernel
def _start_routes(games: NDArray, which: NDArray, episode_keys: NDArray, memory: NDArray) -> None:
    for i in range(len(games)):
        if which[i]:
            game = games[i]
            take_key(game, episode_keys, i)
            game.slot, game.distinct, memory[i, :] = -1, 0, 0


@lean_kernel
def _next_slot(
    world: World,
    split_key: int,
    packed: NDArray,
    which: NDArray,
    ended: NDArray,
    games: NDArray,
    history: NDArray,
    walkers: NDArray,
    sweeps_db: NDArray,
    memory: NDArray,
    heard_in_slot: NDArray,
) -> None:
    rules, beams = packed[0], sweeps_db.shape[1]
    for i in range(len(games)):
        game, sweep_db = games[i], sweeps_db[i]
        slot = game.slot + 1
        ended[i] = which[i] and slot == world.slots
        if not which[i]:
            continue
        last, recency, heard = memory[i, :beams], memory[i, beams:], heard_in_slot[i]
        for at in range(game.distinct):
            entry = history[i, at]
            last[entry.beam], heard[entry.beam] = entry.shown, game.slot
        for beam in range(beams):
            recency[beam] = np.float32(1) / np.float32(slot - heard[beam]) if last[beam] else np.float32(0)
        move(world.streets, derive(split_key, game.key), slot, world.stride_m, world.blocker_correlation, walkers[i])
        power_at(world.streets, world.links, walkers[i], sweep_db)
        to_db(sweep_db)
        best = 0
        for beam in range(rules.serving_beams):
            best = beam if sweep_db[beam] > sweep_db[best] else best
        begin(game, slot, i, max(sweep_db[best], rules.floor_db), best)
