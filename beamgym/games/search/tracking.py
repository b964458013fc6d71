"""Tracking: a search in each slot of a route, with a memory of earlier reports."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamgym.compiled import chunks, inlined, lean_kernel, threaded
from beamgym.games.search.moves import begin, shown
from beamgym.games.search.simulator import DRAWN, Simulator, Step, take_key
from beamgym.games.spec import Game
from beamgym.radio.covariances import Covariances, Lags, lag_weights
from beamgym.radio.decibels import to_db
from beamgym.sites.routes import WALKER_SIZE, X, Y, move, power_at
from beamgym.tables.routes import RouteTable, World, route_of
from beamgym.tables.splits import SPLITS
from beamgym.tables.table import SweepTable

ACQUISITION_SLOTS = 10
_GAMES_A_THREAD = 128


class TrackingSimulator(Simulator):
    """Keep a moving user on the best beam. Each slot is one search, in which only that slot's reports can serve.

    Actions:
        `Discrete(beams)`: the beam to probe. With `serve="chosen"`, one more step of each slot names the serving beam;
        otherwise the strongest report serves. `info["action_mask"]` marks the slot's unprobed beams, as advice.
        Probe-only beams are numbered after the serving ones. With `stop`, one more action, the last, ends a search.

    Observations:
        One value a beam: 0 if unprobed, −0.25 while it awaits its first report, −0.125 if the report left it out, and
        else 0.25 + (report − floor)/32 dB. Then the probes left in this round and in this slot, over 16, and 1 on the
        naming step. With `position_error_m`, then x and y over 100 m. Then each beam's last report from an earlier slot
        (0 if none), and last 1/age of that report in slots. `decode` gives these in dB and metres.

    Rewards:
        The last step of a slot earns −gap/10, has `gap_db`, `served_beam` and `best_beam` in its info, and shows the
        start of the next slot. With a `horizon`, these are of the slot that many later. Each probe and each round pays
        its price over 10.

    End:
        `truncated` after the last slot. The user walks on, so the last observation is one to bootstrap from.
    """

    def __init__(self, table: RouteTable, game: Game, count: int) -> None:
        super().__init__(table, game, count)
        self.world = table.town.worlds[SPLITS.index(game.rules.split)]
        # Each game has a ring of rows, for its current slot and for those as far as the horizon.
        self.sweeps_db = np.zeros((count * (game.horizon + 1), game.beams), np.float32)
        self.walkers = np.zeros((len(self.sweeps_db), WALKER_SIZE))
        self._walking_parts = chunks(count, _GAMES_A_THREAD)
        self._heard_in_slot = np.zeros((count, game.beams), np.int32)
        self._first_blocks = np.zeros(count, int)
        self._block_of_point = table.town.block_of_point
        self._town = table.town
        self._probes = table.probing_codebook
        if self._probes is not None:
            self._probe_weights = lag_weights(self._probes, table.town.panel).astype(np.complex64)

    def reset(self, which: NDArray, episode_keys: NDArray = DRAWN, users: NDArray = DRAWN) -> None:
        if len(users):
            raise ValueError("a route is chosen by its key alone: leave out the reset option user")
        _start_routes(self.state, which, episode_keys, self.context)
        self.move_on(which)
        if self._block_of_point is not None:
            corners = self.world.corners(self.walkers[self.state["row"][which]][:, [X, Y]])
            self._first_blocks[which] = self._block_of_point[corners[:, 0]]

    def move_on(self, which: NDArray) -> NDArray:
        def walk(part: slice) -> None:
            state = self.packed, which, self.state, self.history, self.context, self._heard_in_slot
            work = np.empty(self.world.links.work_shape, np.float32)
            _next_slot(self.world, *state, self.walkers, self.sweeps_db, work, part.start, part.stop)

        threaded(walk, self._walking_parts)
        if self._probes is not None and which.any():
            rows = self.state["row"][which]
            links = self._town.covariances(self.walkers[rows])
            power_mw = links.weighted(self._probe_weights) if isinstance(links, Lags) else links.powers(self._probes)
            self.sweeps_db[rows, self.game.serving_beams :] = to_db(power_mw)
        if self._tells_position:
            self._tell_positions(which)
        return which & (self.state["slot"] == self.game.slots)

    def step(self, actions: ArrayLike, idle: NDArray) -> Step:
        step = super().step(actions, idle)
        if not step.outcome:
            return step
        truncated = self.move_on(step.scored)
        return Step(*self.observe(), step.rewards, self.nobody.copy(), truncated, step.scored, step.outcome)

    def step_one(self, action: Any) -> tuple[NDArray, float, bool, bool, dict[str, Any]]:
        observation, reward, over, truncated, info = Simulator.step_one(self, action)
        if over:
            truncated = self.move_on(self.everyone).item()
            observations, masks = self.observe()
            observation = observations[0]
            info["action_mask"] = masks[0]
        return observation, reward, False, truncated, info

    def _links(self) -> tuple[Covariances, NDArray]:
        return self._town.covariances(self.walkers[self.state["row"]]), np.arange(self.count)

    def positions_m(self) -> NDArray:
        return self.world.positions_m(self.walkers[self.state["row"]])

    def whereabouts(self) -> dict[str, NDArray]:
        blocks = self.state["key"] if self._block_of_point is None else self._first_blocks
        return {"slot": self.state["slot"].astype(int), "block": blocks.copy()}

    def groups(self) -> dict[str, NDArray]:
        is_early = self.state["slot"] < ACQUISITION_SLOTS
        return {"acquisition": is_early, "settled": ~is_early}


def simulator_for(table: SweepTable, game: Game, count: int) -> Simulator:
    """`count` copies of the game, on users who stand or who move."""
    if isinstance(table, RouteTable):
        return TrackingSimulator(table, game, count)
    return Simulator(table, game, count)


@lean_kernel
def _start_routes(games: NDArray, which: NDArray, episode_keys: NDArray, context: NDArray) -> None:
    for i in range(len(games)):
        if which[i]:
            game = games[i]
            take_key(game, episode_keys, i)
            game.slot = -1
            game.distinct = 0
            context[i, :] = 0


@inlined
def _remember(rules: Any, game: Any, history: NDArray, context: NDArray, heard_in_slot: NDArray) -> None:
    """Put the slot's reports into the memory, and age it by one slot."""
    beams = len(heard_in_slot)
    slot = game.slot + 1
    last = context[-2 * beams : -beams]
    recency = context[-beams:]
    for at in range(game.distinct):
        entry = history[at]
        if entry.heard and entry.beam < beams:  # a steered probe is not remembered
            last[entry.beam] = shown(rules.floor_db, entry)
            heard_in_slot[entry.beam] = game.slot
    for beam in range(beams):
        recency[beam] = np.float32(1) / np.float32(slot - heard_in_slot[beam]) if last[beam] else np.float32(0)


@lean_kernel
def _next_slot(
    world: World,
    packed: NDArray,
    which: NDArray,
    games: NDArray,
    history: NDArray,
    context: NDArray,
    heard_in_slot: NDArray,
    walkers: NDArray,
    sweeps_db: NDArray,
    work: NDArray,
    start: int,
    stop: int,
) -> None:
    rules = packed[0]
    horizon = rules.horizon
    ring = horizon + 1
    for i in range(start, stop):
        if not which[i]:
            continue
        game = games[i]
        first_row = i * ring
        _remember(rules, game, history[i], context[i], heard_in_slot[i])
        slot = game.slot + 1
        route = route_of(world, game.key)
        first_unknown = slot + horizon if slot else 0
        for ahead in range(first_unknown, slot + ring):
            row = first_row + ahead % ring
            row_before = first_row + (ahead + horizon) % ring
            for column in range(WALKER_SIZE):
                walkers[row, column] = walkers[row_before, column]
            move(world.streets, route, ahead, world.stride_m, world.blocker_correlation, walkers[row])
            power_at(world.streets, world.links, walkers[row], work, sweeps_db[row])
            to_db(sweeps_db[row])
        scored_row = first_row + (slot + horizon) % ring
        best = 0
        best_db = sweeps_db[scored_row, 0]
        for beam in range(rules.serving_beams):
            if sweeps_db[scored_row, beam] > best_db:
                best = beam
                best_db = sweeps_db[scored_row, beam]
        begin(game, slot, first_row + slot % ring, scored_row, max(best_db, rules.floor_db), best)
