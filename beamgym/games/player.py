"""Gives every kind of agent one face, times it, and names it in its errors."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beamgym import user_code
from beamgym.agent_errors import AgentError, as_agent_error
from beamgym.games.kind import AgentHooks
from beamgym.games.spec import Game


class AnyPlayer:
    """Plays an object with `act`, or a plain function, on batches of episodes. The game is the agent's own copy."""

    def __init__(self, name: str, agent: Any, game: Game) -> None:
        self.name = name
        self.hooks = AgentHooks(agent)
        if self.hooks.act is None and not callable(agent):
            raise AgentError(f"agent {name!r} has no act method, and is not a function or a Stable-Baselines3 model")
        self._game = game
        self._act = self.hooks.act or (lambda obs: [agent(one) for one in obs])
        self.deciding_s = 0.0

    def _reset(self, seeds: NDArray) -> None:
        reset = self.hooks.reset
        if reset is None or self.hooks.act is None:
            return
        with as_agent_error(self.name, "reset"):
            if "game" in user_code.parameters(reset):
                reset(seeds, game=self._game)
            else:
                reset(seeds)

    def _actions(self, observations: NDArray) -> NDArray:
        with self._deciding("act"):
            return np.asarray(self._act(observations))

    @contextmanager
    def _deciding(self, action: str) -> Iterator[None]:
        started_s = time.perf_counter()
        with as_agent_error(self.name, action):
            yield
        self.deciding_s += time.perf_counter() - started_s
