"""A batch of games: the state that the single environment, the vector environment and the evaluator all drive."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from beamgym import checks
from beamgym.envs import rules
from beamgym.envs.observation import observation_space
from beamgym.envs.setting import Setting

NONE = np.empty(0, np.int64)


class Games:
    """One-shot games, each of which is a whole episode. They all have one length, so they start and end together."""

    slots = 1

    def __init__(self, setting: Setting, count: int) -> None:
        table = setting.table
        self.setting, self.count, self.beams = setting, count, table.beams
        self.space = observation_space(table.beams, sum(setting.rounds), setting.tracking)
        self.features = self.space.shape[0]
        self.rules = setting.rules
        self.sweeps_db = table.sweeps_db
        self.state = np.zeros(count, rules.GAME)
        self.history = np.zeros((count, sum(setting.rounds)), rules.HISTORY)
        self._pool = table.users(setting.options["split"])
        shares = np.empty(0) if table.weights is None else table.weights_of(self._pool).cumsum()
        shares[-1:] = 1
        self._draw = (self._pool, shares, table.best_db, table.best_beam)

    def seed(self, seeds: Any) -> None:
        self.state["seed"], self.state["episodes"] = seeds, 0

    def start(self, keys: NDArray = NONE, users: NDArray = NONE) -> None:
        """Start new episodes. Without `keys`, each game takes the next of its own sequence."""
        rules.start_games(self.state, keys, users, *self._draw)

    def replay(self, options: dict[str, Any]) -> None:
        """Start the episodes that reset options ask for. Other tools' options are left alone."""
        given = {}
        for name in ("key", "user"):
            if name in options:
                values = np.ravel(options[name])
                values = np.repeat(values, self.count) if len(values) == 1 else values
                given[f"{name}s"] = np.array(checks.integers(f"the reset option {name}", values, 0, self.count))
        if "users" in given and not np.isin(given["users"], self._pool).all():
            raise ValueError(
                f"user {options['user']} is not in the {self.setting.options['split']} split: set split to match"
            )
        self.start(**given)

    def step(self, actions: Any) -> tuple[NDArray, NDArray, NDArray, bool]:
        """Returns the observations, the masks, the rewards, and whether the games are now over."""
        beams = np.asarray(actions)
        if beams.shape != (self.count,) or beams.dtype.kind not in "iu":
            raise ValueError(
                f"actions must be integers of shape ({self.count},), not {beams.dtype} of shape {beams.shape}"
            )
        beams = np.ascontiguousarray(beams, np.int64)
        rewards, shown = np.empty(self.count), self._blank()
        phase = rules.step_all(self.rules, self.sweeps_db, self.state, self.history, beams, rewards, *shown)
        if phase < 0:
            raise self.bad_action(beams[(beams < 0) | (beams >= self.beams)][0].item())
        return *shown, rewards, phase == rules.OVER

    def next_slot(self) -> bool:
        """Move on from games that are over. Returns false if the episodes have no more."""
        return False

    def observe(self) -> tuple[NDArray, NDArray]:
        """The observations and the masks."""
        shown = self._blank()
        rules.show_all(self.rules, self.state, self.history, *shown)
        return shown

    def _blank(self) -> tuple[NDArray, NDArray]:
        return np.empty((self.count, self.features), np.float32), np.empty((self.count, self.beams), np.int8)

    def true_sweeps_db(self) -> NDArray:
        return np.maximum(self.sweeps_db[self.state["row"]], self.setting.table.floor_db)

    def positions_m(self) -> NDArray | None:
        positions_m = self.setting.table.positions_m
        return None if positions_m is None else positions_m[self.state["row"]]

    def bad_action(self, action: Any) -> ValueError:
        return ValueError(f"an action must be a beam index from 0 to {self.beams - 1}, not {action!r}")


def make_games(setting: Setting, count: int) -> Games:
    if not setting.tracking:
        return Games(setting, count)
    from beamgym.envs.slots import SlotGames

    return SlotGames(setting, count)
