"""A batch of searches: the state that the single environment, the vector environment and the evaluator all drive."""

from collections.abc import Callable
from functools import cached_property
from operator import index, itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamgym.compiled import THREADS, chunks, inlined, kernel, lean_kernel, threaded
from beamgym.games.observation import COUNTERS, METRES_PER_UNIT
from beamgym.games.receiver import HISTORY, told_positions_m
from beamgym.games.search.moves import GAME, OVER, begin, listen, play, show
from beamgym.games.search.steering import aim, covariances_of, impose_hardware
from beamgym.games.spec import Game
from beamgym.keys import EPISODE, USER, derive, uniform
from beamgym.radio.covariances import Covariances
from beamgym.tables.table import SweepTable

DRAWN = np.empty(0, np.int64)  # in place of keys or users: draw them
OUTCOME = {"gap_db": np.float64, "served_beam": np.int64, "best_beam": np.int64}
_CELLS_A_THREAD = 400_000  # of observations: fewer are written sooner than a thread wakes
_MAX_BYTES = 2**32
_outcome_of = itemgetter(*map((GAME.names or ()).index, OUTCOME))  # reading a game as one tuple is faster than by name


class Step(NamedTuple):
    """What a step gives each game. `outcome` is empty unless some were `scored`, and holds only for those."""

    observations: NDArray
    masks: NDArray
    rewards: NDArray
    terminated: NDArray
    truncated: NDArray
    scored: NDArray
    outcome: dict[str, NDArray]


class Simulator:
    """Probe a few beams, and end up on the best one.

    Actions:
        `Discrete(beams)`: the beam to probe. Probing a beam again draws a fresh error, and its reports are averaged.
        With `serve="chosen"`, one more step names the serving beam; otherwise the strongest report serves, and a tie
        goes to the beam probed first. `info["action_mask"]` and `action_masks()` mark the unprobed beams, as advice.
        Probe-only beams are numbered after the serving ones. With `stop`, one more action, the last, ends the search.
        An episode that ends without a serving beam is scored at the floor.
        With `steered`, the space is a `Box` of each element's real and imaginary weight, AP by AP. Elements keep their
        phases, and APs their shares of one AP's power. The last step serves the codebook's nearest beam.

    Observations:
        One value a beam: 0 if unprobed, −0.25 while it awaits its first report, −0.125 if the report left it out, and
        else 0.25 + (report − floor)/32 dB. Then the probes left in this round and in all, over 16, and 1 on the naming
        step. With `position_error_m`, then x and y over 100 m. With `steered`, then a value for each probe in turn.
        `decode` gives these in dB and metres.

    Rewards:
        The gap is the true RSRP of the best beam minus that of the serving one, both clipped at the floor. Each round,
        and the naming step, earns the change in −gap/10, and each probe and round pays its price over 10. So the return
        is −(gap + costs)/10. It uses the truth.

    End:
        `terminated` on the last step, whose info has `gap_db`, `served_beam` and `best_beam`.
    """

    def __init__(self, table: SweepTable, game: Game, count: int) -> None:
        _check_size(game, count)
        self.table = table
        self.game = game
        self.count = count
        self.features = game.observation.features
        self.actions = game.observation.actions
        self.packed = game.packed
        # For each number of probes made, how many are left in that round.
        self.schedule = np.array([*(left for size in game.rounds for left in range(size, 0, -1)), 0], np.int32)
        self.sweeps_db = table.sweeps_db
        self.state = np.zeros(count, GAME)
        self.history = np.zeros((count, game.probes), HISTORY)
        self.context = np.zeros((count, self.features - game.beams - COUNTERS), np.float32)  # position and memory
        self.everyone = np.ones(count, bool)
        self.nobody = np.zeros(count, bool)
        self._tells_position = game.observation.position
        self._work = np.zeros((count, 5))  # four numbers a game for `listen`, and one for a single action
        threads = min(max(count * self.features // _CELLS_A_THREAD, 1), THREADS)
        self._parts = chunks(count, -(-count // threads))
        self.pool = table.users(game.rules.split)
        shares = np.empty(0) if table.weights is None else table.weights_of(self.pool).cumsum()
        shares[-1:] = 1
        self._draw = (self.pool, shares, table.best_db, table.best_beam)
        self.sent = None  # the weights of the last steered probes
        if game.observation.steered:
            assert game.aps is not None and game.codebook is not None
            self._codebook = np.array(game.codebook, np.complex64, order="C")
            self.sent = np.zeros((count, game.aps, self._codebook.shape[1]), np.complex64)

    def seed(self, seeds: ArrayLike, which: slice | list[int] = slice(None)) -> None:
        self.state["seed"][which] = seeds
        self.state["episodes"][which] = 0

    def reset(self, which: NDArray, episode_keys: NDArray = DRAWN, users: NDArray = DRAWN) -> None:
        """Start new episodes where `which` is true. Without keys, each game takes the next of its own sequence."""
        _start(self.state, which, episode_keys, users, *self._draw)
        if self._tells_position:
            self._tell_positions(which)

    def play(self, actions: ArrayLike, idle: NDArray) -> tuple[NDArray, NDArray, NDArray, NDArray, int]:
        """Make a move in each game that is neither over nor `idle`.

        Returns the observations, the masks, the rewards, which games that move ended, and how many.
        """
        given = np.asarray(actions)
        if self.sent is not None and given.dtype.kind in "fc":
            beams = self.steer(given)
        else:
            beams = self._checked_beams(given, idle)
        results = *self._blank(), np.empty(self.count), np.empty(self.count, bool)
        by_game = self.state, self.history, self.context, self._work, beams, idle, *results
        return *results, sum(self._in_parts(_play_all, (self.packed, self.schedule, self.sweeps_db), by_game))

    def steer(self, actions: NDArray) -> NDArray:
        """Send complex weights, or a `Box`'s, under the hardware's rules. Returns the actions to play."""
        assert self.sent is not None
        if actions.dtype.kind == "c" and actions.shape == self.sent.shape:
            actions = np.ascontiguousarray(actions, np.complex64).view(np.float32).reshape(self.count, -1)
        if actions.dtype.kind != "f" or actions.shape != (self.count, 2 * self.sent[0].size):
            raise ValueError(
                f"an action must be {2 * self.sent[0].size} real numbers for each copy, two for each element of each "
                f"AP, not {actions.dtype} of shape {actions.shape[1:]}"
            )
        if not impose_hardware(np.ascontiguousarray(actions, np.float32), self.sent):
            raise ValueError("an action holds NaN or infinity")
        links, rows = self._links()
        beams = np.empty(self.count, np.int64)
        aim(self.state, self.sent, links.own_powers(rows, self.sent), self._codebook, self.game.beams, beams)
        return beams

    def move_on(self, which: NDArray) -> NDArray:
        """Begin the next game of these episodes, whose last one is over. Returns which of them have ended instead."""
        return which

    def step(self, actions: ArrayLike, idle: NDArray) -> Step:
        """One step of each episode."""
        observations, masks, rewards, over, ended = self.play(actions, idle)
        outcome = {name: self.state[name].astype(dtype) for name, dtype in OUTCOME.items()} if ended else {}
        return Step(observations, masks, rewards, over, self.nobody.copy(), over, outcome)

    def step_one(self, action: Any) -> tuple[NDArray, float, bool, bool, dict[str, Any]]:
        """`step` for a batch of one, in Gymnasium's form, at a third of the cost."""
        if self.sent is not None and np.ndim(action):
            beam = self.steer(np.asarray(action)[None]).item()
        else:
            try:
                beam = index(action)
            except TypeError:
                raise self.bad_action(action) from None
            if not 0 <= beam < self.actions:
                raise self.bad_action(beam)
        observation = np.empty(self.features, np.float32)
        mask = np.empty(self.actions, np.int8)
        reward, over = _play_one(
            self.packed,
            self.schedule,
            self.state,
            self.history,
            self.context,
            self.sweeps_db,
            self._work,
            beam,
            observation,
            mask,
        )
        info = {"action_mask": mask}
        if over:
            info["gap_db"], info["served_beam"], info["best_beam"] = _outcome_of(self.state.item(0))
        return observation, reward, over, False, info

    def observe(self) -> tuple[NDArray, NDArray]:
        """The observations and the masks."""
        shown = self._blank()
        self._in_parts(_show_all, (self.packed, self.schedule), (self.state, self.history, self.context, *shown))
        return shown

    def true_sweeps_db(self, row: str = "row") -> NDArray:
        """The levels that are probed or, with "scored_row", those that are scored."""
        return np.maximum(self.sweeps_db[self.state[row]], self.table.floor_db)

    def positions_m(self) -> NDArray | None:
        return None if self.table.positions_m is None else self.table.positions_m[self.state["row"]]

    def whereabouts(self) -> dict[str, NDArray]:
        """Columns that say who plays each game, among them the `block`."""
        users = self.state["row"].copy()
        return {"user": users, "block": self.table.blocks[users]}

    def groups(self) -> dict[str, NDArray]:
        """Which of the games are in each group."""
        return {name: members[self.state["row"]] for name, members in self.table.groups.items()}

    def bad_action(self, action: object) -> ValueError:
        allowed = f"a beam index from 0 to {self.game.beams - 1}"
        if self.game.rules.stop:
            allowed += f" or {self.game.beams} to stop"
        return ValueError(f"an action must be an integer, {allowed}, not {action!r}")

    def _checked_beams(self, beams: NDArray, idle: NDArray) -> NDArray:
        if beams.shape != (self.count,) or beams.dtype.kind not in "iu":
            raise ValueError(
                f"actions must be integers of shape ({self.count},), not {beams.dtype} of shape {beams.shape}"
            )
        beams = np.ascontiguousarray(beams, np.int64)
        if (bad := _first_bad(self.state, beams, idle, self.actions)) < self.count:
            raise self.bad_action(beams[bad].item())
        return beams

    def _links(self) -> tuple[Covariances, NDArray]:
        """Some covariances, and which of them each game's user has."""
        links, places = self._of_split
        return links, places[self.state["row"]]

    @cached_property
    def _of_split(self) -> tuple[Covariances, NDArray]:
        return covariances_of(self.table, self.game.rules.split)

    def _tell_positions(self, which: NDArray) -> None:
        true_m = self.positions_m()
        assert true_m is not None
        told_m = told_positions_m(self.packed, true_m[which], self.state["report_key"][which])
        self.context[which, :2] = told_m / METRES_PER_UNIT

    def _in_parts[Output](
        self, work: Callable[..., Output], shared: tuple[NDArray, ...], by_game: tuple[NDArray, ...]
    ) -> list[Output]:
        if len(self._parts) == 1:
            return [work(*shared, *by_game)]
        return threaded(lambda part: work(*shared, *(each[part] for each in by_game)), self._parts)

    def _blank(self) -> tuple[NDArray, NDArray]:
        return np.empty((self.count, self.features), np.float32), np.empty((self.count, self.actions), np.int8)


def _check_size(game: Game, count: int) -> None:
    observation_bytes = 4 * game.observation.features * 4  # its context, its two bounds, and the one that is returned
    ahead_bytes = 4 * game.beams * (game.horizon + 1)
    size = count * (observation_bytes + ahead_bytes + HISTORY.itemsize * game.probes)
    if size > _MAX_BYTES:
        raise ValueError(
            f"{count:,} copies with {game.beams:,} beams, {game.probes:,} probes and a horizon of {game.horizon} would "
            f"take {size / 2**30:,.1f} GiB, and the limit is {_MAX_BYTES // 2**30} GiB: lower num_envs"
        )


@inlined
def take_key(game: Any, episode_keys: NDArray, i: int) -> None:
    if len(episode_keys):
        game.key = episode_keys[i]
    else:
        game.key = derive(derive(game.seed, EPISODE), game.episodes)
        game.episodes += 1


@kernel
def _start(
    games: NDArray,
    which: NDArray,
    episode_keys: NDArray,
    users: NDArray,
    pool: NDArray,
    shares: NDArray,
    best_db: NDArray,
    best_beam: NDArray,
) -> None:
    """`shares` is cumulative over `pool`, or empty for equal ones."""
    for i in range(len(games)):
        if which[i]:
            take_key(games[i], episode_keys, i)
            draw = uniform(games[i].key, USER)
            drawn = pool[np.searchsorted(shares, draw, side="right") if len(shares) else int(draw * len(pool))]
            games[i].row = users[i] if len(users) else drawn
    for i in range(len(games)):  # in a pass of their own, the cache misses overlap
        if which[i]:
            user = games[i].row
            begin(games[i], 0, user, user, best_db[user], best_beam[user])


@lean_kernel
def _play_one(
    packed: NDArray,
    schedule: NDArray,
    games: NDArray,
    history: NDArray,
    context: NDArray,
    sweeps_db: NDArray,
    work: NDArray,
    beam: int,
    observation: NDArray,
    mask: NDArray,
) -> tuple[float, bool]:
    work = work.reshape(5, 1)
    game = games[0]
    actions = work[4].view(np.int64)
    actions[0] = beam
    listen(packed[0], sweeps_db, games, history, actions, work)
    reward = play(packed[0], schedule, sweeps_db, game, history[0], beam, work[0, 0])
    show(packed[0], schedule, game, history[0], context[0], observation, mask)
    return reward, game.phase == OVER


@lean_kernel
def _first_bad(games: NDArray, beams: NDArray, idle: NDArray, actions: int) -> int:
    """The first game whose action counts and is out of range, or else the number of games."""
    for i in range(len(games)):
        if not (0 <= beams[i] < actions or idle[i] or games[i].phase == OVER):
            return i
    return len(games)


@lean_kernel
def _play_all(
    packed: NDArray,
    schedule: NDArray,
    sweeps_db: NDArray,
    games: NDArray,
    history: NDArray,
    context: NDArray,
    work: NDArray,
    beams: NDArray,
    idle: NDArray,
    observations: NDArray,
    masks: NDArray,
    rewards: NDArray,
    over: NDArray,
) -> int:
    """Returns how many games ended."""
    rules = packed[0]
    work = work.reshape(5, len(games))
    ended = 0
    listen(rules, sweeps_db, games, history, beams, work)
    for i in range(len(games)):
        game = games[i]
        moves = not (idle[i] or game.phase == OVER)
        rewards[i] = play(rules, schedule, sweeps_db, game, history[i], beams[i], work[0, i]) if moves else 0.0
        over[i] = moves and game.phase == OVER
        ended += over[i]
        show(rules, schedule, game, history[i], context[i], observations[i], masks[i])
    return ended


@lean_kernel
def _show_all(
    packed: NDArray,
    schedule: NDArray,
    games: NDArray,
    history: NDArray,
    context: NDArray,
    observations: NDArray,
    masks: NDArray,
) -> None:
    for i in range(len(games)):
        show(packed[0], schedule, games[i], history[i], context[i], observations[i], masks[i])
