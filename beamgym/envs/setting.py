"""Turns an environment's name and options into a checked, loaded `Setting`."""

import functools
from dataclasses import dataclass, fields, replace
from importlib import import_module
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from beamgym import ENV_IDS, checks
from beamgym.envs import observation
from beamgym.envs.rules import pack_rules
from beamgym.scenarios.table import SPLITS, SweepTable
from beamgym.sites.site import bundled_sites

if TYPE_CHECKING:
    from beamgym.scenarios.tracking import World

MAX_PROBES = 65_536
_SCENARIO_CLASSES = {"dmimo": "DMIMO", "cell": "ImbalancedCell", "measured": "Measured", "tracking": "Tracking"}
_SHARED = {
    "probes": 16,
    "serve": "strongest",
    "split": "train",
    "split_seed": 0,
    "noise_db": 1.0,
    "step_db": 1.0,
    "floor_db": None,
}
_SHARED_EXCEPTIONS: dict[str, dict[str, Any]] = {
    "measured": {"noise_db": 0.0, "step_db": 0.0},
    "tracking": {"probes": 4},
}
_FILE_OPTIONS = ("site", "codebook", "channels", "data", "test_data")


@dataclass(frozen=True, eq=False)
class Setting:
    """A scenario and the rules to play it by."""

    name: str
    options: dict[str, Any]  # every option, defaults included
    table: SweepTable
    world: "World | None"  # tracking only

    def __post_init__(self) -> None:
        _check_shared(self.options)

    @property
    def env_id(self) -> str:
        return ENV_IDS[self.name]

    @property
    def tracking(self) -> bool:
        return self.world is not None

    @property
    def rounds(self) -> tuple[int, ...]:
        return rounds_of(self.options["probes"])

    @property
    def rules(self) -> NDArray:
        options = self.options
        return pack_rules(self.rounds, options["serve"], options["noise_db"], options["step_db"], self.table.floor_db)

    def changed(self, **options: Any) -> Self:
        """The same scenario under other `probes`, `serve`, `split`, `noise_db` or `step_db`."""
        checks.known("option", options, ("probes", "serve", "split", "noise_db", "step_db"))
        return replace(self, options={**self.options, **options})

    def decode(self, observations: NDArray) -> observation.View:
        return observation.decode(observations, self.table.floor_db, self.tracking)

    def described_options(self) -> dict[str, Any]:
        """The options as JSON, with arrays and objects reduced to a description."""
        return {name: describe(value) for name, value in self.options.items()}


def load_setting(env: "str | Setting", **options: Any) -> Setting:
    """`env` is an id or a short name."""
    if isinstance(env, Setting):
        return env.changed(**options)
    name = short_name(env)
    defaults = default_options(name)
    checks.known(f"{name} option", options, defaults)
    options = {**defaults, **options}
    _check_shared(options)
    own = {option: value for option, value in options.items() if option not in _SHARED}
    arguments = (name, options["split_seed"], options["floor_db"])
    world, table = (_load_cached if _is_built_in(own) else _load)(*arguments, **own)
    if table.best_db.max() - table.floor_db > observation.MAX_SPAN_DB:
        raise ValueError(
            f"levels reach {table.best_db.max():g}, over {observation.MAX_SPAN_DB:g} dB above the floor of "
            f"{table.floor_db:g}: set missing, unit or floor_db"
        )
    return Setting(name, options, table, world)


def short_name(env: str) -> str:
    names = {**{name: name for name in ENV_IDS}, **{env_id: name for name, env_id in ENV_IDS.items()}}
    env = str(env).removeprefix("beamgym:")
    checks.known("environment", [env], names)
    return names[env]


def scenario_class(name: str) -> Any:
    return getattr(import_module(f"beamgym.scenarios.{name}"), _SCENARIO_CLASSES[name])


def default_options(name: str) -> dict[str, Any]:
    return _SHARED | _SHARED_EXCEPTIONS.get(name, {}) | {f.name: f.default for f in fields(scenario_class(name))}


def rounds_of(probes: Any) -> tuple[int, ...]:
    """The probes in each round."""
    if isinstance(probes, list | tuple | np.ndarray):
        rounds = checks.integers("probes", probes)
        checks.integer("the sum of probes", sum(rounds), 1, MAX_PROBES)
        return rounds
    return (1,) * checks.integer("probes (or a list of rounds, such as [16, 16])", probes, 1, MAX_PROBES)


def _check_shared(options: dict[str, Any]) -> None:
    rounds_of(options["probes"])
    checks.one_of("serve", options["serve"], ("strongest", "chosen"))
    checks.one_of("split", options["split"], SPLITS)
    checks.integer("split_seed", options["split_seed"], 0, 2**63 - 1)
    checks.number("noise_db", options["noise_db"], 0, 100)
    checks.number("step_db", options["step_db"], 0, 100)
    if options["floor_db"] is not None:
        checks.number("floor_db", options["floor_db"])


def _load(name: str, split_seed: int, floor_db: float | None, /, **own: Any) -> "tuple[World | None, SweepTable]":
    if name == "cell":
        table = scenario_class(name)(**own).table(int(split_seed))
        return None, table if floor_db is None else replace(table, floor_db=float(floor_db))
    scenario = scenario_class(name)(**own, floor_db=floor_db)
    if name == "tracking":
        return scenario.world_and_table(int(split_seed))
    return None, scenario.table(int(split_seed))


# Copies of a built-in scenario share one table. Users' files and arrays may change, so they are read each time.
_load_cached = functools.lru_cache(maxsize=4, typed=True)(_load)
forget_scenarios = _load_cached.cache_clear


def _is_built_in(options: dict[str, Any]) -> bool:
    values = [entry for value in options.values() for entry in (value if isinstance(value, tuple) else [value])]
    plain = all(isinstance(value, str | int | float | None) for value in values)
    return plain and all(options.get(option) in (None, *bundled_sites()) for option in _FILE_OPTIONS)


def describe(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        small = (value.size <= 100 and value.dtype.kind != "c") or (value.ndim == 1 and value.dtype.kind in "iu")
        return describe(value.tolist()) if small else f"<array of shape {value.shape}>"
    if isinstance(value, list | tuple | range):
        small = len(value) <= 100 or all(isinstance(entry, int) for entry in value)
        return [describe(entry) for entry in value] if small else f"<list of {len(value)}>"
    if isinstance(value, str | int | None) or (isinstance(value, float) and np.isfinite(value)):
        return value
    if hasattr(value, "__fspath__") or isinstance(value, float | complex):
        return str(value)
    return f"<{type(value).__name__}>"
