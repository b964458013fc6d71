"""Gives every kind of agent one face, and names the agent in whatever goes wrong."""

import inspect
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beamgym import keys
from beamgym.envs.observation import COUNTERS
from beamgym.envs.setting import Setting


class AgentError(ValueError):
    """An agent raised, or broke the rules."""


@contextmanager
def blaming(name: str, doing: str) -> Iterator[None]:
    try:
        yield
    except AgentError:
        raise
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        module = [*traceback.walk_tb(error.__traceback__)][-1][0].f_globals.get("__name__", "")
        ours = isinstance(error, ValueError) and module.startswith("beamgym.")
        cause = (
            str(error)
            if ours
            else f"{type(error).__name__}: {error} ({Path(frame.filename).name}, line {frame.lineno})"
        )
        raise AgentError(f"agent {name!r} failed to {doing}: {' '.join(cause.split())}") from error


def is_sb3_model(agent: Any) -> bool:
    return all(hasattr(agent, name) for name in ("predict", "observation_space", "action_space"))


class Player:
    """Plays an object with `act`, a Stable-Baselines3 model or a plain function on batches of episodes."""

    def __init__(self, name: str, agent: Any, setting: Setting) -> None:
        self.name, self.agent, self._beams = name, agent, setting.table.beams
        one_shot = getattr(agent, "one_shot", False)
        if hasattr(agent, "act"):
            self._act = lambda obs, masks: agent.act(obs)
        elif is_sb3_model(agent):
            self._act, one_shot = self._predict, agent.observation_space.shape == (self._beams + COUNTERS,)
            if getattr(agent.action_space, "n", None) != self._beams:
                raise AgentError(
                    f"agent {name!r} acts in {agent.action_space}, and this environment has {self._beams} beams"
                )
            self._masked = "action_masks" in inspect.signature(agent.predict).parameters
        elif callable(agent):
            self._act = lambda obs, masks: [agent(one) for one in obs]
        else:
            raise AgentError(f"agent {name!r} has no act method, and is not a function or a Stable-Baselines3 model")
        self._afresh = setting.tracking and one_shot
        self.ranks = hasattr(agent, "ranking") and setting.table.reference_beam is None and not setting.tracking

    def start_slot(self, episode_keys: NDArray, slot: int) -> None:
        if slot and not self._afresh:
            return
        self._state = None
        if hasattr(self.agent, "reset") and hasattr(self.agent, "act"):
            with blaming(self.name, "reset"):
                self.agent.reset(keys.derive_each(keys.derive_each(episode_keys, keys.AGENT), slot))

    def act(self, observations: NDArray, masks: NDArray) -> NDArray:
        if self._afresh:
            observations = observations[:, : self._beams + COUNTERS].copy()
        with blaming(self.name, "act"):
            actions = np.asarray(self._act(observations, masks))
        if actions.shape != (len(masks),) or actions.dtype.kind not in "iu":
            raise AgentError(
                f"agent {self.name!r} must return one integer beam for each episode, shape ({len(masks)},), "
                f"not {actions.dtype} of shape {actions.shape}"
            )
        if (outside := (actions < 0) | (actions >= self._beams)).any():
            raise AgentError(
                f"agent {self.name!r} chose beam {actions[outside][0]}, out of the range 0 to {self._beams - 1}"
            )
        return actions

    def rank_of_best(self, observations: NDArray, true_db: NDArray) -> NDArray:
        """Where the best beam stands in the agent's ranking, from 1."""
        with blaming(self.name, "rank the beams"):
            order = np.argsort(
                -np.reshape(self.agent.ranking(observations.copy()), true_db.shape), axis=1, kind="stable"
            )
        return 1 + np.take_along_axis(true_db, order, axis=1).argmax(axis=1)

    def _predict(self, observations: NDArray, masks: NDArray) -> NDArray:
        if normaliser := getattr(self.agent, "get_vec_normalize_env", lambda: None)():
            observations = normaliser.normalize_obs(observations)
        starts = np.full(len(masks), self._state is None)
        extra = {"action_masks": masks.astype(bool)} if self._masked else {}
        actions, self._state = self.agent.predict(observations, self._state, starts, deterministic=True, **extra)
        return actions
