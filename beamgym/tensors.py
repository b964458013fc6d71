"""Lets one function take NumPy arrays and torch tensors, without importing torch for the arrays."""

import sys
from types import ModuleType
from typing import Any

import numpy as np

type Array = Any  # an array or a tensor


def namespace(values: object) -> ModuleType:
    """torch for a tensor, and else NumPy."""
    torch = sys.modules.get("torch")
    return torch if torch is not None and isinstance(values, torch.Tensor) else np


def like(model: Array, values: Array) -> Array:
    """The values in the library of `model`, and on its device."""
    return namespace(model).asarray(values, device=model.device)
