"""Tunes a few settings, each of which has a few choices."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

type Settings = dict[str, float]


def coordinate_search(
    choices: Mapping[str, Sequence[float]], cost: Callable[[Settings], float], passes: int = 1
) -> Settings:
    """Start from each setting's first choice, and give each in turn the choice that costs least."""
    known_cost = cache(lambda **settings: cost(settings))
    best = {name: values[0] for name, values in choices.items()}
    for name in list(choices) * passes:
        best = min((best | {name: value} for value in choices[name]), key=lambda settings: known_cost(**settings))
    return best
