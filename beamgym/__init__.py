"""Gymnasium environments for millimetre-wave beam management. Importing this package registers them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import gymnasium

if TYPE_CHECKING:
    from beamgym.agents.saving import load_agent, save_agent
    from beamgym.envs.sb3 import make_sb3_env
    from beamgym.evaluation.api import check_agent, compare, evaluate
    from beamgym.evaluation.fitting import fit
    from beamgym.evaluation.grid import grid, run_grid
    from beamgym.evaluation.players import AgentError
    from beamgym.evaluation.results import Comparison, Result, load_results
    from beamgym.task import Task

__version__ = "0.1.0"
__all__ = [
    "ENV_IDS",
    "AgentError",
    "Comparison",
    "Result",
    "Task",
    "check_agent",
    "compare",
    "evaluate",
    "fit",
    "grid",
    "load_agent",
    "load_results",
    "make_sb3_env",
    "run_grid",
    "save_agent",
]

ENV_IDS = {
    "dmimo": "beamgym/DMIMO-v0",
    "cell": "beamgym/ImbalancedCell-v0",
    "measured": "beamgym/Measured-v0",
    "tracking": "beamgym/Tracking-v0",
}
_HOMES = {
    "agents.saving": ("load_agent", "save_agent"),
    "envs.sb3": ("make_sb3_env",),
    "evaluation.api": ("check_agent", "compare", "evaluate"),
    "evaluation.fitting": ("fit",),
    "evaluation.grid": ("grid", "run_grid"),
    "evaluation.players": ("AgentError",),
    "evaluation.results": ("Comparison", "Result", "load_results"),
    "task": ("Task",),
}

for _name, _id in ENV_IDS.items():
    gymnasium.register(
        _id,
        entry_point=f"beamgym.envs.single:{'TrackingEnv' if _name == 'tracking' else 'BeamEnv'}",
        vector_entry_point="beamgym.envs.vector:BeamVectorEnv",
        kwargs={"scenario": _name},
        # The environments check order and actions themselves, at a fraction of the wrappers' cost.
        order_enforce=False,
        disable_env_checker=True,
    )


def __getattr__(name: str) -> Any:
    """Import on first use, so that `import beamgym` stays light."""
    if name == "agents":
        return import_module("beamgym.agents")
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"beamgym.{module}"), name)
    raise AttributeError(f"module 'beamgym' has no attribute {name!r}")
