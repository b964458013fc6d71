"""The native vector environment as a Stable-Baselines3 `VecEnv`."""

import time
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray
from stable_baselines3.common.vec_env import VecEnv

from beamgym.envs.vector import BeamVectorEnv


def make_sb3_env(env: Any, num_envs: int = 1, seed: int | None = None, **options: Any) -> VecEnv:
    """Make the native vector environment for Stable-Baselines3.

    Args:
        env: A short name, an id, or a scenario class or object.
        num_envs: The number of copies.
        seed: Copy i starts from seed + i.
        options: The rules, and the scenario's own options.

    Returns:
        A `VecEnv` with action masks and episode statistics.

    Example:
        >>> beamgym.make_sb3_env("dmimo", num_envs=4, probes=8).reset().shape
        (4, 323)
    """
    venv = BeamVecEnv(BeamVectorEnv(env, num_envs, AutoresetMode.SAME_STEP, **options))
    if seed is not None:
        venv.seed(seed)
    return venv


class BeamVecEnv(VecEnv):
    def __init__(self, envs: BeamVectorEnv) -> None:
        self.native = envs
        super().__init__(envs.num_envs, envs.single_observation_space, envs.single_action_space)
        self._started_s = time.time()

    def reset(self) -> NDArray:
        seeds = None if self._seeds[0] is None else self._seeds
        if any(each.keys() != self._options[0].keys() for each in self._options):
            raise ValueError("every copy needs the same reset options, each with its own value")
        options = {name: [each[name] for each in self._options] for name in self._options[0]}
        observations, infos = self.native.reset(seed=seeds, options=options)
        self._reset_seeds()
        self._reset_options()
        self._masks = infos["action_mask"]
        self._returns = np.zeros(self.num_envs)
        self._lengths = np.zeros(self.num_envs, int)
        return observations

    def step_async(self, actions: NDArray) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[NDArray, NDArray, NDArray, list[dict[str, Any]]]:
        observations, rewards, terminated, truncated, batch = self.native.step(self._actions)
        self._masks = batch["action_mask"]
        self._returns += rewards
        self._lengths += 1
        # Stable-Baselines3 deep-copies infos, so the masks stay out of them.
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        for outcome in (batch, batch.get("final_info", {})):
            for name in outcome.keys() - {"action_mask", "final_obs", "final_info"}:
                for i in np.flatnonzero(outcome.get(f"_{name}", ())).tolist():
                    infos[i][name] = outcome[name].item(i)
        ended = terminated | truncated
        elapsed_s = round(time.time() - self._started_s, 6)
        for i in np.flatnonzero(ended).tolist():
            infos[i]["terminal_observation"] = batch["final_obs"][i]
            infos[i]["TimeLimit.truncated"] = not terminated[i]
            infos[i]["episode"] = {"r": self._returns.item(i), "l": self._lengths.item(i), "t": elapsed_s}
        self._returns[ended] = 0
        self._lengths[ended] = 0
        return observations, rewards.astype(np.float32), ended, infos

    def action_masks(self) -> NDArray:
        return self._masks.astype(bool).reshape(self.num_envs, -1)

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> list[Any]:
        if method_name == "action_masks":
            masks = self.action_masks()
            return [masks[i] for i in self._get_indices(indices)]
        return [getattr(self.native, method_name)(*args, **kwargs)] * len(list(self._get_indices(indices)))

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        value = getattr(self.native, attr_name)
        return [value[i] if attr_name == "true_sweep_db" else value for i in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        raise ValueError(f"cannot set {attr_name} on a running environment: pass options to make_sb3_env")

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        # Episode statistics are reported as by a Monitor, and saying so stops a needless warning.
        return [wrapper_class.__name__ == "Monitor" for _ in self._get_indices(indices)]

    def get_images(self) -> list[NDArray | None]:
        return list(self.native.render() or [None] * self.num_envs)

    def close(self) -> None:
        self.native.close()
