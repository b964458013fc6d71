"""Every game, by the name that the registry and stored results know it by."""

from collections.abc import Callable

from beamgym.games.kind import Kind
from beamgym.games.network.kind import Network
from beamgym.games.network.simulator import NetworkSimulator
from beamgym.games.search.kind import Search
from beamgym.games.search.simulator import Simulator
from beamgym.games.search.tracking import simulator_for

type AnySimulator = Simulator | NetworkSimulator

KINDS: dict[str, Kind] = {"search": Search(), "network": Network()}
SIMULATORS: dict[str, Callable[..., AnySimulator]] = {"search": simulator_for, "network": NetworkSimulator}
