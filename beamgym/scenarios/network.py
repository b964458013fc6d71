"""The users of a site, for the game in which many come at once."""

from dataclasses import dataclass

from beamgym.scenarios.dmimo import DMIMO


@dataclass(frozen=True, eq=False)
class Network(DMIMO):
    """Many users at once on a ray-traced site, with queues and interference. Levels are dBm.

    The users, their splits and their groups are those of `dmimo`. With `hotspot`, there are two more groups.

    Example:
        >>> gym.make("beamgym/Network-v0", load=10, seats=3).action_space.nvec.tolist() == [(3 + 1) * 32] * 10
        True
    """
