"""The native vector environment."""

from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from beamgym import checks
from beamgym.envs.face import METADATA, Face


class BeamVectorEnv(Face, VectorEnv):
    """Many copies of an environment, stepped in one compiled call. Each ends and restarts by itself.

    After `reset(seed=s)`, copy i plays exactly as a single environment after `reset(seed=s + i)`.

    Args:
        scenario: A short name, an id, or a scenario class or object.
        num_envs: The number of copies.
        autoreset_mode: Gymnasium's "NextStep", "SameStep" or "Disabled".
        render_mode: None or "rgb_array".
        max_episode_steps: Truncates an episode after this many steps.
        options: The rules, and the scenario's own options.
    """

    def __init__(
        self,
        scenario: Any,
        num_envs: int = 1,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
        **options: Any,
    ) -> None:
        mode = autoreset_mode.value if isinstance(autoreset_mode, AutoresetMode) else autoreset_mode
        self.autoreset_mode = AutoresetMode(checks.one_of("autoreset_mode", mode, [m.value for m in AutoresetMode]))
        self.metadata = {**METADATA, "autoreset_mode": self.autoreset_mode}
        self.num_envs = checks.integer("num_envs", num_envs)
        self._most_steps = None if max_episode_steps is None else checks.integer("max_episode_steps", max_episode_steps)
        self._load(scenario, options, self.num_envs, render_mode)
        self.single_action_space = self.game.action_space()
        self.single_observation_space = self.game.observation_space()
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self._steps = np.zeros(self.num_envs, int)
        self._started = False
        self._ended: NDArray | None = None  # the copies that await a reset, if any do

    @property
    def true_sweep_db(self) -> NDArray:
        """The true RSRP as (copies, beams), clipped at the floor. For plots, oracles and training."""
        return self._simulator.true_sweeps_db()

    @property
    def scored_sweep_db(self) -> NDArray:
        """The same of the slot on which the serving beam is scored, which under a `horizon` is a later one."""
        return self._simulator.true_sweeps_db("scored_row")

    def action_masks(self) -> NDArray:
        """The masks as (copies, beams) booleans."""
        return self._simulator.observe()[1].reshape(self.num_envs, -1).view(bool)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[NDArray, dict[str, Any]]:
        """Start an episode in each copy, or only where the (copies,) booleans of `options["reset_mask"]` are true."""
        simulator = self._simulator
        options = dict(options or {})
        which = np.array(options.pop("reset_mask", simulator.everyone))
        if which.shape != (self.num_envs,) or which.dtype != bool:
            raise ValueError(
                f"reset_mask must be booleans of shape ({self.num_envs},), not {which.dtype} {which.shape}"
            )
        if not self._started and not which.all():
            raise ResetNeeded("reset every copy once before resetting some")
        self._seed(seed, which)
        self._reset(which, options)
        self._started = True
        self._steps[which] = 0
        self._ended = None if self._ended is None or which[self._ended].all() else self._ended & ~which
        observations, masks = simulator.observe()
        return observations, _infos(simulator.everyone, {"action_mask": masks})

    def step(self, actions: Any) -> tuple[NDArray, NDArray, NDArray, NDArray, dict[str, Any]]:
        """Play an action in each copy."""
        simulator = self._simulator
        restarting = self._ended
        if not self._started or (restarting is not None and self.autoreset_mode is AutoresetMode.DISABLED):
            raise ResetNeeded("a copy has no episode to step: call reset() first, with a reset_mask if only some do")
        if restarting is not None:
            simulator.reset(restarting)
        idle = simulator.nobody if restarting is None else restarting
        observations, masks, rewards, terminated, truncated, scored, outcome = simulator.step(actions, idle)
        infos = {"action_mask": masks, "_action_mask": simulator.everyone.copy()}
        if restarting is not None:
            self._ended = None
        if self._most_steps:
            self._steps += ~idle
            truncated |= self._steps >= self._most_steps
        elif not outcome:
            return observations, rewards, terminated, truncated, infos

        ended = terminated | truncated
        some_ended = np.count_nonzero(ended)
        if self._most_steps:
            self._steps[ended] = 0
        if some_ended and self.autoreset_mode is AutoresetMode.SAME_STEP:
            final_info = _infos(ended, {"action_mask": masks}) | _infos(scored & ended, outcome)
            final_obs = np.where(ended, np.fromiter(observations, object, self.num_envs), np.array(None))
            infos |= {"final_obs": final_obs, "_final_obs": ended.copy()} | _infos(ended, {"final_info": final_info})
            simulator.reset(ended)
            observations, infos["action_mask"] = simulator.observe()
            scored = scored & ~ended
        elif some_ended:
            self._ended = ended
        return observations, rewards, terminated, truncated, infos | _infos(scored, outcome)

    def render(self) -> Any:
        """A picture of each copy's game."""
        if self.render_mode is None:
            return None
        from beamgym.envs.rendering import render

        return tuple(render(self._simulator, i) for i in range(self.num_envs))

    def _seed(self, seed: Any, which: NDArray) -> None:
        if isinstance(seed, int | np.integer):
            super().reset(seed=checks.integer("seed", seed, 0))
            seed = range(seed, int(seed) + self.num_envs)
        if not self._started:
            self._simulator.seed(self.np_random.integers(2**63, size=self.num_envs))
        if seed is not None:
            if np.shape(seed) != (self.num_envs,):
                raise ValueError(f"seed must be a whole number, or a list of {self.num_envs}, not {seed!r}")
            copies = [i for i in np.flatnonzero(which).tolist() if seed[i] is not None]
            self._simulator.seed([checks.integer("seed", seed[i], 0) % 2**63 for i in copies], copies)


def _infos(which: NDArray, values: dict[str, Any]) -> dict[str, Any]:
    """Gymnasium's form: each value is zero where `which` is false, and `_name` says where it holds."""
    count = np.count_nonzero(which)
    infos: dict[str, Any] = {}
    if not count:
        return infos
    for name, value in values.items():
        if count < len(which) and isinstance(value, np.ndarray):
            value = (value.T * which).T
        infos[name] = value
        infos[f"_{name}"] = which.copy()
    return infos
