"""Options as dataclass fields, each declared once with its default, meaning and range."""

import inspect
import textwrap
from collections.abc import Callable, Iterable
from dataclasses import Field, field, fields, is_dataclass
from typing import Any


def option(default: Any, meaning: str, check: Callable[..., Any] | None = None, *limits: Any) -> Any:
    """A field of an `Options` dataclass. `check` is one of `beamgym.checks`, and `limits` are its further arguments."""
    return field(default=default, metadata={"meaning": meaning, "check": check, "limits": limits})


class Options:
    """A dataclass whose options are checked when it is made, and listed under "Args" in its docstring.

    None passes the check if the field's type allows it.
    """

    def __init_subclass__(cls) -> None:
        inherited: dict[str, Field] = {each.name: each for each in fields(cls)} if is_dataclass(cls) else {}
        own = {name: value for name, value in vars(cls).items() if isinstance(value, Field)}
        if arguments := _arguments((inherited | own).items()):
            text, heading, example = inspect.cleandoc(cls.__doc__ or "").partition("\n\nExample:")
            cls.__doc__ = f"{text}\n\nArgs:\n{arguments}{heading}{example}"

    def __post_init__(self) -> None:
        for each in fields(self):  # type: ignore[arg-type]
            if check := each.metadata.get("check"):
                value = getattr(self, each.name)
                if value is not None or "None" not in str(each.type):
                    object.__setattr__(self, each.name, check(each.name, value, *each.metadata["limits"]))


def _arguments(declared: Iterable[tuple[str, Field]]) -> str:
    lines = (f"{name}: {f.metadata['meaning']} Default: {f.default!r}." for name, f in declared if f.metadata)
    return "\n".join(textwrap.fill(line, 116, initial_indent=" " * 4, subsequent_indent=" " * 8) for line in lines)
