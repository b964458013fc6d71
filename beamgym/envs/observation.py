"""How an observation is laid out, and how to read it back in dB.

    [one value a beam | probes left in this round, probes left in all, naming step]

Tracking appends each beam's last report from an earlier slot, and then 1/age of that report (0 if there is none).
The scale is fixed, so that it means the same on every split and under every schedule.
"""

from typing import NamedTuple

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
    last_db: NDArray | None = None  # tracking: the last report of an earlier slot, or NaN
    age: NDArray | None = None  # tracking: that report's age in slots, or infinity


def decode(observation: NDArray, floor_db: float, tracking: bool = False) -> View:
    observation = np.asarray(observation)
    beams = (observation.shape[-1] - COUNTERS) // (3 if tracking else 1)
    values = observation[..., :beams]
    counters = np.rint(observation[..., beams : beams + 2] * PROBES_PER_UNIT).astype(int)
    naming = observation[..., beams + 2] > 0
    view = View(_to_db(values, floor_db), values != UNPROBED, values < 0, counters[..., 0], counters[..., 1], naming)
    if not tracking:
        return view
    with np.errstate(divide="ignore"):
        age = np.rint(1 / observation[..., -beams:])
    return view._replace(last_db=_to_db(observation[..., -2 * beams : -beams], floor_db), age=age)


def observation_space(beams: int, probes: int, tracking: bool) -> Box:
    strongest = AT_FLOOR + MAX_SPAN_DB / DB_PER_UNIT
    parts = [(beams, PENDING, strongest), (2, 0, probes / PROBES_PER_UNIT), (1, 0, 1)]
    if tracking:
        parts += [(beams, UNPROBED, strongest), (beams, 0, 1)]
    sizes, low, high = zip(*parts, strict=True)
    return Box(np.repeat(low, sizes).astype(np.float32), np.repeat(high, sizes).astype(np.float32))


def _to_db(values: NDArray, floor_db: float) -> NDArray:
    return np.where(values > 0, (values - AT_FLOOR) * DB_PER_UNIT + floor_db, np.nan)
