"""What the network's built-in agents share."""

from dataclasses import dataclass
from typing import cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamgym.agents.base import BuiltIn
from beamgym.games.network.spec import NetworkGame, Seats
from beamgym.games.spec import Game


@dataclass(eq=False)
class Scheduler(BuiltIn):
    """An agent that chooses for all APs of a network."""

    plays = NetworkGame
    _episodes = None

    def begin(self, episodes: int) -> None:
        """A batch of episodes starts."""

    def choose(self, seats: Seats) -> tuple[NDArray, NDArray]:
        """Each AP's beam and seat, as (episodes, APs)."""
        raise NotImplementedError

    def reset(self, keys: ArrayLike, game: Game | None = None) -> None:
        super().reset(keys, game)
        self._game = cast(NetworkGame, game or self.fitted_on.game)
        self._episodes = np.size(keys)
        self.begin(self._episodes)

    def act(self, obs: NDArray) -> NDArray:
        """Choose the next slot's beams and users. Call `reset` first.

        Args:
            obs: (episodes, features), of whole networks.

        Returns:
            (episodes, APs) actions.
        """
        if np.shape(obs)[:-1] != (self._episodes,):
            raise ValueError(
                "call reset(keys) with a seed for each episode, then act on an array of (episodes, features)"
            )
        return self._game.action(*self.choose(self._game.decode(obs)))
