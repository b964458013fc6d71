"""What the policy network sees."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from beamgym.envs.observation import AT_FLOOR, DB_PER_UNIT, METRES_PER_UNIT, ObservationLayout


@dataclass(eq=False)
class Features:
    """Whether each beam was probed, and its level, apart: in the observation they share one number."""

    tracking: bool
    spread_db: float  # of the levels that are heard
    area: NDArray | None = None  # the mean and the spread of the positions, as they are observed

    @classmethod
    def of(cls, sweeps_db: NDArray, layout: ObservationLayout, positions_m: NDArray | None) -> Self:
        heard_db = sweeps_db[sweeps_db > layout.floor_db]
        spread_db = max(float(heard_db.std()), 0.01) if heard_db.size else 1.0
        if positions_m is None:
            return cls(layout.memory, spread_db)
        return cls(layout.memory, spread_db, np.array([positions_m.mean(0), positions_m.std(0) + 1]) / METRES_PER_UNIT)

    def __call__(self, obs: NDArray, layout: ObservationLayout) -> tuple[NDArray, NDArray]:
        """The network's inputs, and the action mask."""
        values, counters, position, last, recency = layout.split(obs)
        levels = self.levels(values)
        parts = [values != 0, levels, levels.max(axis=1, keepdims=True), counters]
        if self.area is not None:
            parts += [(position - self.area[0]) / self.area[1]]
        if self.tracking:
            parts += [recency, recency * self.levels(last)]
        return np.concatenate(parts, axis=1, dtype=np.float32), layout.mask(obs)

    def levels(self, values: NDArray) -> NDArray:
        """Spreads over the floor."""
        return np.maximum(values - AT_FLOOR, 0) * (DB_PER_UNIT / self.spread_db)
