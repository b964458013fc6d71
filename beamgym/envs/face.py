"""What the single and the vector environment share."""

import inspect
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beamgym import checks
from beamgym.games.kinds import SIMULATORS
from beamgym.games.search.simulator import DRAWN
from beamgym.games.setting import load_setting

METADATA: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 4}
_RESET_OPTIONS = ("key", "user")
_OF_MINARI = "minari_autoseed"  # its recorder passes this reset option on


class Face:
    """An environment on a simulator. Its options are fixed when it is made, so it refuses to be given others."""

    _options: frozenset[str] = frozenset()

    def _load(self, scenario: Any, options: dict[str, Any], copies: int, render_mode: str | None) -> None:
        self.render_mode = checks.one_of("render_mode", render_mode, (None, "rgb_array"))
        setting = load_setting(scenario, **options)
        self.setting = replace(setting, scenario=None)
        self.game = setting.game()
        self.decode = self.game.decode
        self._simulator = SIMULATORS[setting.game_name](setting.table, self.game, copies)
        manuals = [self._simulator.__doc__, setting.rules.__doc__]
        if setting.scenario is not None:
            manuals.insert(0, setting.scenario.__doc__)
        self.__doc__ = "\n\n".join(inspect.cleandoc(manual) for manual in manuals if manual)
        self._options = frozenset([*setting.options, "game", "setting"]) - set(dir(type(self)))

    def __setattr__(self, name: str, value: object) -> None:
        self._refuse_option(name)
        super().__setattr__(name, value)

    def _refuse_option(self, name: str) -> None:
        if name in self._options:
            raise ValueError(f"cannot set {name} on an environment that is made already: make a new one with it")

    def _reset(self, which: NDArray, options: dict[str, Any]) -> None:
        """Start the episodes that reset options ask for."""
        simulator = self._simulator
        for name in options:
            self._refuse_option(name)
        checks.known("key of reset's options", options.keys() - {_OF_MINARI}, _RESET_OPTIONS)
        keys, users = (self._for_each_copy(name, options) for name in _RESET_OPTIONS)
        if len(users) and not np.isin(users, simulator.pool).all():
            raise ValueError(f"user {options['user']} is not in the {self.game.rules.split} split: set split to match")
        simulator.reset(which, keys, users)

    def _for_each_copy(self, name: str, options: dict[str, Any]) -> NDArray:
        if name not in options:
            return DRAWN
        copies = self._simulator.count
        values = np.ravel(np.array(options[name], object)).tolist()
        if len(values) == 1:
            values *= copies
        return np.array(checks.integers(f"the reset option {name}", values, 0, copies, 2**63 - 1))
