"""What the built-in agents share. Options are dataclass fields; so is fitted state (`init=False`), which is saved."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from beamgym.compiled import kernel
from beamgym.envs.observation import View, decode
from beamgym.envs.setting import rounds_of
from beamgym.keys import uniform
from beamgym.task import Task


@dataclass(eq=False)
class RoundAgent:
    """An agent that plans each round when it starts. The schedule is read off the observation, so any one will do."""

    one_shot: ClassVar[bool] = True
    fitted_on: dict[str, Any] = field(init=False, repr=False)

    @property
    def fitted(self) -> bool:
        return hasattr(self, "fitted_on")

    def learn(self, task: Task) -> None:
        """Set the learned fields."""

    def begin(self, view: View) -> None:
        """A game starts: an episode, or a slot."""

    def plan(self, view: View, count: int) -> NDArray:
        """The `count` beams of this round, as (episodes, count)."""
        raise NotImplementedError

    def estimate_db(self, view: View) -> NDArray:
        """What the agent takes each beam's level to be, when it has to name one."""
        return heard_db(view)

    def fit(self, task: Task) -> None:
        self.learn(task)
        self.fitted_on = task.description()

    def reset(self, keys: NDArray) -> None:
        self.keys = np.asarray(keys, np.int64)
        self._queue: list[NDArray] = []

    def view(self, obs: NDArray) -> View:
        if not self.fitted:
            raise ValueError(f"{type(self).__name__} is not fitted: call beamgym.fit(agent, env) first")
        return decode(obs, self.fitted_on["floor_db"], tracking=not self.one_shot)

    def act(self, obs: NDArray) -> NDArray:
        if not hasattr(self, "keys") or np.shape(obs)[:-1] != self.keys.shape:
            raise ValueError(
                "call reset(keys) with a seed for each episode, then act on an array of (episodes, features)"
            )
        if not self._queue:
            view = self.view(obs)
            if view.naming[0]:
                return self.estimate_db(view).argmax(axis=1)
            if not view.probed[0].any():
                self.probes = int(view.left[0])
                self.begin(view)
            self._queue = list(self.plan(view, int(view.left_in_round[0])).T[::-1])
        return self._queue.pop()


class RankingAgent(RoundAgent):
    """An agent whose estimate covers the beams that it has not probed."""

    def ranking(self, obs: NDArray) -> NDArray:
        return self.estimate_db(self.view(obs))


class BlindFirstAgent(RoundAgent):
    """An agent whose first probes use no reports."""

    def blind(self, beams: int, rounds: tuple[int, ...]) -> NDArray:
        """Those probes, as (episodes, probes), under what the schedule is taken to be."""
        raise NotImplementedError

    def directed(self, view: View, count: int) -> NDArray:
        raise NotImplementedError

    def plan(self, view: View, count: int) -> NDArray:
        made = self.probes - view.left[0]
        if made == 0:
            # An observation shows only the first round and the total, which may or may not be the fitted schedule's.
            rounds = rounds_of(self.fitted_on["options"]["probes"])
            if (rounds[0], sum(rounds)) != (count, self.probes):
                rounds = (count, self.probes - count) if count > 1 else (1,) * self.probes
            self._blind = self.blind(view.probed.shape[1], rounds)
        if made + count <= self._blind.shape[1]:
            return self._blind[:, made : made + count]
        return self.directed(view, count)


def leading_probes(rounds: tuple[int, ...], share: float) -> int:
    """As many whole rounds as fit in this share of the probes, and at least one."""
    ends = np.cumsum(rounds)
    return int(ends[ends <= share * ends[-1]].max(initial=rounds[0]))


def mean_gap_db(envs: Any, act: Callable[[NDArray], NDArray], seed: int) -> float:
    """The mean gap in dB over one episode of each copy of a vector environment."""
    observations, _ = envs.reset(seed=seed * envs.num_envs)
    gaps_db, over = [], False
    while not over:
        observations, _, terminated, truncated, infos = envs.step(act(observations))
        gaps_db += [infos["gap_db"].mean()] if "gap_db" in infos else []
        over = terminated[0] or truncated[0]
    return float(np.mean(gaps_db))


def heard_db(view: View) -> NDArray:
    return np.where(np.isnan(view.reports_db), -np.inf, view.reports_db)


def top_unprobed(scores: NDArray, probed: NDArray, count: int) -> NDArray:
    """Each row's `count` highest-scoring beams, unprobed ones first. Past the last beam it starts again."""
    if count == 1:
        barred = probed & ~probed.all(axis=1, keepdims=True)
        return np.where(barred, -np.inf, np.maximum(scores, -1e30)).argmax(axis=1, keepdims=True)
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
