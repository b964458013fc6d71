"""Checks of users' options. Each raises a one-line `ValueError` that names the cause and the fix."""

import difflib
import math
from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

MAX_BEAMS = 16_384
MAX_CELLS = 2**31


@runtime_checkable
class _ArrayLike(Protocol):
    """An array, a tensor or a series."""

    def tolist(self) -> object: ...


def one_of[Choice](name: str, value: Choice, choices: Collection[object]) -> Choice:
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def integer(name: str, value: object, low: int = 1, high: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise ValueError(f"{name} must be a whole number{_span(low, high)}, not {value!r}")
    return int(value)


def number(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    if (
        isinstance(value, bool)
        or not isinstance(value, Real)
        or not math.isfinite(value)
        or not low <= float(value) <= high
    ):
        raise ValueError(f"{name} must be a finite number{_span(low, high)}, not {value!r}")
    return float(value)


def integers(
    name: str, value: object, low: int = 1, length: int | None = None, high: float = math.inf
) -> tuple[int, ...]:
    values = value.tolist() if isinstance(value, _ArrayLike) else value
    if not isinstance(values, list | tuple | range) or not values or length not in (None, len(values)):
        raise ValueError(f"{name} must be a list of {length or 'one or more'} whole numbers, not {value!r}")
    return tuple(integer(f"each entry of {name}", entry, low, high) for entry in values)


class UnknownName(ValueError, TypeError):
    """Also the error of an unknown keyword argument, for the libraries that try some and then leave them out."""


def known(what: str, names: Iterable[str], choices: Collection[str]) -> None:
    for name in names:
        if name not in choices:
            close = difflib.get_close_matches(str(name), choices, n=1)
            hint = f"did you mean {close[0]!r}? " if close else ""
            usual = f" (unexpected keyword argument {name!r})" if what.endswith("option") else ""
            raise UnknownName(f"unknown {what} {name!r}: {hint}choose from {', '.join(choices) or '(none)'}{usual}")


def table_size(what: str, rows: int, beams: int) -> None:
    """Refuse a table past the stated limits. Call it before taking the memory."""
    if beams > MAX_BEAMS:
        raise ValueError(f"{what} has {beams:,} beams or antennas, and the limit is {MAX_BEAMS:,}: is it transposed?")
    if rows * beams > MAX_CELLS:
        raise ValueError(f"{what} has {rows:,} × {beams:,} cells, and the limit is 2³¹: use fewer rows")


def stored_array(
    name: str, value: object, shape: tuple[int | None, ...], kinds: str = "f", below: int | None = None
) -> NDArray:
    """An array from a file, before compiled code meets it: finite, of this shape and of one of these dtype kinds.

    None in `shape` is any length. With `below`, the entries are indices from 0 to `below` − 1.
    """
    if not isinstance(value, np.ndarray) or value.dtype.kind not in kinds:
        raise ValueError(f"{name} is not an array of the right type")
    sizes_fit = all(size in (None, found) for size, found in zip(shape, value.shape, strict=False))
    if value.ndim != len(shape) or not sizes_fit:
        raise ValueError(f"{name} has the shape {value.shape}, not {str(shape).replace('None', 'any')}")
    if not np.isfinite(value).all():
        raise ValueError(f"{name} holds NaN or infinity")
    if below is not None and value.size and not 0 <= value.min() <= value.max() < below:
        raise ValueError(f"{name} has entries outside 0 to {below - 1}")
    return value


def _span(low: float, high: float) -> str:
    if math.isfinite(high):
        return f" from {low:,} to {high:,}"
    return f" of at least {low:,}" if math.isfinite(low) else ""
