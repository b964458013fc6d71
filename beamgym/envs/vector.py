"""The native vector environment."""

from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.spaces import Discrete
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from beamgym import checks
from beamgym.envs.games import NONE, make_games
from beamgym.envs.observation import View
from beamgym.envs.setting import Setting, load_setting
from beamgym.envs.single import METADATA

_MODES = (AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP)
_OUTCOME = {"gap_db": np.float64, "served_beam": np.int64, "best_beam": np.int64}


class BeamVectorEnv(VectorEnv):
    """Many copies of an environment, stepped in one compiled call.

    After `reset(seed=s)`, copy i plays exactly as a single environment after `reset(seed=s + i)`.
    `autoreset_mode` is Gymnasium's "NextStep" or "SameStep".
    """

    def __init__(
        self,
        scenario: str | Setting,
        num_envs: int = 1,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        mode = checks.one_of(
            "autoreset_mode", getattr(autoreset_mode, "value", autoreset_mode), [m.value for m in _MODES]
        )
        self.metadata = {**METADATA, "autoreset_mode": AutoresetMode(mode)}
        self.render_mode = checks.one_of("render_mode", render_mode, (None, "rgb_array"))
        self.num_envs = checks.integer("num_envs", num_envs)
        self.setting = load_setting(scenario, **options)
        checks.table_size("a batch of observations", self.num_envs, self.setting.table.beams)
        self._games = make_games(self.setting, self.num_envs)
        self.single_action_space = Discrete(self._games.beams)
        self.single_observation_space = self._games.space
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self._same_step = AutoresetMode(mode) is AutoresetMode.SAME_STEP
        self._to_restart = NONE
        self._started = False

    @property
    def true_sweep_db(self) -> NDArray:
        """The true RSRP as (copies, beams), clipped at the floor. For plots, oracles and training."""
        return self._games.true_sweeps_db()

    def decode(self, observations: NDArray) -> View:
        return self.setting.decode(observations)

    def action_masks(self) -> NDArray:
        return self._games.observe()[1].view(bool)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[NDArray, dict[str, Any]]:
        if options and "reset_mask" in options:
            raise ValueError("copies restart by themselves, all in step: leave out the reset option reset_mask")
        if isinstance(seed, int | np.integer):
            super().reset(seed=checks.integer("seed", seed, 0))
            seed = range(seed, int(seed) + self.num_envs)
        if seed is not None:
            self._games.seed([s % 2**63 for s in checks.integers("seed", seed, 0, self.num_envs)])
        elif not self._started:
            self._games.seed(self.np_random.integers(2**63, size=self.num_envs))
        self._games.replay(options or {})
        self._to_restart, self._started = NONE, True
        return self._observe()

    def step(self, actions: Any) -> tuple[NDArray, NDArray, NDArray, NDArray, dict[str, Any]]:
        if not self._started:
            raise ResetNeeded("there is no episode to step: call reset() first")
        games, tracking = self._games, self.setting.tracking
        rewards, finished, any_ended = games.step(actions)
        if len(self._to_restart):
            games.start(self._to_restart)
            self._to_restart = NONE
        outcome = {}
        if any_ended:
            for name, dtype in _OUTCOME.items():
                outcome[name], outcome[f"_{name}"] = (games.state[name] * finished).astype(dtype), finished.copy()
            finished = games.carry_on(finished)
            self._to_restart = np.flatnonzero(finished)
        if tracking:
            rewards = -outcome["gap_db"] / 10 if any_ended else np.zeros(self.num_envs)
        observations, infos = self._observe()
        infos.update(outcome)
        if self._same_step and len(self._to_restart):
            # Episodes all have one length, so every copy ends on this step.
            final = {"final_obs": np.fromiter(observations, object, self.num_envs), "final_info": infos}
            games.start(self._to_restart)
            self._to_restart = NONE
            observations, infos = self._observe()
            infos.update(final, _final_obs=finished.copy(), _final_info=finished.copy())
        never = np.zeros(self.num_envs, bool)
        return observations, rewards, never if tracking else finished, finished if tracking else never, infos

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        from beamgym.envs.rendering import render

        return tuple(render(self._games, i) for i in range(self.num_envs))

    def _observe(self) -> tuple[NDArray, dict[str, Any]]:
        observations, masks = self._games.observe()
        return observations, {"action_mask": masks, "_action_mask": np.ones(self.num_envs, bool)}
