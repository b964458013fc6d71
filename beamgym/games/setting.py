"""Turns a scenario and options into a checked, loaded `Setting`."""

import inspect
from collections import OrderedDict
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from threadpoolctl import threadpool_limits

from beamgym import checks
from beamgym.describing import assignments, describe, printable
from beamgym.games.observation import MAX_POSITION_M, MAX_SPAN_DB
from beamgym.games.rules import Rules
from beamgym.games.search.simulator import Simulator
from beamgym.games.search.tracking import TrackingSimulator
from beamgym.registry import ENV_IDS, opened_scenario
from beamgym.scenarios.protocol import option_defaults, with_options
from beamgym.tables.table import SweepTable

_KINDS = (TrackingSimulator, Simulator)  # the first that plays a table does
_NAMED_PROBES = ("wide", "random")
_CACHED_TABLES = 4
_tables: OrderedDict[Any, SweepTable] = OrderedDict()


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
        if self.rules.samples_on(table) and table.noise_power_db is None:
            raise ValueError("samples needs the noise power, which this scenario does not know: leave samples out")
        if self.rules.position_error_m is not None:
            if table.positions_m is None:
                raise ValueError("position_error_m needs the users' positions, and this scenario has none")
            checks.number("the farthest position", abs(table.positions_m).max(), 0, MAX_POSITION_M / 2)
        self.kind.check(table, self.rules)

    @property
    def env_id(self) -> str:
        return ENV_IDS.get(self.name, self.name)

    @property
    def kind(self) -> type[Simulator]:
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

    def games(self, count: int) -> Simulator:
        return self.kind(self.table, self.rules, count)

    def changed(self, **options: Any) -> Self:
        """The same table under other rules."""
        checks.known("option", options, [name for name in asdict(self.rules) if name not in ("split_seed", "floor_db")])
        if not options:
            return self
        rules = replace(self.rules, **options)
        table = _with_probes(self.table, rules.probing_beams) if "probing_beams" in options else self.table
        return replace(self, rules=rules, table=table)

    def without_scenario(self) -> Self:
        """All that is needed to play. A user's class may not pickle, and an environment must."""
        return replace(self, scenario=None)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # nothing writes to a setting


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
    if rules.probing_beams is not None:
        table = _with_probes(table, rules.probing_beams)
    if rules.floor_db not in (None, table.floor_db):
        table = replace(table, floor_db=rules.floor_db)
    return Setting(name, scenario, values, rules, table)


def _with_probes(table: SweepTable, probes: Any) -> SweepTable:
    if probes is not None and not (isinstance(probes, str) and probes in _NAMED_PROBES):
        from beamgym.files.codebooks import read_codebook

        if isinstance(probes, str) and "." not in probes:
            checks.one_of("probing_beams (or an array, or a file)", probes, _NAMED_PROBES)
        probes = read_codebook(probes, "probing_codebook")
    with _one_blas_thread():
        return table.with_probes(probes)


def _one_blas_thread() -> Any:
    """A product's rounding depends on the threads, and a grid's workers must get the very table that it planned on."""
    return threadpool_limits(1, "blas")


def default_options(scenario: Any) -> dict[str, Any]:
    return asdict(_default_rules(scenario)) | option_defaults(scenario)


def _default_rules(scenario: Any) -> Rules:
    defaults = getattr(scenario, "defaults", {})
    checks.known("rule in the scenario's defaults", defaults, asdict(Rules()))
    return Rules(**defaults)


def forget_tables(but_those_of: Any = None) -> None:
    """Free the cached tables, except any of this scenario's class."""
    for key in [key for key in list(_tables) if key[0] is not type(but_those_of)]:
        _tables.pop(key, None)


def _table(scenario: Any, options: dict[str, Any], split_seed: int) -> SweepTable:
    key = (type(scenario), split_seed, repr(describe(options))) if getattr(scenario, "cacheable", False) else None
    if (table := _tables.get(key)) is None:
        with _one_blas_thread():
            table = scenario.table(split_seed)
        if not isinstance(table, SweepTable):
            raise ValueError(
                f"table() must return a SweepTable, not {type(table).__name__}: use SweepTable.from_sweeps"
            )
        table.check()
        table = replace(table, level_unit=getattr(scenario, "level_unit", table.level_unit))
    if key:
        _tables[key] = table
        _tables.move_to_end(key)
        if len(_tables) > _CACHED_TABLES:
            _tables.popitem(last=False)
    return table
