"""Gives every kind of agent one face in the network."""

import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beamgym import keys, user_code
from beamgym.agent_errors import AgentError, as_agent_error
from beamgym.games.kind import AgentHooks
from beamgym.games.network.simulator import NetworkSimulator
from beamgym.games.network.spec import NetworkGame


class NetworkPlayer:
    """Plays an object with `act`, or a plain function, on batches of networks."""

    def __init__(self, name: str, agent: Any, game: NetworkGame) -> None:
        self.name = name
        self.hooks = AgentHooks(agent)
        if self.hooks.act is None and not callable(agent):
            raise AgentError(f"agent {name!r} has no act method, and is not a function or a Stable-Baselines3 model")
        self._game = game
        self._act = self.hooks.act or (lambda obs: [agent(one) for one in obs])
        self.deciding_s = 0.0

    def move(self, simulator: NetworkSimulator) -> NDArray:
        """The agent's actions, checked."""
        reset = self.hooks.reset
        if reset is not None and self.hooks.act is not None and not simulator.state["slot"].any():
            seeds = keys.derive_each(simulator.state["key"].copy(), keys.AGENT)
            with as_agent_error(self.name, "reset"):
                if "game" in user_code.parameters(reset):
                    reset(seeds, game=self._game)
                else:
                    reset(seeds)
        observations = simulator.observations()
        started_s = time.perf_counter()
        with as_agent_error(self.name, "act"):
            actions = np.asarray(self._act(observations))
            self.deciding_s += time.perf_counter() - started_s
            return simulator.checked(actions)
