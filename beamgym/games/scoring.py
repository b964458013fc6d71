"""What a game tells the statistics and the report, which know no game's figures by name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

type Records = dict[str, NDArray]  # a row for each scored thing, such as an episode or a slot of one
type Row = Mapping[str, Any]  # all of a result's figures, and its `options`
type Cells = dict[str, str]  # of a table's row, by their headings
# NR at 120 kHz has 8 slots of 14 symbols in a millisecond: TS 38.211 §4.3.2.
PROBE_US = 1000 / (8 * 14)  # one symbol, as of a CSI-RS
ROUND_US = 500.0  # 56 symbols, the longest beamReportTiming of TS 38.331


@dataclass(frozen=True)
class Metric:
    """The figure that a game is judged by. The names of its column and of its statistics follow from `name`."""

    name: str
    suffix: str  # of those names, such as "_db"
    unit: str
    meaning: str
    lower_is_better: bool
    largest_drawn: float
    ceiling: float = np.inf  # no interval reaches past it

    @property
    def column(self) -> str:
        return f"{self.name}{self.suffix}"

    @property
    def mean(self) -> str:
        return f"mean_{self.name}{self.suffix}"

    @property
    def interval(self) -> str:
        return f"mean_{self.name}_interval{self.suffix}"

    @property
    def percentiles(self) -> str:
        return f"{self.name}_percentiles{self.suffix}"

    @property
    def sign(self) -> int:
        """The factor that makes the metric a loss."""
        return 1 if self.lower_is_better else -1


class Level(NamedTuple):
    """Two columns of the records that are drawn against each other: what was reached, and what could be."""

    reached: str
    possible: str
    label: str
    possible_label: str
    meaning: str


class Quantity(NamedTuple):
    """A figure of a run, which the run is drawn against in a sweep."""

    value: float
    label: str
    meaning: str


@dataclass(frozen=True)
class Budget:
    """What an agent was allowed. Results are paired only at equal probes and rounds."""

    schedule: str = ""
    probes: int = 0
    rounds: int = 0

    @classmethod
    def of(cls, rounds: tuple[int, ...]) -> Budget:
        """That of these rounds of probes."""
        schedule = str(len(rounds)) if set(rounds) == {1} else "+".join(map(str, rounds))
        return cls(schedule, sum(rounds), len(rounds))


class Scoring:
    """A game's figures, and their cells in the tables. It need give only the first four attributes."""

    metric: Metric
    glossary: str  # the report's opening sentences
    references: Mapping[str, str]  # each that it may have, by name, and in words; every table has the first
    moves: str  # the column of the records that holds an agent's actions
    group_columns: tuple[str, ...] = ()  # further columns, of which each group gets its mean
    figures: Mapping[str, Callable[[Records], float]] = MappingProxyType({})  # further ones that can be paired
    level: Level | None = None
    net_rate_model = ""  # the caption of `net_rate`'s plot

    @property
    def yardstick(self) -> tuple[str, str]:
        """The name and the words of the first reference."""
        return next(iter(self.references.items()))

    def scores(self, records: Records, options: Row) -> NDArray:
        """What paired differences are taken of: the metric, and the price of whatever was spent on it."""
        return records[self.metric.column]

    def price(self, row: Row) -> float:
        """The mean score minus the mean of the metric."""
        return 0.0

    def spent(self, option: str, row: Row) -> Quantity | None:
        """If this option is a price that steers what an agent spends, how much that is."""
        return None

    def effect(self, option: str, records: Records) -> Quantity | None:
        """If this option matters through a figure that it moves, that figure. It takes the option's place on axes."""
        return None

    def net_rate(
        self, records: Records, row: Row, coherence_ms: list[float], probe_us: float, round_us: float
    ) -> dict[float, float]:
        """The rate less the time of probing, at these coherence times, or at the usual ones if there are none."""
        return {}

    def cells(self, row: Row) -> Cells:
        """Those that follow the metric in the main table."""
        return {}

    def detail_cells(self, row: Row) -> Cells:
        """Those that follow the groups in the page's second table."""
        return {}

    def paper_cells(self, row: Row) -> Cells:
        """The few that follow the metric in a paper's column, where there is room."""
        return {}

    def spreadsheet_columns(self, row: Row) -> dict[str, float]:
        """Its figures that are not single numbers, as a column for each number."""
        return {}

    def spent_cell(self, row: Row) -> str:
        """The probes that were made, if they may be fewer than the schedule's."""
        return ""


def weighted_mean(records: Records) -> Callable[[NDArray], float]:
    """A function that averages any column of these records over the population."""
    return lambda values: float(np.average(values, weights=records["weight"]))


def cell(value: float | None, spec: str) -> str:
    return "" if value is None else format(value, spec)
