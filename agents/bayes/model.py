"""Builds the model from a prior and a few settings, and tunes those."""

from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from beamgym.agents.bayes import inference
from beamgym.agents.bayes.columns import Columns
from beamgym.agents.bayes.posterior import AS_SURVEYED, BLOCKED, CHANGED, OFFSET_VAR, Model
from beamgym.agents.bayes.prior import Prior
from beamgym.agents.bayes.reports import ReportModel
from beamgym.agents.learning.tuning import Settings, coordinate_search
from beamgym.radio.decibels import f32

# Shift, deviation of the AP's common offset, and extra deviation of each beam, in the prior's units.
_CHANGED = (0.0, 0.6, 0.5)
_BLOCKED = (-2.2, 0.8, 0.6)
_UNKNOWN = (0.0, 0.3, 0.1)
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


class Searcher:
    """The model that a prior and its settings give under a game's reports."""

    def __init__(self, prior: Prior, columns: Columns, tuned: Settings, report_model: ReportModel) -> None:
        self.columns = columns
        self.report_model = report_model
        as_surveyed = (0, tuned["offset"], tuned["extra"])
        states = np.array([as_surveyed, _CHANGED, _BLOCKED, _UNKNOWN]) * prior.unit_db
        states[:, OFFSET_VAR:] **= 2
        states[[CHANGED, BLOCKED], OFFSET_VAR:] += states[AS_SURVEYED, OFFSET_VAR:]
        changed = tuned["changed"]
        foreign = tuned["foreign"]
        self.model = Model(
            sweeps=prior.mixture,
            patterns=prior.pattern_mixture,
            pattern_odds=prior.pattern_odds,
            shared=prior.shared,
            states=states.astype(f32),
            state_odds=_STATE_ODDS,
            world_odds=np.array([(1 - foreign) * (1 - changed), (1 - foreign) * changed, foreign]),
            serving=columns.serving,
            beams_per_ap=len(columns.beams) // columns.groups,
            noise_var=f32(report_model.fresh_var + report_model.lasting_var + (0.02 * prior.unit_db) ** 2),
            report_var=f32(report_model.fresh_var),
        )
        shares = prior.shares * np.where(prior.is_coarse, tuned["coarse"], 1 - tuned["coarse"])
        self.beliefs = shares[None] / shares.sum()  # the prior weight of each component, as (1, components)
        self._first_rounds: dict[int, tuple[NDArray, NDArray]] = {}

    def first_round(self, users: int, count: int) -> tuple[NDArray, NDArray]:
        """The columns that users of whom nothing is known start with, and their worth, each as (users, count)."""
        if count not in self._first_rounds:
            self._first_rounds[count] = inference.first_round(self.model, self.beliefs, count)
        chosen, worth_db = self._first_rounds[count]
        return chosen.repeat(users, axis=0), worth_db.repeat(users, axis=0)

    def search(self, sweeps: NDArray, hypotheses: int, rounds: tuple[int, ...], opening: NDArray) -> NDArray:
        """Play the rounds on surveyed sweeps, starting with these columns. Returns the levels that were heard."""
        levels = np.zeros_like(sweeps)
        repeats = np.zeros(sweeps.shape, np.int32)
        levels[:, opening] = sweeps[:, opening]
        repeats[:, opening] = 1
        for size, end in zip(rounds, accumulate(rounds), strict=True):
            count = min(size, end - len(opening))
            if count <= 0:
                continue
            if repeats.any():
                chosen, _ = inference.plan(self.model, levels, self.beliefs, hypotheses, repeats, count)
            else:
                chosen, _ = self.first_round(len(levels), count)
            np.put_along_axis(repeats, chosen, 1, axis=1)
            np.put_along_axis(levels, chosen, np.take_along_axis(sweeps, chosen, axis=1), axis=1)
        return levels


def tune(prior: Prior, columns: Columns, report_model: ReportModel, hypotheses: int, sweeps: NDArray) -> Settings:
    """Search validation sweeps, then choose the settings under which the reports heard were likeliest."""
    untuned = Searcher(prior, columns, _FIRST_CHOICES, report_model)
    levels = untuned.search(sweeps, hypotheses, rounds=(1,) * _TUNING_PROBES, opening=np.zeros(0, int))

    def surprise(settings: Settings) -> float:
        searcher = Searcher(prior, columns, settings, report_model)
        _, likelihoods = inference.weigh(searcher.model, levels, searcher.beliefs)
        return -float(np.log(likelihoods).sum())

    return coordinate_search(CHOICES, surprise)
