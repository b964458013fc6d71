"""Turns a scenario and options into a checked, loaded `Setting`."""

from collections import OrderedDict
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import Any, Self

import numpy as np
from threadpoolctl import threadpool_limits

from beamgym import checks
from beamgym.describing import describe
from beamgym.games.kind import Kind
from beamgym.games.kinds import KINDS
from beamgym.games.observation import MAX_POSITION_M, MAX_SPAN_DB
from beamgym.games.rules import Rules
from beamgym.games.spec import Game
from beamgym.options import Options
from beamgym.registry import ENV_IDS, game_of, opened_scenario
from beamgym.scenarios.protocol import ScenarioHooks, option_defaults, with_options
from beamgym.tables.table import SweepTable

_NAMED_PROBES = ("wide", "random")
_MADE_INTO_THE_TABLE = ("split_seed", "floor_db", "horizon")
_CACHED_TABLES = 4
_tables: OrderedDict[tuple[type, int, str], SweepTable] = OrderedDict()


@dataclass(frozen=True, eq=False)
class Setting:
    """A scenario's table, and the rules to play it by."""

    name: str
    game_name: str
    scenario: Any  # None within an environment, which must pickle where a user's class may not
    scenario_options: dict[str, Any]
    rules: Rules
    table: SweepTable
    steers: bool = False  # whether its agent does

    def __post_init__(self) -> None:
        table = self.table
        users = table.users(self.rules.split)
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
        if isinstance(self.rules.samples, int) and table.noise_power_db is None:
            raise ValueError("samples needs the noise power, which this scenario does not know: leave samples out")
        if self.rules.position_error_m is not None:
            if table.positions_m is None:
                raise ValueError("position_error_m needs the users' positions, and this scenario has none")
            checks.number("the farthest position", abs(table.positions_m).max(), 0, MAX_POSITION_M / 2)

    @property
    def env_id(self) -> str:
        return ENV_IDS.get(self.name, self.name)

    @property
    def kind(self) -> Kind:
        return KINDS[self.game_name]

    @cached_property
    def options(self) -> dict[str, Any]:
        """Every option, defaults included, as JSON."""
        return {name: describe(value) for name, value in (vars(self.rules) | self.scenario_options).items()}

    def game(self) -> Game:
        """A new description of the game."""
        return self.kind.spec(self.table, self.rules, self.steers)

    def changed(self, **options: Any) -> Self:
        """The same table under other rules."""
        checks.known("option", options, [name for name in vars(self.rules) if name not in _MADE_INTO_THE_TABLE])
        if not options:
            return self
        rules = replace(self.rules, **options)
        antenna_axis = self.scenario_options.get("antenna_axis")
        table = (
            _with_probes(self.table, rules.probing_beams, antenna_axis) if "probing_beams" in options else self.table
        )
        return replace(self, rules=rules, table=table)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # nothing writes to a setting


def load_setting(env: Any, /, **options: Any) -> Setting:
    """`env` is a setting, or anything that `opened_scenario` takes."""
    if isinstance(env, Setting):
        return env.changed(**options)
    with opened_scenario(env) as (name, scenario):
        return _load(name, scenario, options)


def _load(name: str, scenario: Any, options: dict[str, Any]) -> Setting:
    own = option_defaults(scenario)
    shared = _default_rules(name, scenario)
    if both := own.keys() & shared.keys() - {"floor_db"}:
        raise ValueError(f"{min(both)} is an option of every environment: rename {name}'s, or put it in its defaults")
    checks.known(f"{name} option", options, shared | own)
    rules = KINDS[game_of(name)].rules(**{option: options.get(option, usual) for option, usual in shared.items()})
    scenario, values = with_options(scenario, {option: options[option] for option in own if option in options})
    _refuse_idle_axis(scenario, values, rules.probing_beams)
    table = _table(scenario, values, rules.split_seed)
    if rules.horizon:
        table = table.with_horizon(rules.horizon)
    if rules.probing_beams is not None:
        table = _with_probes(table, rules.probing_beams, values.get("antenna_axis"))
    if rules.floor_db not in (None, table.floor_db):
        table = replace(table, floor_db=rules.floor_db)
    return Setting(name, game_of(name), scenario, values, rules, table)


def _with_probes(table: SweepTable, probes: Any, antenna_axis: int | None) -> SweepTable:
    if probes is not None and not (isinstance(probes, str) and probes in _NAMED_PROBES):
        from beamgym.files.codebooks import read_codebook

        if isinstance(probes, str) and "." not in probes:
            checks.one_of("probing_beams (or an array, or a file)", probes, _NAMED_PROBES)
        antennas = 0 if table.codebook is None else table.codebook.shape[1]
        axis = antenna_axis if _is_file(probes) else None  # an agent's own array is not in the axes of a user's file
        probes = read_codebook(probes, "probing_codebook", antennas, axis)
    with _one_blas_thread():
        return table.with_probes(probes)


def _is_file(probes: object) -> bool:
    return isinstance(probes, str | PathLike) and probes not in _NAMED_PROBES


def _refuse_idle_axis(scenario: object, values: dict[str, Any], probes: object) -> None:
    if not isinstance(scenario, Options) or values.get("antenna_axis") is None or _is_file(probes):
        return
    if values.get("channels") is None and isinstance(values.get("codebook"), int | None):
        raise ValueError(
            "antenna_axis is for channels, a codebook or a file of probes, and you gave none: leave it out"
        )


def _one_blas_thread() -> threadpool_limits:
    """A product's rounding depends on the threads, and a grid's workers must get the very table that it planned on."""
    return threadpool_limits(1, "blas")


def default_options(name: str, scenario: Any) -> dict[str, Any]:
    """Those of the rules, as this scenario has them, and its own."""
    return _default_rules(name, scenario) | option_defaults(scenario)


def _default_rules(name: str, scenario: Any) -> dict[str, Any]:
    usual = vars(KINDS[game_of(name)].rules())
    own = ScenarioHooks(scenario).defaults
    checks.known("rule in the scenario's defaults", own, usual)
    return usual | dict(own)


def forget_tables(but_those_of: object = None) -> None:
    """Free the cached tables, except any of this scenario's class."""
    for key in list(_tables):
        if key[0] is not type(but_those_of):
            _tables.pop(key, None)


def _table(scenario: Any, options: dict[str, Any], split_seed: int) -> SweepTable:
    hooks = ScenarioHooks(scenario)
    key = (type(scenario), split_seed, repr(describe(options)))
    table = _tables.get(key) if hooks.cacheable else None
    if table is None:
        with _one_blas_thread():
            table = scenario.table(split_seed)
        if not isinstance(table, SweepTable):
            raise ValueError(
                f"table() must return a SweepTable, not {type(table).__name__}: use SweepTable.from_sweeps"
            )
        table.check()
        table = replace(table, level_unit=hooks.level_unit or table.level_unit)
    if hooks.cacheable:
        _tables[key] = table
        _tables.move_to_end(key)
        if len(_tables) > _CACHED_TABLES:
            _tables.popitem(last=False)
    return table
