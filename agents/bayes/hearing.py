"""What reports say under a game's rules, in the form that `posterior.gather` takes."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from beamgym.games.observation import View
from beamgym.games.receiver import NR_RANGE_DB, NR_STEP_DB
from beamgym.games.rules import Rules

_NOISE_MARGIN = 2  # in deviations of a report's error


class Hearing(NamedTuple):
    floor_db: float
    quiet_db: float  # over the floor: a weaker report says only that the beam is no stronger than this
    fresh_var: float  # of the error that a repeat draws afresh,
    lasting_var: float  # and of the rest
    reported: int | None
    is_nr: bool

    @classmethod
    def of(cls, rules: Rules, floor_db: float, drowning_db: float | None = None) -> Self:
        """`drowning_db` is the level of a noise that the survey did not have."""
        step_db = NR_STEP_DB if rules.reports == "nr" else rules.step_db
        quiet_db = max(rules.step_db / 2, 1e-3)
        if drowning_db is not None:
            quiet_db += drowning_db - floor_db + _NOISE_MARGIN * rules.noise_db
        lasting_var = rules.bias_db**2 + step_db**2 / 12
        return cls(floor_db, quiet_db, rules.noise_db**2, lasting_var, rules.reported, rules.reports == "nr")

    def levels(self, reports_db: NDArray) -> NDArray:
        """Reports over the floor, with 0 for none and −x for "at most x"."""
        levels = reports_db - np.float32(self.floor_db)
        return np.where(levels >= self.quiet_db, levels, np.float32(-self.quiet_db) * (levels < self.quiet_db))

    def levels_in(self, view: View, rounds: list[NDArray]) -> NDArray:
        """As `levels`, with a bound on each unreported beam. `rounds` has the (episodes, probes) of each so far."""
        levels = self.levels(view.reports_db)
        for beams in (each for each in rounds if self.is_nr and len(each) == len(levels)):
            heard_db = np.take_along_axis(view.reports_db, beams, axis=1)
            under_db = np.fmax.reduce(heard_db, axis=1, keepdims=True) - heard_db
            is_bound = under_db > NR_RANGE_DB - NR_STEP_DB / 2  # NR's last code says only "at most this"
            heard = np.take_along_axis(levels, beams, axis=1)
            np.put_along_axis(levels, beams, np.where(is_bound, -abs(heard), heard), axis=1)
        if view.unreported is None or not view.unreported.any():
            return levels
        bounds_db = np.fmax.reduce(view.reports_db, axis=1, keepdims=True).repeat(levels.shape[1], axis=1)
        for beams in (each for each in rounds if len(each) == len(levels)):
            heard_db = np.take_along_axis(view.reports_db, beams, axis=1)
            was_full = (~np.isnan(heard_db)).sum(axis=1) >= (self.reported or np.inf)
            weakest_db, strongest_db = np.fmin.reduce(heard_db, axis=1), np.fmax.reduce(heard_db, axis=1)
            np.put_along_axis(bounds_db, beams, np.where(was_full, weakest_db, strongest_db - NR_RANGE_DB)[:, None], 1)
        return np.where(view.unreported, -abs(self.levels(bounds_db)), levels)
