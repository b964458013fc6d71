"""What reports say under a game's rules, in the form that `posterior.gather` takes."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from beamgym.games.observation import View
from beamgym.games.receiver import NR_RANGE_DB, NR_STEP_DB
from beamgym.games.rules import Rules

_NOISE_MARGIN = 2  # in deviations of a report's error


class ReportModel(NamedTuple):
    floor_db: float
    quiet_db: float  # over the floor: a weaker report says only that the beam is no stronger than this
    fresh_var: float  # of the error that a repeat draws afresh,
    lasting_var: float  # and of the rest
    reported: int | None
    is_nr: bool

    @classmethod
    def of(cls, rules: Rules, floor_db: float, new_noise_db: float | None = None) -> Self:
        """`new_noise_db` is the level of a noise that the survey did not have."""
        step_db = NR_STEP_DB if rules.reports == "nr" else rules.step_db
        quiet_db = max(rules.step_db / 2, 1e-3)
        if new_noise_db is not None:
            quiet_db += new_noise_db - floor_db + _NOISE_MARGIN * rules.noise_db
        lasting_var = rules.bias_db**2 + step_db**2 / 12
        return cls(floor_db, quiet_db, rules.noise_db**2, lasting_var, rules.reported, rules.reports == "nr")

    def levels(self, reports_db: NDArray) -> NDArray:
        """Reports over the floor, with 0 for none and −x for "at most x"."""
        levels = reports_db - np.float32(self.floor_db)
        bounds = np.where(levels < self.quiet_db, np.float32(-self.quiet_db), np.float32(0))  # NaN is neither
        return np.where(levels >= self.quiet_db, levels, bounds)

    def levels_in(self, view: View, rounds: list[NDArray]) -> NDArray:
        """As `levels`, with the bounds that each round sets. `rounds` has the (episodes, probes) of each."""
        levels = self.levels(view.reports_db)
        rounds = [beams for beams in rounds if len(beams) == len(levels)]
        if self.is_nr:
            for beams in rounds:
                heard_db = np.take_along_axis(view.reports_db, beams, axis=1)
                under_db = np.fmax.reduce(heard_db, axis=1, keepdims=True) - heard_db
                is_bound = under_db > NR_RANGE_DB - NR_STEP_DB / 2  # NR's last code says only "at most this"
                heard = np.take_along_axis(levels, beams, axis=1)
                np.put_along_axis(levels, beams, np.where(is_bound, -abs(heard), heard), axis=1)
        if view.unreported is None or not view.unreported.any():
            return levels
        bounds_db = self._unreported_bounds_db(view.reports_db, rounds)
        return np.where(view.unreported, -abs(self.levels(bounds_db)), levels)

    def _unreported_bounds_db(self, reports_db: NDArray, rounds: list[NDArray]) -> NDArray:
        """For each beam, the most that it can be if it went unreported."""
        bounds_db = np.fmax.reduce(reports_db, axis=1, keepdims=True).repeat(reports_db.shape[1], axis=1)
        for beams in rounds:
            heard_db = np.take_along_axis(reports_db, beams, axis=1)
            was_full = (~np.isnan(heard_db)).sum(axis=1) >= (self.reported or np.inf)
            weakest_db = np.fmin.reduce(heard_db, axis=1)
            strongest_db = np.fmax.reduce(heard_db, axis=1)
            bound_db = np.where(was_full, weakest_db, strongest_db - NR_RANGE_DB)
            np.put_along_axis(bounds_db, beams, bound_db[:, None], axis=1)
        return bounds_db
