"""Values as JSON and as text. Values that differ are described differently."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from typing import Any

import cloudpickle
import numpy as np

_MAX_LISTED = 100


def describe(value: object) -> Any:
    """The value as JSON. One that is too large for that, or is an object, becomes its type and a digest."""
    if isinstance(value, np.ndarray | np.generic):
        is_list_of_integers = value.ndim == 1 and value.dtype.kind in "iu"
        if value.size > _MAX_LISTED and not is_list_of_integers:
            return f"<array of shape {value.shape} {digest(value)[:8]}>"
        return describe(value.tolist())
    if isinstance(value, list | tuple | range):
        if len(value) <= _MAX_LISTED or all(isinstance(entry, int) for entry in value):
            return [describe(entry) for entry in value]
    elif isinstance(value, dict) and len(value) <= _MAX_LISTED and all(isinstance(name, str) for name in value):
        return {name: describe(entry) for name, entry in value.items()}
    elif isinstance(value, str | int | None) or (isinstance(value, float) and np.isfinite(value)):
        return value
    elif isinstance(value, os.PathLike | float | complex):
        return str(value)
    return f"<{type(value).__name__} {digest(value)[:8]}>"


def digest(*values: object) -> str:
    """A hash of the values' contents. One that cannot be pickled, such as an open file, equals only itself."""
    hasher = hashlib.sha256()
    for value in values:
        if type(value) is np.ndarray and not value.dtype.hasobject:
            hasher.update(f"{value.dtype}{value.shape}".encode())
            hasher.update(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
            continue
        try:
            hasher.update(cloudpickle.dumps(value))
        except Exception:  # a user's object may raise anything
            hasher.update(str(id(value)).encode())
    return hasher.hexdigest()[:32]


def typed(value: object) -> str:
    """An option's value as the command line takes it."""
    described = describe(value)
    if isinstance(described, str):
        return described
    return json.dumps(described, separators=(",", ":"), ensure_ascii=False)


def assignments(options: Mapping[str, object]) -> list[str]:
    """Each option as NAME=VALUE."""
    return [f"{name}={typed(value)}" for name, value in options.items()]


def printable(text: object) -> str:
    """One line that any file can hold: control characters, and the bytes of names that are not UTF-8, are escaped."""
    return re.sub("[\x00-\x1f\x7f\ud800-\udfff]", lambda found: ascii(found[0])[1:-1], str(text))
