"""From an agent's name, file or object to a fitted agent that suits an environment."""

import importlib
import inspect
import os
import sys
import time
import types
from contextlib import suppress
from pathlib import Path
from typing import Any

from beamgym import ENV_IDS, agents, checks
from beamgym.agents.saving import load_agent
from beamgym.envs.setting import Setting
from beamgym.evaluation.players import AgentError, blaming, is_sb3_model
from beamgym.task import Task

_AGENT_FILES = (".npz", ".mat", ".zip")
_WHICH_USERS = ("site", "data", "channels")
_HOW_SPLIT = ("split_seed", "holdout", "group", "test_data")


def fit(agent: Any, env: str | Setting, *, seed: int = 0, survey_size: int | None = None, **options: Any) -> Any:
    """Fit `agent` (a built-in's name, a class or an object) on the training users, and return it.

    This always fits. `evaluate` and `compare` then use the agent as it is.
    """
    return fit_named(name_of(agent), resolve(agent), Task(env, seed, survey_size, **options))


def fit_named(name: str, agent: Any, task: Task) -> Any:
    if not hasattr(agent, "fit"):
        raise AgentError(f"agent {name!r} has no fit method")
    started_s = time.perf_counter()
    with blaming(name, "fit"):
        agent.fit(task)
    with suppress(AttributeError):  # a frozen agent cannot be marked
        agent.fitted_on = {**task.description(), "seconds": time.perf_counter() - started_s}
    return agent


def needs_fitting(agent: Any) -> bool:
    """Not if it says that it is fitted, was fitted by beamgym, or has attributes like a fitted scikit-learn model."""
    learned = any(name.endswith("_") and not name.startswith("_") for name in getattr(agent, "__dict__", ()))
    return hasattr(agent, "fit") and not (
        learned or getattr(agent, "fitted", False) or getattr(agent, "fitted_on", None)
    )


def name_of(agent: Any) -> str:
    if isinstance(agent, str | os.PathLike):
        return str(agent)
    return getattr(agent, "__name__", type(agent).__name__)


def is_code(spec: str) -> bool:
    return ":" in spec and not spec.endswith(_AGENT_FILES)


def resolve(agent: Any, options: dict[str, Any] | None = None, name: str | None = None) -> Any:
    """Make an agent from a built-in's name, a saved file, `module:name`, `file.py:name` or a class."""
    spec, name, options = name_of(agent), name or name_of(agent), options or {}
    if isinstance(agent, str | os.PathLike):
        if spec.endswith(_AGENT_FILES):
            agent = load_agent(agent)
        elif is_code(spec):
            with blaming(name, "load"):
                agent = _import(*spec.rsplit(":", 1))
        else:
            checks.known("agent (nor is it FILE.npz, module:name or file.py:name)", [spec], agents.BUILT_IN)
            return agents.make(spec, **options)
    if inspect.isclass(agent):
        with blaming(name, "start"):
            return agent(**options)
    if options:
        raise ValueError(f"agent {name!r} is ready-made, so it takes no options: leave out {', '.join(options)}")
    return agent


def setting_for(name: str, agent: Any, setting: Setting) -> Setting:
    """The setting as this agent meets it. Raises if the agent's beams or observation scale cannot fit."""
    if getattr(agent, "codebook", None) is not None:
        with blaming(name, "bring a codebook"):
            return Setting(setting.name, setting.options, setting.table.through(agent.codebook), setting.world)
    if fitted_on := getattr(agent, "fitted_on", None):
        table = setting.table
        if fitted_on["beams"] != table.beams:
            raise AgentError(
                f"agent {name!r} was fitted on {fitted_on['beams']} beams, and this environment has {table.beams}: "
                "fit a new one"
            )
        if fitted_on["floor_db"] != table.floor_db:
            raise AgentError(
                f"agent {name!r} reads observations from a floor of {fitted_on['floor_db']:g}, not "
                f"{table.floor_db:g}: set floor_db={fitted_on['floor_db']}"
            )
        if fitted_on["env"] == ENV_IDS["tracking"] and not setting.tracking and not getattr(agent, "one_shot", False):
            raise AgentError(
                f"agent {name!r} was fitted for tracking, whose observation this environment lacks: fit a new one"
            )
    return setting


def provenance(agent: Any) -> dict[str, Any]:
    fitted_on = dict(getattr(agent, "fitted_on", None) or {})
    return {
        "fit_seconds": fitted_on.pop("seconds", None),
        "learned_from": "simulator" if is_sb3_model(agent) else fitted_on.get("learned_from"),
        "fitted_on": fitted_on or None,
    }


def split_mismatch(fitted_on: dict[str, Any] | None, setting: Setting) -> str | None:
    """The option, if any, by which the same users were split differently for fitting. Test users then leak."""
    if not fitted_on or fitted_on["env"] != setting.env_id or setting.tracking:
        return None
    then, now = fitted_on["options"], setting.described_options()
    sources = [option for option in _WHICH_USERS if now.get(option) is not None]
    if not sources or now.get("test_data") is not None or any(then.get(option) != now[option] for option in sources):
        return None
    return next((option for option in _HOW_SPLIT if then.get(option) != now.get(option)), None)


def _import(where: str, attribute: str) -> Any:
    path = Path(where).expanduser().resolve()
    folder = str(path.parent if where.endswith(".py") else Path.cwd())
    if folder not in sys.path:
        sys.path.append(folder)
    if where.endswith(".py"):
        if not path.is_file():
            raise ValueError(f"there is no file {where}: check the path")
        module = sys.modules["beamgym_agent_file"] = types.ModuleType("beamgym_agent_file")
        module.__file__ = str(path)
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    else:
        module = importlib.import_module(where)
    checks.known(f"name in {where}", [attribute], [name for name in vars(module) if not name.startswith("__")])
    return getattr(module, attribute)
