"""Builds the model from a prior and a few settings, and tunes those."""

from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from beamgym.agents.bayes.columns import Columns
from beamgym.agents.bayes.hearing import Hearing
from beamgym.agents.bayes.inference import first_round, plan, weigh
from beamgym.agents.bayes.posterior import Model
from beamgym.agents.bayes.prior import Prior
from beamgym.agents.learning.tuning import coordinate_search
from beamgym.radio.decibels import f32

# Shift, deviation of the AP's common offset, and extra deviation of each beam, in the prior's units.
_CHANGED, _BLOCKED, _UNKNOWN = (0.0, 0.6, 0.5), (-2.2, 0.8, 0.6), (0.0, 0.3, 0.1)
# How likely an AP is as surveyed, changed, blocked or unknown: in a static, a changed and a foreign world.
_STATE_ODDS = np.array([[0.97, 0.02, 0.005, 0.005], [0.5, 0.2, 0.2, 0.1], [0, 0, 0, 1]])
# Tuned on the validation survey, starting from the first of each. The last two are never less than that, for a
# survey cannot show what will change after it.
CHOICES = {
    "offset": (0.05, 0.02, 0.1, 0.2, 0.4, 0.8),
    "extra": (0.05, 0.02, 0.1, 0.2, 0.4),
    "coarse": (0.15, 0.4, 0.7, 0.9),
    "changed": (0.25, 0.5, 0.8),
    "foreign": (0.03, 0.1, 0.4),
}
_FIRST_CHOICES = {name: choices[0] for name, choices in CHOICES.items()}
_TUNING_PROBES = 8


def build(prior: Prior, columns: Columns, tuned: dict[str, float], hearing: Hearing) -> tuple[Model, NDArray]:
    """The model, and the prior weight of each component as (1, components)."""
    states = np.array([(0, tuned["offset"], tuned["extra"]), _CHANGED, _BLOCKED, _UNKNOWN]) * prior.unit_db
    states[:, 1:] **= 2
    states[1:3, 1:] += states[0, 1:]
    changed, foreign = tuned["changed"], tuned["foreign"]
    model = Model(
        prior.mixture,
        prior.pattern_mixture,
        prior.pattern_odds,
        prior.shared,
        states.astype(f32),
        _STATE_ODDS,
        np.array([(1 - foreign) * (1 - changed), (1 - foreign) * changed, foreign]),
        columns.serving,
        len(columns.beams) // columns.groups,
        f32(hearing.fresh_var + hearing.lasting_var + (0.02 * prior.unit_db) ** 2),
        f32(hearing.fresh_var),
    )
    shares = prior.shares * np.where(prior.is_coarse, tuned["coarse"], 1 - tuned["coarse"])
    return model, shares[None] / shares.sum()


def tune(prior: Prior, columns: Columns, hearing: Hearing, hypotheses: int, sweeps: NDArray) -> dict[str, float]:
    """Search validation sweeps, then choose the settings under which the reports heard were likeliest."""
    tuned = _FIRST_CHOICES
    levels = search(*build(prior, columns, tuned, hearing), hypotheses, sweeps, (1,) * _TUNING_PROBES, np.zeros(0, int))

    def surprise(settings: dict[str, float]) -> float:
        model, beliefs = build(prior, columns, settings, hearing)
        return -float(np.log(weigh(model, levels, beliefs)[1]).sum())

    return coordinate_search(CHOICES, surprise)


def search(
    model: Model, beliefs: NDArray, hypotheses: int, sweeps: NDArray, rounds: tuple[int, ...], opening: NDArray
) -> NDArray:
    """Play the rounds on surveyed sweeps, starting with these columns. Returns the levels that were heard."""
    levels, repeats = np.zeros_like(sweeps), np.zeros(sweeps.shape, np.int32)
    levels[:, opening], repeats[:, opening] = sweeps[:, opening], 1
    for count, end in zip(rounds, accumulate(rounds), strict=True):
        if end > len(opening):
            count = min(count, end - len(opening))
            if repeats.any():
                chosen, _ = plan(model, levels, beliefs, hypotheses, repeats, count)
            else:
                chosen = first_round(model, beliefs, count)[0].repeat(len(levels), axis=0)
            np.put_along_axis(repeats, chosen, 1, axis=1)
            np.put_along_axis(levels, chosen, np.take_along_axis(sweeps, chosen, axis=1), axis=1)
    return levels
