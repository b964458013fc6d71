"""The network through PettingZoo's parallel interface, with an agent for each AP."""

from typing import Any, ClassVar

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.spaces import Discrete, Space
from numpy.typing import NDArray
from pettingzoo import ParallelEnv

from beamgym.envs.face import METADATA
from beamgym.envs.single import BeamEnv
from beamgym.games.network.spec import NetworkGame

type Infos = dict[str, dict[str, Any]]
_OF_THE_API_TEST = "options"  # PettingZoo requires that this reset option be ignored


def parallel_env(env: Any, render_mode: str | None = None, **options: Any) -> ParallelEnv:
    """Make a PettingZoo environment, whose agents are `ap_0`, `ap_1` and so on.

    Each has a `Discrete` action, and sees the queue and its own beams' reports. All get the same reward. `state()` is
    the whole network's observation, and each info has an `action_mask`. `game` and `decode` are as in Gymnasium's.

    Args:
        env: "network", or another name or id that is registered for that game.
        render_mode: None or "rgb_array".
        options: The rules, and the scenario's own options.

    Returns:
        The environment.

    Example:
        >>> env = beamgym.parallel_env("network", seats=8)
        >>> observations, infos = env.reset(seed=0)
        >>> env.decode(observations["ap_0"]).reports_db.shape, env.decode(env.state()).reports_db.shape
        ((8, 32), (8, 320))
    """
    return AccessPoints(BeamEnv(env, render_mode, **options))


class AccessPoints(ParallelEnv):
    metadata: ClassVar = METADATA | {"name": "beamgym_network_v0"}

    def __init__(self, whole: BeamEnv) -> None:
        game = whole.game
        if not isinstance(game, NetworkGame):
            raise ValueError(f"{whole.setting.name} has one agent: use gymnasium.make, or the network environment")
        self.game = game
        self.decode = game.decode
        self.render_mode = whole.render_mode
        self.possible_agents = [f"ap_{ap}" for ap in range(game.aps)]
        self.agents: list[str] = []
        self.state_space = whole.observation_space
        self.observation_spaces = {name: game.observation_space(game.ap_beams) for name in self.possible_agents}
        self.action_spaces = {name: Discrete(game.ap_actions) for name in self.possible_agents}
        self._whole = whole
        self._state: NDArray | None = None

    def observation_space(self, agent: str) -> Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Space:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[dict[str, NDArray], Infos]:
        """Start an episode. `options={"key": ...}` replays one of an evaluation."""
        options = {name: value for name, value in (options or {}).items() if name != _OF_THE_API_TEST}
        shown = self._show(*self._whole.reset(seed=seed, options=options))
        self.agents = list(self.possible_agents)
        return shown

    def step(
        self, actions: dict[str, Any]
    ) -> tuple[dict[str, NDArray], dict[str, float], dict[str, bool], dict[str, bool], Infos]:
        """Play one slot."""
        names = self.possible_agents
        if self.agents and actions.keys() != set(names):
            raise ValueError(f"give one action for each of {', '.join(names)}, not for {list(actions)}")
        state, reward, terminated, truncated, info = self._whole.step([actions[name] for name in self.agents])
        observations, infos = self._show(state, info)
        if truncated:
            self.agents = []
        rewards = dict.fromkeys(names, reward)
        return observations, rewards, dict.fromkeys(names, terminated), dict.fromkeys(names, truncated), infos

    def state(self) -> NDArray:
        """The observation of the whole network, for a central critic. It holds no true level."""
        if self._state is None:
            raise ResetNeeded("there is no state yet: call reset() first")
        return np.copy(self._state)

    def render(self) -> Any:
        return self._whole.render()

    def _show(self, state: NDArray, info: dict[str, Any]) -> tuple[dict[str, NDArray], Infos]:
        self._state = state
        observations = dict(zip(self.possible_agents, self.game.by_ap(state), strict=True))
        masks = zip(self.possible_agents, info["action_mask"], strict=True)
        return observations, {name: info | {"action_mask": mask} for name, mask in masks}
