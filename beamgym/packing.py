"""Typed values as a tree of JSON and a dict of arrays, so that opening a file never runs code.

Each array is stored under its path in the tree. A field that a file lacks takes its default, so adding one with a
default needs no migration.
"""

import math
from collections.abc import Iterable
from dataclasses import MISSING, fields, is_dataclass
from typing import Any, get_args, get_type_hints

import numpy as np
from numpy.typing import NDArray

from beamgym import checks

type Arrays = dict[str, NDArray]


class Packer:
    """Packs values of these dataclasses, and of those that their fields can hold. It refuses any other class."""

    def __init__(self, classes: Iterable[type]) -> None:
        self._classes: dict[str, Any] = {}
        for each in classes:
            self._admit(each)

    def pack(self, value: Any, arrays: Arrays, path: str = "") -> Any:
        """The value's tree. Its arrays are added to `arrays`."""
        if isinstance(value, np.ndarray):
            arrays[path] = value
            return {"array": path}
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, str | int | float | None):
            return value
        if isinstance(value, dict):
            return {"json": value}
        if isinstance(value, list | tuple):
            entries = [self.pack(entry, arrays, f"{path}_{i}") for i, entry in enumerate(value)]
            return entries if isinstance(value, list) else {"tuple": entries}
        name = type(value).__name__
        if self._classes.get(name) is not type(value):
            raise ValueError(f"only built-in agents and imputers can be saved, and {name} is not one")
        packed = {}
        for each in fields(value):
            packed[each.name] = self.pack(getattr(value, each.name), arrays, f"{path}_{each.name}".lstrip("_"))
        return {"class": name, "fields": packed}

    def unpack(self, tree: Any, arrays: Arrays) -> Any:
        """The value that `pack` made this tree of."""
        if isinstance(tree, list):
            return [self.unpack(entry, arrays) for entry in tree]
        if not isinstance(tree, dict):
            return tree
        if "tuple" in tree:
            return tuple(self.unpack(tree["tuple"], arrays))
        if "array" in tree:
            return arrays[tree["array"]]
        if "json" in tree:
            return tree["json"]
        return self._rebuild(self._classes[tree["class"]], tree["fields"], arrays)

    def _rebuild(self, kind: Any, stored: dict[str, Any], arrays: Arrays) -> Any:
        arguments = {}
        learned = {}
        for each in fields(kind):
            is_required = each.default is MISSING and each.default_factory is MISSING
            if each.name not in stored and not is_required:
                continue
            value = self.unpack(stored[each.name], arrays)
            if each.type is int:
                checks.integer(each.name, value, -math.inf)  # type: ignore[arg-type]
            elif each.type is float:
                checks.number(each.name, value)
            if each.init:
                arguments[each.name] = value
            else:
                learned[each.name] = value
        rebuilt = kind(**arguments)
        vars(rebuilt).update(learned)
        return rebuilt

    def _admit(self, hint: Any) -> None:
        parts: Iterable[Any] = get_args(hint)
        if isinstance(hint, type) and is_dataclass(hint) and hint.__name__ not in self._classes:
            self._classes[hint.__name__] = hint
            own_subclasses = [each for each in hint.__subclasses__() if each.__module__.startswith("beamgym.")]
            parts = [*get_type_hints(hint).values(), *own_subclasses]
        for part in parts:
            self._admit(part)
