"""Options as dataclass fields, each declared once with its default, meaning and range."""

import inspect
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import Field, field, fields, is_dataclass
from typing import Any


def option(default: Any, meaning: str, check: Callable[..., Any] | None = None, *limits: object) -> Any:
    """A field of an `Options` dataclass. `check` is one of `beamgym.checks`, and `limits` are its further arguments."""
    return field(default=default, metadata={"meaning": meaning, "check": check, "limits": limits})


class Options:
    """A dataclass whose options are checked when it is made, and listed under "Args" in its docstring.

    None passes the check if the field's type allows it.
    """

    def __init_subclass__(cls) -> None:
        inherited: dict[str, Field] = {each.name: each for each in fields(cls)} if is_dataclass(cls) else {}
        own = {name: value for name, value in vars(cls).items() if isinstance(value, Field)}
        arguments = _arguments(inherited | own)
        if arguments:
            text, heading, example = inspect.cleandoc(cls.__doc__ or "").partition("\n\nExample:")
            cls.__doc__ = f"{text}\n\nArgs:\n{arguments}{heading}{example}"

    def __post_init__(self) -> None:
        for each in fields(self):  # type: ignore[arg-type]
            check = each.metadata.get("check")
            if check is None:
                continue
            value = getattr(self, each.name)
            if value is None and "None" in str(each.type):
                continue
            object.__setattr__(self, each.name, check(each.name, value, *each.metadata["limits"]))


def _arguments(declared: Mapping[str, Field]) -> str:
    entries = []
    for name, each in declared.items():
        if each.metadata:
            entry = f"{name}: {each.metadata['meaning']} Default: {each.default!r}."
            entries.append(textwrap.fill(entry, 116, initial_indent=" " * 4, subsequent_indent=" " * 8))
    return "\n".join(entries)
