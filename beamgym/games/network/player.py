"""Plays an agent in the network."""

from numpy.typing import NDArray

from beamgym import keys
from beamgym.agent_errors import as_agent_error
from beamgym.games.network.simulator import NetworkSimulator
from beamgym.games.player import AnyPlayer


class NetworkPlayer(AnyPlayer):
    def move(self, simulator: NetworkSimulator) -> NDArray:
        """The agent's actions, checked."""
        if not simulator.state["slot"].any():
            self._reset(keys.derive_each(simulator.state["key"].copy(), keys.AGENT))
        actions = self._actions(simulator.observations())
        with as_agent_error(self.name, "act"):
            return simulator.checked(actions)
