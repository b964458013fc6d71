"""Saves a built-in agent as arrays and JSON, so that opening one never runs code."""

import copy
from os import PathLike
from pathlib import Path
from typing import Any

from beamgym.agents import BUILT_IN, DirectedSearch, make
from beamgym.agents.base import BuiltIn
from beamgym.agents.migrations import migrate, recover_users
from beamgym.games.kind import AgentHooks
from beamgym.packing import Arrays, Packer
from beamgym.storage import FilePath, read_archive, undamaged, write_archive

_PACKER = Packer([*BUILT_IN.values(), DirectedSearch])


def save_agent(agent: Any, path: FilePath) -> None:
    """Write a fitted built-in agent to a file. A codebook is stored as the array `codebook`.

    Args:
        agent: A fitted built-in agent, or a built-in imputer.
        path: A .npz or .mat file. If it exists, it must be an agent that beamgym saved.

    Example:
        >>> beamgym.save_agent(beamgym.fit("dft", "cell", probes=8), "dft.mat")
    """
    arrays: Arrays = {}
    if AgentHooks(agent).fitted is False:
        raise ValueError("only a fitted agent can be saved: call beamgym.fit(agent, env) first")
    write_archive(path, "agent", {"agent": _PACKER.pack(agent, arrays)}, arrays)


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
        agent = _PACKER.unpack(header["agent"], arrays)
        agent.check(agent.read_beams if isinstance(agent, BuiltIn) else agent.beams)
    if header["version"] < 3 and isinstance(agent, BuiltIn):
        agent.fitted_on = recover_users(agent.fitted_on)
    return agent


def ready_agent(agent: BuiltIn | FilePath) -> BuiltIn:
    """A fitted built-in agent, from its file, its name or itself. Playing it leaves the given one as it is."""
    if isinstance(agent, str | PathLike):
        agent = make(agent) if agent in BUILT_IN else load_agent(agent)
    if not isinstance(agent, BuiltIn):
        raise ValueError(f"only a built-in agent can be deployed, and {type(agent).__name__} is not one")
    if not agent.fitted:
        raise ValueError("only a fitted agent can be deployed: call beamgym.fit(agent, env) first")
    return copy.copy(agent)
