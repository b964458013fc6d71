"""Fingerprints of what a result depends on, so that a stale one is never reused."""

import functools
import hashlib
import os
import site
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import joblib

import beamgym
from beamgym import agents
from beamgym.envs.setting import Setting
from beamgym.evaluation.fitting import is_code
from beamgym.scenarios.table import PER_USER

_LIBRARIES = ("gymnasium", "numpy", "numba", "scikit-learn", "torch")
_OUR_FOLDERS = tuple({Path(package.__file__ or "").resolve().parent for package in (beamgym, agents)})
_NOT_THE_USERS: tuple[Any, ...] = (
    *_OUR_FOLDERS,
    sys.prefix,
    sys.base_prefix,
    site.getusersitepackages(),
    "/proc",
    "/sys",
    "/dev",
)
_opened: dict[str, dict[str, bool]] = defaultdict(dict)  # agent -> file -> whether it was only read
_watched: list[str] = []


def versions() -> dict[str, str]:
    return {"beamgym": beamgym.__version__, "python": sys.version.split()[0]} | {
        name: version(name) for name in _LIBRARIES
    }


@functools.cache
def code_digest() -> str:
    return joblib.hash(
        [
            versions(),
            sorted(
                file_digest(path)
                for folder in _OUR_FOLDERS
                for path in folder.rglob("*.py")
                if "agents" not in path.relative_to(folder).parts
            ),
        ]
    )


def data_digest(setting: Setting) -> str:
    table = setting.table
    return joblib.hash(
        [[getattr(table, name) for name in PER_USER], table.groups, table.floor_db, table.noise_power_db, table.layout]
    )


def file_digest(path: str | Path) -> str:
    if not Path(path).is_file():
        return "missing"
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def files_behind(spec: str) -> Iterator[dict[str, str]]:
    """On leaving, the dict holds a digest of each file that the agent is made of: its code, and what that read."""
    digests: dict[str, str] = {}
    if not is_code(spec):
        yield (
            {}
            if spec in agents.BUILT_IN
            else {str(Path(spec).expanduser().resolve()): file_digest(Path(spec).expanduser())}
        )
        return
    _listen()
    _watched.append(spec)
    try:
        yield digests
    finally:
        _watched.remove(spec)
    modules = {name: str(getattr(m, "__dict__", {}).get("__file__")) for name, m in list(sys.modules.items())}
    # Another agent's file, or the program that runs the grid, is no part of this agent.
    sources = [file for name, file in modules.items() if name not in ("__main__", "__mp_main__", "beamgym_agent_file")]
    read = [file for file, only_read in _opened[spec].items() if only_read and "__pycache__" not in file]
    paths = [Path(file).resolve() for file in sources + read if Path(file).is_file()]
    paths = [path for path in paths if not any(path.is_relative_to(folder) for folder in _NOT_THE_USERS)]
    if own := modules.get(spec.rsplit(":", 1)[0]):  # even if it is installed
        paths.append(Path(own))
    digests.update({str(path): file_digest(path) for path in paths})


@functools.cache
def _listen() -> None:
    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and _watched and not isinstance(arguments[0], int):
            file, writing = str(Path(os.fsdecode(arguments[0])).absolute()), arguments[2] & (os.O_WRONLY | os.O_RDWR)
            for spec in _watched:
                _opened[spec][file] = _opened[spec].get(file, True) and not writing

    sys.addaudithook(note)
