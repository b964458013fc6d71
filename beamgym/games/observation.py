"""How an observation is laid out, and how to read it back in dB.

    [one value a beam | probes left in this round, probes left in all, naming step | position | steered | memory]

The position, in games that tell one, is x and y in units of 100 m.
For an agent that steers, there is a value for each of a search's probes, which is 0 unless that probe was steered.
The memory, in games that have one, is each beam's last report from an earlier slot, and then 1/age of that report.
The scale is fixed, so that it means the same on every split and under every schedule.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray

UNPROBED = 0.0
PENDING = -0.25
UNREPORTED = -0.125
AT_FLOOR = 0.25
DB_PER_UNIT = 32.0  # a report shows as AT_FLOOR + (report − floor)/DB_PER_UNIT
MAX_SPAN_DB = 400.0  # the strongest report, over the floor
PROBES_PER_UNIT = 16.0
COUNTERS = 3
METRES_PER_UNIT = 100.0
MAX_POSITION_M = 1e8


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
    unreported: NDArray | None = None  # probed, and left out of its round's report
    position_m: NDArray | None = None  # (..., 2): x and y, with their error
    steered_db: NDArray | None = None  # (..., probes): the report of each probe that was steered, or NaN

    def only(self, beams: int) -> View:
        """The view of the first `beams` beams."""
        return self._replace(
            reports_db=self.reports_db[..., :beams],
            probed=self.probed[..., :beams],
            pending=self.pending[..., :beams],
            last_db=None if self.last_db is None else self.last_db[..., :beams],
            age=None if self.age is None else self.age[..., :beams],
            unreported=None if self.unreported is None else self.unreported[..., :beams],
        )


class Parts(NamedTuple):
    """The parts of an observation, or of a batch, on its own scale. Those that the game lacks are empty."""

    values: NDArray
    counters: NDArray
    position: NDArray
    steered: NDArray
    last: NDArray
    recency: NDArray


@dataclass(frozen=True)
class ObservationLayout:
    """Where each part of an observation is, and what its values mean."""

    beams: int
    serving_beams: int
    floor_db: float
    memory: bool = False
    position: bool = False
    stop: bool = False
    steered: int = 0  # the probes that can be

    @property
    def first_steered(self) -> int:
        return self.beams + COUNTERS + (2 if self.position else 0)

    @property
    def features(self) -> int:
        features = self.first_steered + self.steered
        if self.memory:
            features += 2 * self.beams
        return features

    @property
    def actions(self) -> int:
        return self.beams + 1 if self.stop else self.beams

    @property
    def one_shot(self) -> Self:
        """The layout without the memory. An observation in it is the start of one in this."""
        return replace(self, memory=False)

    def space(self, probes: int) -> Box:
        high = np.zeros(self.features, np.float32)
        most = self.split(high)
        most.values[:] = AT_FLOOR + MAX_SPAN_DB / DB_PER_UNIT
        most.counters[:] = (probes / PROBES_PER_UNIT, probes / PROBES_PER_UNIT, 1)
        most.position[:] = MAX_POSITION_M / METRES_PER_UNIT
        most.steered[:] = AT_FLOOR + MAX_SPAN_DB / DB_PER_UNIT
        most.last[:] = AT_FLOOR + MAX_SPAN_DB / DB_PER_UNIT
        most.recency[:] = 1
        low = np.zeros(self.features, np.float32)
        least = self.split(low)
        least.values[:] = PENDING
        least.steered[:] = PENDING
        least.position[:] = -most.position
        return Box(low, high)

    def split(self, observation: NDArray) -> Parts:
        """Views of the parts. A memory that the layout lacks does no harm."""
        observation = np.asarray(observation)
        beams = self.beams
        end = self.first_steered + self.steered  # of all but the memory
        if observation.shape[-1:] not in ((end,), (end + 2 * beams,)):
            content = f"{beams} beams and a position" if self.position else f"{beams} beams"
            if self.steered:
                content += f" and {self.steered} steered probes"
            raise ValueError(
                f"observations of shape {observation.shape} are not those of a game with {content}: "
                "give an agent its game, with reset(keys, env.unwrapped.game)"
            )
        if self.memory and observation.shape[-1] == end:
            raise ValueError("the agent was fitted for tracking, whose observation this game lacks: fit a new one")
        return Parts(
            values=observation[..., :beams],
            counters=observation[..., beams : beams + COUNTERS],
            position=observation[..., beams + COUNTERS : self.first_steered],
            steered=observation[..., self.first_steered : end],
            last=observation[..., end : end + beams],
            recency=observation[..., end + beams :],
        )

    def decode(self, observation: NDArray) -> View:
        values, counters, position, steered, last, recency = self.split(observation)
        left = np.rint(counters[..., :2] * PROBES_PER_UNIT).astype(int)
        view = View(
            self.to_db(values),
            probed=values != UNPROBED,
            pending=values == PENDING,
            left_in_round=left[..., 0],
            left=left[..., 1],
            naming=counters[..., 2] > 0,
            unreported=values == UNREPORTED,
            position_m=position.astype(float) * METRES_PER_UNIT if self.position else None,
            steered_db=self.to_db(steered) if self.steered else None,
        )
        if not self.memory:
            return view
        with np.errstate(divide="ignore"):
            return view._replace(last_db=self.to_db(last), age=np.rint(1 / recency))

    def mask(self, observation: NDArray) -> NDArray:
        """The action mask that came with this observation, or batch."""
        values, counters, *_ = self.split(observation)
        unprobed = values == UNPROBED
        while_probing = unprobed | ~unprobed.any(axis=-1, keepdims=True)
        if self.stop:
            while_probing = np.insert(while_probing, self.beams, True, axis=-1)
        while_naming = np.arange(self.actions) < self.serving_beams
        return np.where(counters[..., 2:] > 0, while_naming, while_probing)

    def is_rescaled(self, observation: NDArray) -> bool:
        """Whether these observations cannot be as the game gave them."""
        values, counters, *_ = self.split(observation)
        return bool(values.min() < PENDING or (counters * PROBES_PER_UNIT % 1).any() or not counters.any())

    def to_db(self, values: NDArray) -> NDArray:
        return np.where(values > 0, (values - AT_FLOOR) * DB_PER_UNIT + self.floor_db, np.nan)
