"""Makes an agent from its name, file or class, gives every kind one face, and names it in whatever goes wrong."""

import copy
import inspect
import os
import time
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beamgym import agents, checks, keys, user_code
from beamgym.agents.saving import load_agent
from beamgym.agents.sb3 import SB3Agent, is_sb3_model
from beamgym.describing import printable
from beamgym.games.setting import Setting
from beamgym.games.spec import Game

_AGENT_FILES = (".npz", ".mat", ".zip")


class AgentError(ValueError):
    """An agent raised, broke the rules, or cannot be scored fairly. The message names the agent and the cause.

    Example:
        >>> beamgym.evaluate(lambda obs: -1, "cell")
        Traceback (most recent call last):
        beamgym.evaluation.players.AgentError: agent '<lambda>' chose beam -1, out of the range 0 to 63
    """


@contextmanager
def blaming(name: str, doing: str) -> Iterator[None]:
    try:
        yield
    except AgentError:
        raise
    except (Exception, SystemExit) as error:
        frame, line = [*traceback.walk_tb(error.__traceback__)][-1]
        ours = isinstance(error, ValueError) and frame.f_globals.get("__name__", "").startswith("beamgym.")
        cause = (
            f"{error}"
            if ours
            else f"{type(error).__name__}: {error} ({Path(frame.f_code.co_filename).name}, line {line})"
        )
        raise AgentError(printable(f"agent {name!r} failed to {doing}: {' '.join(cause.split())}")) from error


def name_of(agent: Any) -> str:
    if isinstance(agent, str | os.PathLike):
        return str(agent)
    return getattr(agent, "__name__", type(agent).__name__)


def is_saved(agent: Any) -> bool:
    return isinstance(agent, str | os.PathLike) and str(agent).endswith(_AGENT_FILES)


def is_code(agent: Any) -> bool:
    """Whether it is anything but a built-in's name or a saved file."""
    return not isinstance(agent, str | os.PathLike) or (":" in str(agent) and not is_saved(agent))


@contextmanager
def opened_agent(name: str, agent: Any, options: dict[str, Any] | None = None) -> Iterator[tuple[Any, bool]]:
    """The agent behind a built-in's name, a saved file, `module:name`, `file.py:name`, a class or an object.

    Also whether it was made just now, and so cannot have been fitted. Use it within the block.
    """
    options = copy.deepcopy(options or {})
    with ExitStack() as stack:
        if is_saved(agent):
            agent = load_agent(agent)
        elif not is_code(agent):
            checks.known("agent (nor is it FILE.npz, module:name or file.py:name)", [str(agent)], agents.BUILT_IN)
            yield agents.make(agent, **options), True
            return
        elif isinstance(agent, str | os.PathLike):
            with blaming(name, "load"):
                agent = stack.enter_context(user_code.imported(str(agent)))
        is_new = inspect.isclass(agent)
        with blaming(name, "start"):
            if is_new:
                agent = agent(**options)
            elif isinstance(agent, SB3Agent):
                agent = replace(agent, **options)
            elif is_sb3_model(agent) and not hasattr(agent, "act"):
                agent = SB3Agent(agent, **options)
            elif options:
                raise ValueError(f"it is ready-made, so it takes no options: leave out {', '.join(options)}")
        yield agent, is_new


class Player:
    """Plays an object with `act`, or a plain function, on batches of episodes."""

    def __init__(self, name: str, agent: Any, setting: Setting) -> None:
        if not hasattr(agent, "act") and not callable(agent):
            raise AgentError(f"agent {name!r} has no act method, and is not a function or a Stable-Baselines3 model")
        self.name, self.agent, self._game = name, agent, Game(setting)
        self._act = getattr(agent, "act", lambda obs: [agent(one) for one in obs])
        self._one_shot_features = self._game.observation.one_shot.features
        self.deciding_s, self.decisions = 0.0, 0
        self.ranks = hasattr(agent, "ranking") and setting.table.reference_beam is None and setting.kind.scores_rankings

    def start_game(self, episode_keys: NDArray, slot: int) -> None:
        if hasattr(self.agent, "reset") and hasattr(self.agent, "act") and (self._one_shot or not slot):
            with blaming(self.name, "reset"):
                told = {"game": self._game} if "game" in user_code.parameters(self.agent.reset) else {}
                self.agent.reset(keys.derive_each(keys.derive_each(episode_keys, keys.AGENT), slot), **told)

    def act(self, observations: NDArray, moving: NDArray) -> NDArray:
        """The agent's actions. Those of the episodes that are not `moving` are not checked."""
        self.decisions += int(moving.sum())
        with self._deciding("act"):
            actions = np.asarray(self._act(self._as_seen(observations)))
        if actions.shape != (len(observations),) or actions.dtype.kind not in "iu":
            raise AgentError(
                f"agent {self.name!r} must return one integer beam for each episode, shape ({len(observations)},), "
                f"not {actions.dtype} of shape {actions.shape}"
            )
        last = self._game.observation.actions - 1
        if (outside := moving & ((actions < 0) | (actions > last))).any():
            raise AgentError(f"agent {self.name!r} chose beam {actions[outside][0]}, out of the range 0 to {last}")
        return actions

    def update(self, observations: NDArray) -> None:
        if hasattr(self.agent, "update"):
            with blaming(self.name, "update"):
                self.agent.update(self._as_seen(observations).copy())

    @property
    def predicts_after(self) -> int:
        """The probes before the confirming ones: the rounds of the agent's `set_b`, or else all but the last round."""
        ends = np.cumsum(self._game.rounds)
        if (set_b := getattr(self.agent, "set_b", None)) is None:
            return int(ends[:-1].max(initial=ends[0]))
        return int(ends[ends >= np.size(set_b)].min(initial=ends[-1]))

    def ranking(self, observations: NDArray) -> NDArray:
        """The agent's score for each serving beam."""
        with self._deciding("rank the beams"):
            scores = np.reshape(self.agent.ranking(self._as_seen(observations).copy()), (len(observations), -1))
            if scores.shape[1] not in (self._game.serving_beams, self._game.beams):
                raise ValueError(f"it must score each of the {self._game.serving_beams} beams, not {scores.shape[1]}")
            return scores[:, : self._game.serving_beams].astype(float)

    @contextmanager
    def _deciding(self, doing: str) -> Iterator[None]:
        started_s = time.perf_counter()
        with blaming(self.name, doing):
            yield
        self.deciding_s += time.perf_counter() - started_s

    def _as_seen(self, observations: NDArray) -> NDArray:
        return np.ascontiguousarray(observations[:, : self._one_shot_features]) if self._one_shot else observations

    @property
    def _one_shot(self) -> bool:
        return getattr(self.agent, "one_shot", False)
