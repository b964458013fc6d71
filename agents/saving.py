"""Saves a built-in agent as arrays and JSON, so that opening one never runs code.

The header holds a tree of the agent's dataclass fields; each array is stored under its path in that tree. A field that
a file lacks takes its default, so adding one with a default needs no migration.
"""

import math
from dataclasses import MISSING, fields, is_dataclass
from pathlib import Path
from typing import Any, get_args, get_type_hints

import numpy as np
from numpy.typing import NDArray

from beamgym import checks
from beamgym.agents import BUILT_IN, DirectedSearch
from beamgym.agents.migrations import migrate
from beamgym.storage import FilePath, read_archive, undamaged, write_archive


def save_agent(agent: Any, path: FilePath) -> None:
    """Write a fitted built-in agent to a file. A codebook is stored as the array `codebook`.

    Args:
        agent: A fitted built-in agent, or a built-in imputer.
        path: A .npz or .mat file. If it exists, it must be an agent that beamgym saved.

    Returns:
        Nothing.

    Example:
        >>> beamgym.save_agent(beamgym.fit("dft", "cell", probes=8), "dft.mat")
    """
    arrays: dict[str, NDArray] = {}
    if not getattr(agent, "fitted", True):
        raise ValueError("only a fitted agent can be saved: call beamgym.fit(agent, env) first")
    write_archive(path, "agent", {"agent": _flatten(agent, "", arrays)}, arrays)


def load_agent(path: FilePath) -> Any:
    """Open a saved agent. A damaged file is refused, and no code in the file is run.

    Args:
        path: A file that `save_agent` or `beamgym train` wrote, in this release or an earlier one.

    Returns:
        The fitted agent.

    Example:
        >>> beamgym.save_agent(beamgym.fit("dft", "cell", probes=8), "dft.npz")
        >>> beamgym.load_agent("dft.npz").codebook.shape
        (8, 64)
    """
    if Path(path).suffix == ".zip":
        raise ValueError(
            f"{path} may hold pickles, so beamgym does not open it: "
            "load the model in a .py file, and pass file.py:model"
        )
    header, arrays = read_archive(path, "agent")
    with undamaged(path):
        migrate(header["agent"], arrays, header["version"])
        agent = _rebuild(header["agent"], arrays)
        agent.check(agent.read_beams if hasattr(agent, "fitted_on") else agent.beams)
    return agent


def _stored_classes(hint: Any) -> dict[str, Any]:
    """The dataclasses that a value of this type can hold."""
    found = {hint.__name__: hint} if isinstance(hint, type) and is_dataclass(hint) else {}
    for part in get_type_hints(hint).values() if found else get_args(hint):
        found |= _stored_classes(part)
    return found


_CLASSES = {n: c for agent in (*BUILT_IN.values(), DirectedSearch) for n, c in _stored_classes(agent).items()}


def _flatten(value: Any, path: str, arrays: dict[str, NDArray]) -> Any:
    if isinstance(value, np.ndarray):
        arrays[path] = value
        return {"array": path}
    if isinstance(value, list | tuple):
        return [_flatten(entry, f"{path}_{i}", arrays) for i, entry in enumerate(value)]
    if isinstance(value, dict):
        return {"json": value}
    if isinstance(value, str | int | float | np.generic | None):
        return value.item() if isinstance(value, np.generic) else value
    if _CLASSES.get(type(value).__name__) is not type(value):
        raise ValueError(f"only built-in agents and imputers can be saved, and {type(value).__name__} is not one")
    stored = {f.name: _flatten(getattr(value, f.name), f"{path}_{f.name}".lstrip("_"), arrays) for f in fields(value)}
    return {"class": type(value).__name__, "fields": stored}


def _rebuild(node: Any, arrays: dict[str, NDArray]) -> Any:
    if isinstance(node, list):
        return [_rebuild(entry, arrays) for entry in node]
    if not isinstance(node, dict):
        return node
    if "class" not in node:
        return arrays[node["array"]] if "array" in node else node["json"]
    cls, values = _CLASSES[node["class"]], {}
    for each in fields(cls):
        if each.name in node["fields"] or each.default is each.default_factory is MISSING:
            values[each.name] = value = _rebuild(node["fields"][each.name], arrays)
            if each.type in (int, float):
                (checks.integer if each.type is int else checks.number)(each.name, value, -math.inf)  # type: ignore[arg-type]
    rebuilt = cls(**{f.name: values.pop(f.name) for f in fields(cls) if f.init and f.name in values})
    vars(rebuilt).update(values)
    return rebuilt
