"""Saves a built-in agent as arrays and JSON, so that opening one never runs code.

The header holds a tree of the agent's dataclass fields; each array is stored under its path in that tree.
"""

from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beamgym.agents import BUILT_IN, DirectedSearch
from beamgym.agents.bayes.prior import Prior
from beamgym.agents.imputers.miss_forest import ColumnModel
from beamgym.agents.imputers.trees import Coding, Forest
from beamgym.agents.networks import Network
from beamgym.agents.ppo.features import Features
from beamgym.storage import FilePath, read_archive, write_archive

_CLASSES = {
    c.__name__: c for c in (*BUILT_IN.values(), DirectedSearch, Prior, ColumnModel, Coding, Forest, Network, Features)
}


def save_agent(agent: Any, path: FilePath) -> None:
    """Write a fitted built-in agent to a .npz or .mat file. A codebook is stored as the array `codebook`."""
    arrays: dict[str, NDArray] = {}
    if not getattr(agent, "fitted", True):
        raise ValueError("only a fitted agent can be saved: call beamgym.fit(agent, env) first")
    write_archive(path, "agent", {"agent": _flatten(agent, "", arrays)}, arrays)


def load_agent(path: FilePath) -> Any:
    if Path(path).suffix == ".zip":
        raise ValueError(
            f"{path} may hold pickles, so beamgym does not open it: "
            "load the model in a .py file, and pass file.py:model"
        )
    header, arrays = read_archive(path, "agent")
    try:
        return _rebuild(header["agent"], arrays)
    except (KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged, or needs a newer beamgym: it has no usable {error}") from error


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
    cls = _CLASSES[node["class"]]
    values = {f.name: _rebuild(node["fields"][f.name], arrays) for f in fields(cls)}
    rebuilt = cls(**{f.name: values[f.name] for f in fields(cls) if f.init})
    vars(rebuilt).update(values)
    return rebuilt
