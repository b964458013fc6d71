"""Gymnasium environments for millimetre-wave beam management. Importing this package registers them.

An agent probes a few beams, hears their levels (RSRP), and must end up on the best one.

Environments:
    `gymnasium.make` and `make_vec` take the ids in `ENV_IDS`, and `make_sb3_env` serves Stable-Baselines3.
    `help(env.unwrapped)` is an environment's manual. For one of your own, see `Scenario`, `SweepTable` and `register`.

Agents:
    `Agent` says what one is, and `Task` and `Game` what it may know. `beamgym.agents` has the built-in ones.
    See `fit`, `check_agent`, `save_agent` and `load_agent`.

Scores:
    `evaluate` gives a `Result`, and `compare` a `Comparison`. `grid` and `run_grid` run many, and `load_results` opens
    their folder. `benchmark` runs the named cases that papers can compare by.

Example:
    >>> beamgym.evaluate("random", "dmimo", probes=16, episodes=100).overhead_reduction
    0.95
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from beamgym.registry import ENV_IDS, register
from beamgym.version import __version__ as __version__

if _TYPE_CHECKING:
    from beamgym.agents.saving import load_agent, save_agent
    from beamgym.envs.sb3 import make_sb3_env
    from beamgym.envs.single import FullInfo
    from beamgym.evaluation.api import check_agent, compare, evaluate
    from beamgym.evaluation.benchmark import benchmark
    from beamgym.evaluation.fitting import fit
    from beamgym.evaluation.grid import run_grid
    from beamgym.evaluation.players import AgentError
    from beamgym.evaluation.results import Comparison, Result, load_results
    from beamgym.evaluation.runs import grid
    from beamgym.games.spec import Game
    from beamgym.scenarios.protocol import Scenario
    from beamgym.tables.table import SweepTable
    from beamgym.task import Agent, Task

_HOMES = {
    "agents.saving": ("load_agent", "save_agent"),
    "envs.sb3": ("make_sb3_env",),
    "games.spec": ("Game",),
    "envs.single": ("FullInfo",),
    "evaluation.api": ("check_agent", "compare", "evaluate"),
    "evaluation.benchmark": ("benchmark",),
    "evaluation.fitting": ("fit",),
    "evaluation.grid": ("run_grid",),
    "evaluation.players": ("AgentError",),
    "evaluation.results": ("Comparison", "Result", "load_results"),
    "evaluation.runs": ("grid",),
    "scenarios.protocol": ("Scenario",),
    "tables.table": ("SweepTable",),
    "task": ("Agent", "Task"),
}
__all__ = [
    "ENV_IDS",
    "Agent",
    "AgentError",
    "Comparison",
    "FullInfo",
    "Game",
    "Result",
    "Scenario",
    "SweepTable",
    "Task",
    "benchmark",
    "check_agent",
    "compare",
    "evaluate",
    "fit",
    "grid",
    "load_agent",
    "load_results",
    "make_sb3_env",
    "register",
    "run_grid",
    "save_agent",
]


def __getattr__(name: str) -> object:
    """Import on first use, so that `import beamgym` stays light."""
    if name == "agents":
        return _import_module("beamgym.agents")
    for module, names in _HOMES.items():
        if name in names:
            return getattr(_import_module(f"beamgym.{module}"), name)
    raise AttributeError(f"module 'beamgym' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "agents", "__version__"]
