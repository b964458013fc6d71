"""What the policy network sees."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from beamgym.envs.observation import AT_FLOOR, COUNTERS, DB_PER_UNIT


@dataclass(eq=False)
class Features:
    """Whether each beam was probed, and its level, apart: in the observation they share one number."""

    tracking: bool
    spread_db: float  # of the levels that are heard

    @classmethod
    def of(cls, sweeps_db: NDArray, floor_db: float, tracking: bool) -> Self:
        return cls(tracking, max(float(sweeps_db.std(where=sweeps_db > floor_db)), 0.01))

    def __call__(self, obs: NDArray) -> tuple[NDArray, NDArray]:
        """The network's inputs, and the action mask."""
        beams = (obs.shape[1] - COUNTERS) // (3 if self.tracking else 1)
        values, counters = obs[:, :beams], obs[:, beams : beams + COUNTERS]
        probed, levels = values != 0, self.levels(values)
        parts = [probed, levels, levels.max(axis=1, keepdims=True), counters]
        if self.tracking:
            recency = obs[:, -beams:]
            parts += [recency, recency * self.levels(obs[:, -2 * beams : -beams])]
        any_beam = (counters[:, 2:] > 0) | probed.all(axis=1, keepdims=True)
        return np.concatenate(parts, axis=1, dtype=np.float32), ~probed | any_beam

    def levels(self, values: NDArray) -> NDArray:
        """Spreads over the floor."""
        return np.maximum(values - AT_FLOOR, 0) * (DB_PER_UNIT / self.spread_db)
