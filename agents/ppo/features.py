"""What the policy network sees."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from beamgym.agents.base import leading_probes
from beamgym.games.observation import AT_FLOOR, DB_PER_UNIT, METRES_PER_UNIT, PROBES_PER_UNIT, ObservationLayout
from beamgym.games.spec import Game


@dataclass(eq=False)
class Features:
    """Whether each beam was probed, and its level, apart: in the observation they share one number."""

    tracking: bool
    spread_db: float  # of the levels that are heard
    area: NDArray | None = None  # the mean and the spread of the positions, as they are observed
    serving_probes: int | None = None  # the last probes, of serving beams; those before are of probe-only beams

    @classmethod
    def of(cls, game: Game, sweeps_db: NDArray, positions_m: NDArray | None) -> Self:
        heard_db = sweeps_db[sweeps_db > game.floor_db]
        spread_db = max(float(heard_db.std()), 0.01) if heard_db.size else 1.0
        features = cls(game.observation.memory, spread_db)
        if positions_m is not None:
            features.area = np.array([positions_m.mean(axis=0), positions_m.std(axis=0) + 1]) / METRES_PER_UNIT
        if game.beams > game.serving_beams:
            # Left to itself, it drops these beams before it has learned to read them.
            leading = min(leading_probes(game.rounds, 0.5), game.beams - game.serving_beams)
            fewest = 0 if game.serve == "chosen" else 1
            features.serving_probes = max(game.probes - leading, fewest)
        return features

    def __call__(self, obs: NDArray, layout: ObservationLayout) -> tuple[NDArray, NDArray]:
        """The network's inputs, and the action mask."""
        values, counters, position, _, last, recency = layout.split(obs)
        levels = self.levels(values)
        parts = [values != 0, levels, levels.max(axis=1, keepdims=True), counters]
        if self.area is not None:
            parts += [(position - self.area[0]) / self.area[1]]
        if self.tracking:
            parts += [recency, recency * self.levels(last)]
        allowed = layout.mask(obs)
        if self.serving_probes is not None:
            is_early = counters[:, 1:2] * PROBES_PER_UNIT > self.serving_probes
            allowed[:, : layout.beams] &= is_early == (np.arange(layout.beams) >= layout.serving_beams)
        return np.concatenate(parts, axis=1, dtype=np.float32), allowed

    def levels(self, values: NDArray) -> NDArray:
        """Spreads over the floor."""
        return np.maximum(values - AT_FLOOR, 0) * (DB_PER_UNIT / self.spread_db)
