"""How large an agent is, measured without saving it or copying its arrays."""

import inspect
import pickle
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from beamgym.agents.sb3 import SB3Agent
from beamgym.games.fit_record import FitRecord
from beamgym.games.spec import Game
from beamgym.task import Task
from beamgym.tensors import Array, namespace


def stored_bytes(agent: Any) -> int | None:
    """The size of its arrays, tensors and other values, uncompressed. None for a function, or if it does not pickle."""
    if inspect.isfunction(agent):
        return None
    scale = _Scale()
    try:
        if isinstance(agent, SB3Agent):  # its buffers and its optimiser are only for training
            agent = list(getattr(agent.model, "policy", agent.model).state_dict().values())
        scale.dump(agent)
    except Exception:  # a user's object may raise anything
        return None
    return scale.written_bytes + sum(array.nbytes for array in scale.arrays.values())


class _Scale(pickle.Pickler):
    """Leaves out code, and what an agent was told of its game and its fit."""

    def __init__(self) -> None:
        self.written_bytes = 0
        self.arrays: dict[int, Array] = {}
        super().__init__(self)

    def write(self, written: bytes) -> None:
        self.written_bytes += len(written)

    def persistent_id(self, value: Any) -> int | None:
        if isinstance(value, np.ndarray) or namespace(value) is not np:
            self.arrays[id(value)] = value
            return 0
        is_code = inspect.isclass(value) or inspect.isfunction(value) or inspect.ismodule(value)
        return 0 if is_code or isinstance(value, FitRecord | Game | Task) else None

    def reducer_override(self, value: Any) -> Any:
        if is_dataclass(value) and type(value).__module__.startswith("beamgym."):  # only their fields are saved
            return tuple, ([vars(value).get(each.name) for each in fields(value)],)
        return NotImplemented
