"""The Gymnasium environment."""

import math
from operator import index
from typing import Any, ClassVar

import gymnasium
from gymnasium.error import ResetNeeded
from gymnasium.spaces import Discrete
from gymnasium.utils import RecordConstructorArgs
from numpy.typing import NDArray

from beamgym import checks
from beamgym.games.search.moves import NO_BEAM
from beamgym.games.setting import load_setting
from beamgym.games.spec import Game

METADATA: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 4}


class BeamEnv(gymnasium.Env):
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
        self.render_mode = checks.one_of("render_mode", render_mode, (None, "rgb_array"))
        setting = load_setting(scenario, **options)
        self.__doc__ = setting.manual
        self.setting = setting.without_scenario()
        self.game = Game(setting)
        self._games = setting.games(1)
        self.decode = self.game.decode
        self.action_space = Discrete(self._games.actions)
        self.observation_space = self.game.observation.space(self.game.probes)
        self._playing = self._seeded = False

    @property
    def true_sweep_db(self) -> NDArray:
        """The true RSRP of each beam for the current user, clipped at the floor. For plots, oracles and training."""
        return self._games.true_sweeps_db()[0]

    @property
    def position_m(self) -> NDArray | None:
        """Where the current user is, if the scenario knows."""
        positions_m = self._games.positions_m()
        return None if positions_m is None else positions_m[0]

    def action_masks(self) -> NDArray:
        """The mask as booleans, as sb3-contrib wants it. `action_space.sample` wants `info["action_mask"]`, of int8."""
        return self._games.observe()[1][0].view(bool)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray, dict[str, Any]]:
        """Start an episode. `options={"key": ..., "user": ...}` replays a row of an evaluation's episodes."""
        games = self._games
        if seed is not None or not self._seeded:
            seed = None if seed is None else checks.integer("seed", seed, 0)
            super().reset(seed=seed)
            games.seed(self.np_random.integers(2**63) if seed is None else seed % 2**63)
            self._seeded = True
        if options:
            games.replay(games.everyone, options)
        else:
            games.start(games.everyone)
        self._playing = True
        observations, masks = games.observe()
        return observations[0], {"action_mask": masks[0]}

    def step(self, action: Any) -> tuple[NDArray, float, bool, bool, dict[str, Any]]:
        """Probe a beam, or name one on the naming step."""
        games = self._games
        try:
            beam = index(action)
        except TypeError:
            raise games.bad_action(action) from None
        if not self._playing:
            raise ResetNeeded("there is no episode to step: call reset() first, and again after each episode ends")
        if not 0 <= beam < games.actions:
            raise games.bad_action(beam)
        step = games.step_one(beam)
        if step[2] or step[3]:
            self._playing = False
        return step

    def render(self) -> Any:
        """A picture of the game, as (height, width, 3) bytes. It shows the truth."""
        if self.render_mode is None:
            return None
        from beamgym.envs.rendering import render

        return render(self._games, 0)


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
