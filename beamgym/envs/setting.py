"""Turns a scenario and options into a checked, loaded `Setting`."""

import copy
import inspect
from collections import OrderedDict
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from beamgym import checks
from beamgym.describing import assignments, describe, printable
from beamgym.envs.games import Games
from beamgym.envs.observation import MAX_SPAN_DB, ObservationLayout, View
from beamgym.envs.rules import Rules
from beamgym.envs.slots import SlotGames
from beamgym.registry import ENV_IDS, opened_scenario
from beamgym.scenarios.protocol import option_defaults, with_options
from beamgym.scenarios.table import SweepTable

_KINDS = (SlotGames, Games)  # the first that plays a table does
_CACHED_TABLES = 4
_tables: OrderedDict[Any, SweepTable] = OrderedDict()
forget_tables = _tables.clear


@dataclass(frozen=True, eq=False)
class Setting:
    """A scenario's table, and the rules to play it by."""

    name: str
    scenario: Any
    scenario_options: dict[str, Any]
    rules: Rules
    table: SweepTable

    def __post_init__(self) -> None:
        table, users = self.table, self.table.users(self.rules.split)
        if table.best_db.max() - table.floor_db > MAX_SPAN_DB:
            raise ValueError(
                f"levels reach {table.best_db.max():g}, over {MAX_SPAN_DB:g} dB above the floor of "
                f"{table.floor_db:g}: set missing, unit or floor_db"
            )
        floor_db = np.float32(table.floor_db)
        if table.best_db[users].max() <= floor_db and table.sweeps_db[users].min() < floor_db:
            raise ValueError(
                f"no user of the {self.rules.split} split hears a beam above the floor of {table.floor_db:g} dB, "
                f"so every choice would score alike: set floor_db under {table.sweeps_db[users].max():.4g}"
            )

    @property
    def env_id(self) -> str:
        return ENV_IDS.get(self.name, self.name)

    @property
    def kind(self) -> type[Games]:
        return next(kind for kind in _KINDS if isinstance(self.table, kind.plays))

    @cached_property
    def options(self) -> dict[str, Any]:
        """Every option, defaults included, as JSON."""
        return {name: describe(value) for name, value in (asdict(self.rules) | self.scenario_options).items()}

    @property
    def title(self) -> str:
        """The name, and the options of an evaluation that are not at their defaults, but for the probes."""
        usual = default_options(self.scenario) | {"split": "test", "probes": self.options["probes"]}
        changed = {name: value for name, value in self.options.items() if value != describe(usual.get(name))}
        return printable(" ".join([self.name, *assignments(changed)]))

    @property
    def manual(self) -> str:
        parts = (self.scenario.__doc__ if self.scenario else None, self.kind.__doc__, Rules.__doc__)
        return "\n\n".join(inspect.cleandoc(part) for part in parts if part)

    def games(self, count: int) -> Games:
        return self.kind(self.table, self.rules, count)

    def changed(self, **options: Any) -> Self:
        """The same table under other rules."""
        checks.known("option", options, [name for name in asdict(self.rules) if name not in ("split_seed", "floor_db")])
        return replace(self, rules=replace(self.rules, **options)) if options else self

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # nothing writes to a setting


class Game:
    """What an agent is told of the game that it is about to play. An environment has it as `env.unwrapped.game`.

    Attributes:
        rules: The options that every environment has.
        rounds, probes: The probes in each round, and their sum.
        serve: "strongest" or "chosen".
        noise_db, step_db, floor_db: A report's Gaussian error, quantisation step and weakest level.
        beams: How many beams can be probed.
        serving_beams: How many of them, from the first on, can serve.
        layout: What the serving beams stand for: `shape`, and each one's `ap`, `azimuth_deg` and `zenith_deg`.
        codebook: (beams, antennas) complex, where the scenario has channels.
        observation: Where each part of an observation is.

    Example:
        >>> game = gym.make("beamgym/DMIMO-v0", probes=[8, 4]).unwrapped.game
        >>> game.rounds, game.beams, game.layout.shape
        ((8, 4), 320, (10, 4, 8))
    """

    def __init__(self, setting: Setting) -> None:
        self.rules, table = setting.rules, setting.table
        self.rounds, self.probes, self.serve = self.rules.rounds, sum(self.rules.rounds), self.rules.serve
        self.noise_db, self.step_db, self.floor_db = self.rules.noise_db, self.rules.step_db, table.floor_db
        self.beams, self.serving_beams = table.beams, table.serving_beams
        self.layout, self.codebook = copy.deepcopy((table.layout, table.codebook))  # the agent's to write to
        self.observation = ObservationLayout(self.beams, self.serving_beams, self.floor_db, setting.kind.has_memory)

    def decode(self, obs: NDArray) -> View:
        """Read observations back in dB.

        Args:
            obs: One observation, or a batch as (episodes, features).

        Returns:
            `reports_db` (NaN where there is none), `probed` and `pending` for each beam, and the counters
            `left_in_round`, `left` and `naming`. When tracking, also each beam's `last_db` and its `age` in slots.
        """
        return self.observation.decode(obs)


def load_setting(env: Any, /, **options: Any) -> Setting:
    """`env` is a setting, or anything that `opened_scenario` takes."""
    if isinstance(env, Setting):
        return env.changed(**options)
    with opened_scenario(env) as (name, scenario):
        return _load(name, scenario, options)


def _load(name: str, scenario: Any, options: dict[str, Any]) -> Setting:
    own, shared = option_defaults(scenario), asdict(Rules())
    if both := own.keys() & shared.keys() - {"floor_db"}:
        raise ValueError(f"{min(both)} is an option of every environment: rename {name}'s, or put it in its defaults")
    checks.known(f"{name} option", options, shared | own)
    rules = replace(_default_rules(scenario), **{o: value for o, value in options.items() if o in shared})
    scenario, values = with_options(scenario, {o: value for o, value in options.items() if o in own})
    table = _table(scenario, values, rules.split_seed)
    if rules.floor_db not in (None, table.floor_db):
        table = replace(table, floor_db=rules.floor_db)
    return Setting(name, scenario, values, rules, table)


def default_options(scenario: Any) -> dict[str, Any]:
    return asdict(_default_rules(scenario)) | option_defaults(scenario)


def _default_rules(scenario: Any) -> Rules:
    defaults = getattr(scenario, "defaults", {})
    checks.known("rule in the scenario's defaults", defaults, asdict(Rules()))
    return Rules(**defaults)


def _table(scenario: Any, options: dict[str, Any], split_seed: int) -> SweepTable:
    key = (type(scenario), split_seed, repr(describe(options))) if getattr(scenario, "cacheable", False) else None
    if (table := _tables.get(key)) is None:
        table = scenario.table(split_seed)
        if not isinstance(table, SweepTable):
            raise ValueError(
                f"table() must return a SweepTable, not {type(table).__name__}: use SweepTable.from_sweeps"
            )
        table.check()
    if key:
        _tables[key] = table
        _tables.move_to_end(key)
        if len(_tables) > _CACHED_TABLES:
            _tables.popitem(last=False)
    return table
