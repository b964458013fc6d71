"""How an observation is laid out, and how to read it back in dB.

    [one value a beam | probes left in this round, probes left in all, naming step | memory]

The memory, in games that have one, is each beam's last report from an earlier slot, and then 1/age of that report.
The scale is fixed, so that it means the same on every split and under every schedule.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray

UNPROBED, PENDING, AT_FLOOR = 0.0, -0.25, 0.25
DB_PER_UNIT = 32.0  # a report shows as AT_FLOOR + (report − floor)/DB_PER_UNIT
MAX_SPAN_DB = 400.0  # the strongest report, over the floor
PROBES_PER_UNIT = 16.0
COUNTERS = 3


class View(NamedTuple):
    """A decoded observation, or a batch of them. Arrays end in a beam axis; counters have none."""

    reports_db: NDArray  # NaN where there is no report yet
    probed: NDArray
    pending: NDArray  # probed, and awaiting its first report
    left_in_round: NDArray
    left: NDArray
    naming: NDArray
    last_db: NDArray | None = None  # the last report of an earlier slot, or NaN
    age: NDArray | None = None  # that report's age in slots, or infinity


class Parts(NamedTuple):
    """The parts of an observation, or of a batch, on its own scale. The last two are empty without a memory."""

    values: NDArray
    counters: NDArray
    last: NDArray
    recency: NDArray


@dataclass(frozen=True)
class ObservationLayout:
    """Where each part of an observation is, and what its values mean."""

    beams: int
    serving_beams: int
    floor_db: float
    memory: bool = False

    @property
    def features(self) -> int:
        return self.beams + COUNTERS + 2 * self.beams * self.memory

    @property
    def one_shot(self) -> Self:
        """The layout without the memory. An observation in it is the start of one in this."""
        return replace(self, memory=False)

    def space(self, probes: int) -> Box:
        low, high = np.zeros((2, self.features), np.float32)
        self.split(low).values[:] = PENDING
        values, counters, last, recency = self.split(high)
        values[:] = last[:] = AT_FLOOR + MAX_SPAN_DB / DB_PER_UNIT
        counters[:], recency[:] = (probes / PROBES_PER_UNIT, probes / PROBES_PER_UNIT, 1), 1
        return Box(low, high)

    def split(self, observation: NDArray) -> Parts:
        """Views of the parts. A memory that the layout lacks does no harm."""
        observation, beams = np.asarray(observation), self.beams
        end = beams + COUNTERS
        if observation.shape[-1:] not in ((end,), (end + 2 * beams,)):
            raise ValueError(f"observations of shape {observation.shape} are not those of a game with {beams} beams")
        if self.memory and observation.shape[-1] == end:
            raise ValueError("the agent was fitted for tracking, whose observation this game lacks: fit a new one")
        edges = (0, beams, end, end + beams, None)
        return Parts(*(observation[..., edges[part] : edges[part + 1]] for part in range(4)))

    def decode(self, observation: NDArray) -> View:
        values, counters, last, recency = self.split(observation)
        left = np.rint(counters[..., :2] * PROBES_PER_UNIT).astype(int)
        view = View(
            self._to_db(values), values != UNPROBED, values < 0, left[..., 0], left[..., 1], counters[..., 2] > 0
        )
        if not self.memory:
            return view
        with np.errstate(divide="ignore"):
            return view._replace(last_db=self._to_db(last), age=np.rint(1 / recency))

    def mask(self, observation: NDArray) -> NDArray:
        """The action mask that came with this observation, or batch."""
        values, counters, *_ = self.split(observation)
        unprobed = values == UNPROBED
        while_probing = unprobed | ~unprobed.any(axis=-1, keepdims=True)
        return np.where(counters[..., 2:] > 0, np.arange(self.beams) < self.serving_beams, while_probing)

    def _to_db(self, values: NDArray) -> NDArray:
        return np.where(values > 0, (values - AT_FLOOR) * DB_PER_UNIT + self.floor_db, np.nan)
