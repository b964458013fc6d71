"""Checks of the readers' options, in the form of `beamgym.checks`. They import no reading library."""

import re
from numbers import Real
from typing import Any

_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " "}


def name(option: str, value: Any) -> str:
    """A sheet may be named 2026, which the command line takes for a number."""
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise ValueError(f"{option} must be a name, not {value!r}")
    return str(value)


def delimiter(option: str, value: Any) -> str:
    mark = _DELIMITERS.get(str(value), value)
    if not (isinstance(mark, str) and len(mark) == 1 and mark.isascii() and mark not in '"\r\n'):
        raise ValueError(f"{option} must be one character, or tab or space, not {value!r}")
    return mark


def encoding(option: str, value: Any) -> str:
    try:
        "a".encode(value)
    except LookupError, TypeError:
        raise ValueError(f"{option} must name an encoding, such as cp1252 or utf-16, not {value!r}") from None
    return value


def marks(option: str, value: Any) -> Any:
    several = isinstance(value, list | tuple)
    if value is not None and not all(isinstance(each, str | Real) for each in (value if several else [value])):
        raise ValueError(f"{option} must be a number, a text or a list of them, not {value!r}")
    return tuple(value) if several else value


def long(option: str, value: Any) -> tuple[Any, ...]:
    if isinstance(value, str):  # a shell takes the quotes out of ["time","beam","rsrp"]
        parts = [part.strip() for part in value.removeprefix("[").removesuffix("]").split(",")]
        value = [None if part == "null" else int(part) if re.fullmatch(r"-?\d+", part) else part for part in parts]
    if not isinstance(value, list | tuple) or len(value) != 3 or value[1] is None or value[2] is None:
        raise ValueError(f'{option} must be [SWEEP, BEAM, LEVEL], such as ["time","beam","rsrp"], not {value!r}')
    return tuple(value)
