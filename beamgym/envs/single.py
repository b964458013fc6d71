"""The Gymnasium environment."""

import math
from typing import Any, ClassVar

import gymnasium
from gymnasium.error import ResetNeeded
from gymnasium.utils import RecordConstructorArgs
from numpy.typing import NDArray

from beamgym import checks
from beamgym.envs.face import METADATA, Face
from beamgym.games.search.moves import NO_BEAM


class BeamEnv(Face, gymnasium.Env):
    """One scenario's game. `help(env.unwrapped)` shows that scenario's own manual, with its options.

    Args:
        scenario: A short name, an id, or a scenario class or object.
        render_mode: None or "rgb_array".
        options: The rules, and the scenario's own options.

    Attributes:
        game: What an agent may know of the game.
        decode: Reads an observation back in dB; see `Game.decode`.
    """

    metadata = METADATA

    def __init__(self, scenario: Any, render_mode: str | None = None, **options: Any) -> None:
        self._load(scenario, options, 1, render_mode)
        self.action_space = self.game.action_space()
        self.observation_space = self.game.observation_space()
        self._playing = False
        self._seeded = False

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        """Refuse an option here too, or a wrapper would take it."""
        self._refuse_option(name)
        return super().set_wrapper_attr(name, value, force=force)

    @property
    def true_sweep_db(self) -> NDArray:
        """The true RSRP of each beam for the current user, clipped at the floor. For plots, oracles and training."""
        return self._simulator.true_sweeps_db()[0]

    @property
    def position_m(self) -> NDArray | None:
        """Where the current user is, if the scenario knows."""
        positions_m = self._simulator.positions_m()
        return None if positions_m is None else positions_m[0]

    def action_masks(self) -> NDArray:
        """The mask as booleans, as sb3-contrib wants it. `action_space.sample` wants `info["action_mask"]`, of int8."""
        return self._simulator.observe()[1].ravel().view(bool)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray, dict[str, Any]]:
        """Start an episode. `options={"key": ..., "user": ...}` replays a row of an evaluation's episodes."""
        simulator = self._simulator
        if seed is not None or not self._seeded:
            seed = None if seed is None else checks.integer("seed", seed, 0)
            super().reset(seed=seed)
            simulator.seed(self.np_random.integers(2**63) if seed is None else seed % 2**63)
            self._seeded = True
        if options:
            self._reset(simulator.everyone, options)
        else:
            simulator.reset(simulator.everyone)
        self._playing = True
        observations, masks = simulator.observe()
        return observations[0], {"action_mask": masks[0]}

    def step(self, action: Any) -> tuple[NDArray, float, bool, bool, dict[str, Any]]:
        """Play one action; `help(env.unwrapped)` says what they are."""
        if not self._playing:
            raise ResetNeeded("there is no episode to step: call reset() first, and again after each episode ends")
        step = self._simulator.step_one(action)
        if step[2] or step[3]:
            self._playing = False
        return step

    def render(self) -> Any:
        """A picture of the game, as (height, width, 3) bytes. It shows the truth."""
        if self.render_mode is None:
            return None
        from beamgym.envs.rendering import render

        return render(self._simulator, 0)


class FullInfo(gymnasium.Wrapper, RecordConstructorArgs):
    """Gives every info the same keys, as recorders such as Minari need.

    Where a step has no outcome, `gap_db` is NaN, and `served_beam` and `best_beam` are −1.

    Args:
        env: A single environment.

    Example:
        >>> sorted(beamgym.FullInfo(gym.make("beamgym/DMIMO-v0")).reset()[1])
        ['action_mask', 'best_beam', 'gap_db', 'served_beam']
    """

    _NO_OUTCOME: ClassVar = {"gap_db": math.nan, "served_beam": NO_BEAM, "best_beam": NO_BEAM}

    def __init__(self, env: gymnasium.Env) -> None:
        RecordConstructorArgs.__init__(self)
        super().__init__(env)

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**arguments)
        return observation, self._NO_OUTCOME | info

    def step(self, action: Any) -> Any:
        *rest, info = self.env.step(action)
        return *rest, self._NO_OUTCOME | info
