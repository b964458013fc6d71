"""Plays an agent in a search, and checks its answers."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beamgym import checks, keys
from beamgym.agent_errors import AgentError, as_agent_error
from beamgym.games.player import AnyPlayer
from beamgym.games.spec import Game
from beamgym.radio.probes import checked_weights
from beamgym.tables.table import SweepTable


class Player(AnyPlayer):
    def __init__(self, name: str, agent: Any, table: SweepTable, game: Game) -> None:
        super().__init__(name, agent, Game.of(table, game.rules, game.observation.steered > 0))
        self.ranks = self.hooks.ranking is not None and table.reference_beam is None and not game.observation.memory
        self.decisions = 0

    def start_search(self, episode_keys: NDArray, slot: int) -> None:
        if not slot or self.hooks.one_shot:
            self._reset(keys.derive_each(keys.derive_each(episode_keys, keys.AGENT), slot))

    def act(self, observations: NDArray, moving: NDArray) -> NDArray:
        """The agent's actions. Those of the episodes that are not `moving` are not checked."""
        self.decisions += int(moving.sum())
        actions = self._actions(self._as_seen(observations))
        if actions.dtype.kind == "c" or (actions.dtype.kind == "f" and actions.ndim == 2):
            return self._weights(actions, moving)
        if actions.shape != (len(observations),) or actions.dtype.kind not in "iu":
            raise AgentError(
                f"agent {self.name!r} must return one integer beam for each episode, shape ({len(observations)},), "
                f"not {actions.dtype} of shape {actions.shape}"
            )
        last = self._game.observation.actions - 1
        outside = moving & ((actions < 0) | (actions > last))
        if outside.any():
            raise AgentError(f"agent {self.name!r} chose beam {actions[outside][0]}, out of the range 0 to {last}")
        return actions

    def update(self, observations: NDArray) -> None:
        if self.hooks.update is not None:
            with as_agent_error(self.name, "update"):
                self.hooks.update(self._as_seen(observations).copy())

    @property
    def predicts_after(self) -> int:
        """The probes before the confirming ones: the rounds of the agent's `set_b`, or else all but the last round."""
        ends = np.cumsum(self._game.rounds)
        if self.hooks.set_b is None:
            return int(ends[:-1].max(initial=ends[0]))
        return int(ends[ends >= np.size(self.hooks.set_b)].min(initial=ends[-1]))

    def ranking(self, observations: NDArray) -> NDArray:
        """The agent's score for each serving beam."""
        with self._deciding("rank the beams"):
            scores = np.reshape(self.hooks.ranking(self._as_seen(observations).copy()), (len(observations), -1))
            if scores.shape[1] not in (self._game.serving_beams, self._game.beams):
                raise ValueError(f"it must score each of the {self._game.serving_beams} beams, not {scores.shape[1]}")
            return scores[:, : self._game.serving_beams].astype(float)

    def _weights(self, actions: NDArray, moving: NDArray) -> NDArray:
        """Complex weights must obey the hardware's rules. On those of a `Box`, the simulator imposes them."""
        game = self._game
        if not game.observation.steered:
            raise AgentError(
                f"agent {self.name!r} must return one integer beam for each episode, not {actions.dtype} of shape "
                f"{actions.shape}: to send weights, give its class steers = True"
            )
        assert game.aps is not None and game.panel is not None
        antennas = math.prod(game.panel)
        with as_agent_error(self.name, "steer"):
            if len(actions) != len(moving):
                raise ValueError(f"it must give weights for each of the {len(moving)} episodes, not {len(actions)}")
            if actions.dtype.kind == "c":
                checked_weights("its weights", actions[moving], game.aps, antennas)
                return actions.reshape(len(actions), game.aps, antennas)
            checks.stored_array("its action", actions, (len(moving), 2 * game.aps * antennas))
        return actions

    def _as_seen(self, observations: NDArray) -> NDArray:
        if self.hooks.one_shot:
            return np.ascontiguousarray(observations[:, : self._game.observation.one_shot.features])
        return observations
