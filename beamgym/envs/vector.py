"""The native vector environment."""

from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.spaces import Discrete
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from beamgym import checks
from beamgym.envs.games import make_games
from beamgym.envs.observation import View
from beamgym.envs.setting import Setting, load_setting
from beamgym.envs.single import METADATA

_MODES = (AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP)
_OUTCOME = {"gap_db": np.float64, "served_beam": np.int64, "best_beam": np.int64}


class BeamVectorEnv(VectorEnv):
    """Many copies of an environment, stepped in one compiled call.

    After `reset(seed=s)`, copy i plays exactly as a single environment after `reset(seed=s + i)`.
    Episodes all have one length, so the copies end together.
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
        self._everyone = np.ones(self.num_envs, bool)
        self._started = self._finished = False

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
        self._started, self._finished = True, False
        return self._shown(*self._games.observe())

    def step(self, actions: Any) -> tuple[NDArray, NDArray, NDArray, NDArray, dict[str, Any]]:
        if not self._started:
            raise ResetNeeded("there is no episode to step: call reset() first")
        games, tracking, count = self._games, self.setting.tracking, self.num_envs
        if self._finished:
            games.start()
            self._finished = False
            observations, infos = self._shown(*games.observe())
            return observations, np.zeros(count), np.zeros(count, bool), np.zeros(count, bool), infos

        observations, masks, rewards, over = games.step(actions)
        outcome = {name: games.state[name].astype(dtype) for name, dtype in _OUTCOME.items()} if over else {}
        if tracking:
            rewards = -outcome["gap_db"] / 10 if over else np.zeros(count)
        finished = over and not games.next_slot()
        if over and not finished:
            observations, masks = games.observe()
        observations, infos = self._shown(observations, masks, **outcome)
        if finished and self._same_step:
            final_obs = np.fromiter(observations, object, count)
            games.start()
            observations, infos = self._shown(*games.observe(), final_obs=final_obs, final_info=infos)
        self._finished = finished and not self._same_step
        terminated, truncated = np.zeros(count, bool), np.zeros(count, bool)
        if finished:
            (truncated if tracking else terminated)[:] = True
        return observations, rewards, terminated, truncated, infos

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        from beamgym.envs.rendering import render

        return tuple(render(self._games, i) for i in range(self.num_envs))

    def _shown(self, observations: NDArray, masks: NDArray, **infos: Any) -> tuple[NDArray, dict[str, Any]]:
        infos["action_mask"] = masks
        return observations, infos | {f"_{name}": self._everyone.copy() for name in infos}
