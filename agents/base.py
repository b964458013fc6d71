"""What the built-in agents share. Options are dataclass fields; so is fitted state (`init=False`), which is saved."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np
from gymnasium.vector import VectorEnv
from numpy.typing import ArrayLike, NDArray

from beamgym.compiled import kernel
from beamgym.games.fit_record import FitRecord
from beamgym.games.kind import AgentHooks
from beamgym.games.observation import ObservationLayout, View
from beamgym.games.spec import Game
from beamgym.keys import derive_each, uniform
from beamgym.options import Options
from beamgym.task import Task
from beamgym.tensors import Array, namespace

STOP = -1


@dataclass(eq=False)
class BuiltIn(Options):
    """An agent that can be saved. It is fitted once it has `fitted_on`."""

    plays: ClassVar[type[Game]] = Game
    one_shot: ClassVar[bool] = True
    uses_probe_only: ClassVar[bool] = False  # if not, it meets the serving beams alone
    plays_any_size: ClassVar[bool] = False  # if so, its `reset` checks the game, whose beams may be others
    fitted_on: FitRecord = field(init=False, repr=False)
    _told_layout = None  # that of the game that it was last reset for

    @property
    def fitted(self) -> bool:
        """Whether it has been fitted."""
        record = AgentHooks(self).fitted_on
        return record is not None and record.is_finished

    @property
    def starts_afresh(self) -> bool:
        """Whether a fit forgets all earlier ones, and reads its task at once. That is known only of beamgym's code."""
        return type(self).__module__.startswith("beamgym.")

    @property
    def layout(self) -> ObservationLayout:
        """That of the observations that it reads."""
        return replace(self._told_layout or self._fitted_layout, memory=not self.one_shot)

    @property
    def read_beams(self) -> int:
        """How many beams, from the first on, it knows of."""
        return self._fitted_layout.beams if self.uses_probe_only else self._fitted_layout.serving_beams

    def view(self, obs: NDArray) -> View:
        """Decode observations.

        Args:
            obs: (episodes, features).

        Returns:
            The view of the beams that the agent knows of.
        """
        layout = self.layout
        beams = self.read_beams
        view = layout.decode(obs)
        return view if layout.beams == beams else view.only(beams)

    def fit(self, task: Task) -> None:
        """Learn from a task, in place of whatever was learned before.

        Args:
            task: The game and its surveys.
        """
        self._refuse_other_game(task.game)
        earlier = AgentHooks(self).fitted_on
        self._told_layout = None
        if self.uses_probe_only or task.game.beams == task.game.serving_beams:
            self.learn(task)
        else:
            self.learn(task.with_probes(None))
        self.fitted_on = task.record() if self.starts_afresh else task.record(saw_all=True).after(earlier)
        self._told_layout = None

    def reset(self, keys: ArrayLike, game: Game | None = None) -> None:
        """Start a batch of episodes.

        Args:
            keys: (episodes,), an integer seed for each.
            game: The game to be played, `env.unwrapped.game`; by default the one that the agent was fitted for.
        """
        self._refuse_other_game(game)
        serving = self._fitted_layout.serving_beams
        read = self.read_beams
        if game and (game.serving_beams != serving or read not in (serving, game.beams)):
            advice = "fit a new one"
            if AgentHooks(self).codebook is not None:
                advice = "make it with codebook=agent.codebook"
            elif AgentHooks(self).probing_codebook is not None:
                advice = "make it with probing_beams=agent.probing_codebook"
            raise ValueError(f"the agent knows {read} beams, and this environment has {game.beams}: {advice}")
        if game and self.fitted_on.game and (other_beams := game.other_beams(self.fitted_on.game)):
            raise ValueError(f"the agent {other_beams}")
        self._told_layout = game.observation if game else None

    def as_played(self, game: Game | None = None) -> Game:
        """Put any beams of its own into a game, and room for any that it steers.

        Args:
            game: By default that of its fit.

        Returns:
            The game as this agent meets it.
        """
        own = AgentHooks(self)
        layout = self._with_own_beams(game.observation) if game else self._fitted_layout
        game = game or self.fitted_on.game
        assert game is not None
        return replace(
            game,
            observation=replace(layout, steered=game.probes) if own.steers else layout,
            probing_codebook=game.probing_codebook if own.probing_codebook is None else own.probing_codebook,
        )

    @property
    def _fitted_layout(self) -> ObservationLayout:
        if not self.fitted:
            raise ValueError(f"{type(self).__name__} is not fitted: call beamgym.fit(agent, env) first")
        return self._with_own_beams(self.fitted_on.layout)

    def _refuse_other_game(self, game: Game | None) -> None:
        if game and type(game) is not self.plays:
            raise ValueError("it is for the other game: sweeping and coordinated play the network, and the rest search")

    def _with_own_beams(self, layout: ObservationLayout) -> ObservationLayout:
        own = AgentHooks(self)
        serving = layout.serving_beams if own.codebook is None else len(own.codebook)
        probe_only = layout.beams - layout.serving_beams if own.probing_codebook is None else len(own.probing_codebook)
        return replace(layout, beams=serving + probe_only, serving_beams=serving)

    def learn(self, task: Task) -> None:
        """Set the learned fields."""

    def check(self, beams: int) -> None:
        """Raise `ValueError` unless the learned fields, as read from a file, suit this many beams."""


class Validated(BuiltIn):
    """An agent that is scored on validation users as it trains. If it is stopped, it is left at its best so far."""

    steps: int  # to train for
    curve: list[list[float]]  # at each validation: the steps done, and the scores in training and in validation
    on_validation: Callable[[int, float], None] | None = None  # set it, to hear the steps done and the score


@dataclass(eq=False)
class RoundAgent(BuiltIn):
    """An agent that plans each round when it starts."""

    _is_reset = False

    def begin(self, view: View) -> None:
        """A game starts: an episode, or a slot."""

    def plan(self, view: View, count: int) -> NDArray:
        """The `count` beams of this round, as (episodes, count). If `layout.stop`, a row may end in STOPs."""
        raise NotImplementedError

    def estimate_db(self, view: View) -> NDArray:
        """What the agent takes each beam's level to be, when it has to name one."""
        return heard_db(view)

    def reset(self, keys: ArrayLike, game: Game | None = None) -> None:
        super().reset(keys, game)
        self.keys = np.asarray(keys, np.int64)
        self._schedule = (game or self.fitted_on).rounds
        self._is_reset = True
        self._queue: list[NDArray] = []
        self._games = 0

    def act(self, obs: NDArray) -> NDArray:
        """Choose the next beam of each episode. Call `reset` first.

        Args:
            obs: (episodes, features), of episodes that are in step.

        Returns:
            (episodes,) beam indices.
        """
        if not self._is_reset or np.shape(obs)[:-1] != self.keys.shape:
            raise ValueError(
                "call reset(keys) with a seed for each episode, then act on an array of (episodes, features)"
            )
        if not self._queue:
            view = self.view(obs)
            searching = view.left > 0
            if not searching.any():  # the naming step, or a vector environment's step that only resets
                return self.estimate_db(view)[:, : self._fitted_layout.serving_beams].argmax(axis=1)
            first = searching.argmax()
            have_stopped = ~searching & ~view.naming & self.layout.stop
            if ((view.left != view.left[first]) & ~have_stopped).any():
                raise ValueError("the episodes of a batch must be in step: reset them together")
            if not view.probed[first].any():
                self.keys = derive_each(self.keys, self._games) if self._games else self.keys
                self.probes = int(view.left[first])
                self._games += 1
                self.begin(view)
            plan = self.plan(view, int(view.left_in_round[first]))
            if self.layout.stop:  # nothing may be left in the queue once all have stopped
                plan = np.where(searching[:, None], plan, STOP)
                plan = np.where(plan == STOP, self.layout.beams, plan)[:, : 1 + (plan != STOP).sum(axis=1).max()]
            self._queue = list(plan.T[::-1])
        return self._queue.pop()


class RankingAgent(RoundAgent):
    """An agent whose estimate covers the beams that it has not probed."""

    def ranking(self, obs: NDArray) -> NDArray:
        """Score every beam.

        Args:
            obs: (episodes, features).

        Returns:
            (episodes, beams), higher for the beams that are expected to be better.
        """
        return self.estimate_db(self.view(obs))


class BlindFirstAgent(RoundAgent):
    """An agent whose first probes use no reports."""

    def blind(self, beams: int, rounds: tuple[int, ...]) -> NDArray:
        """Those probes under this schedule, as (episodes, probes)."""
        raise NotImplementedError

    def directed(self, view: View, count: int) -> NDArray:
        """A later round's probes, as (episodes, count)."""
        raise NotImplementedError

    def begin(self, view: View) -> None:
        self._played: tuple[int, ...] = ()

    def plan(self, view: View, count: int) -> NDArray:
        made = sum(self._played)
        left = int(view.left[0])
        self._played += (count,)
        as_told = self._schedule[: len(self._played)] == self._played and sum(self._schedule) == self.probes
        if not as_told:  # an observation shows only this round and the total, so take the others to be as large
            self._schedule = (*self._played, *(min(count, rest) for rest in range(left - count, 0, -count)))
        if not made or not as_told:
            blind = self.blind(view.probed.shape[1], self._schedule)
            if made and not np.array_equal(blind[:, :made], self._blind[:, :made]):
                raise ValueError("this agent plans by the whole schedule: call reset(keys, env.unwrapped.game)")
            self._blind: NDArray = blind
        if made + count <= self._blind.shape[1]:
            return self._blind[:, made : made + count]
        return self.directed(view, count)


def leading_probes(rounds: tuple[int, ...], share: float = 0.67) -> int:
    """As many whole rounds as fit in this share of the probes, and at least one."""
    ends = np.cumsum(rounds)
    return int(ends[ends <= share * ends[-1]].max(initial=rounds[0]))


def mean_score_db(envs: VectorEnv, act: Callable[[NDArray], NDArray], seed: int) -> float:
    """The mean gap plus costs, in dB, over one episode of each copy of a vector environment."""
    observations, _ = envs.reset(seed=seed * envs.num_envs)
    totals_db = np.zeros(envs.num_envs)
    playing = np.ones(envs.num_envs, bool)
    games = 0
    while playing.any():
        observations, rewards, terminated, truncated, infos = envs.step(act(observations))
        totals_db -= 10 * rewards * playing
        games += int(np.sum(infos.get("_gap_db", False) & playing))
        playing &= ~(terminated | truncated)
    return float(totals_db.sum() / games)


def heard_db(view: View) -> NDArray:
    return np.where(np.isnan(view.reports_db), -np.inf, view.reports_db)


def last_slot_db(view: View, otherwise: float) -> NDArray | None:
    """When tracking, the last slot's reports, which all show only once the next has begun. None at a route's start."""
    if view.age is None or view.last_db is None or np.isinf(view.age).all():
        return None
    return np.where(view.age == 1, view.last_db, otherwise)


def top_unprobed(scores: Array, probed: Array, count: int) -> Array:
    """Each row's `count` highest-scoring beams, unprobed ones first. Past the last beam it starts again."""
    if count == 1:
        barred = probed & ~probed.all(axis=1, keepdims=True)
        return namespace(scores).where(barred, -np.inf, scores.clip(-1e30)).argmax(axis=1, keepdims=True)
    return np.lexsort((-scores, probed))[:, np.arange(count) % scores.shape[1]]


@kernel
def shuffled_beams(keys: NDArray, beams: int, count: int) -> NDArray:
    """For each key, the first `count` beams of its own random order. Past the last beam it starts again."""
    chosen = np.empty((len(keys), count), np.int64)
    for row in range(len(keys)):
        order = np.arange(beams)
        for at in range(count):
            if at < beams:
                other = at + int(uniform(keys[row], at) * (beams - at))
                order[at], order[other] = order[other], order[at]
            chosen[row, at] = order[at % beams]
    return chosen


def at_most(rows: NDArray, count: int, rng: np.random.Generator) -> NDArray:
    """A random subset, in order, if there are more rows than a learner can use."""
    return rows if len(rows) <= count else rows[np.sort(rng.choice(len(rows), count, replace=False))]
