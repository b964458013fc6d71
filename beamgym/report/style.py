"""What all figures share: the width of a paper's column, one look for each agent, the metric's axis and the legend."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator
from numpy.typing import ArrayLike

from beamgym.games.scoring import Metric

if TYPE_CHECKING:
    from beamgym.evaluation.result import Result

type Look = dict[str, Any]  # Matplotlib's arguments for a line
COLUMN_IN = 3.5
STYLE: Any = {
    "text.parse_math": False,  # agents' names are users' text, in which dollar signs are no formula
    "pdf.fonttype": 42,  # publishers refuse Type 3
    "figure.dpi": 250,
    "savefig.dpi": "figure",
    "figure.constrained_layout.use": True,
    "font.size": 8,
    "axes.titlesize": 7,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "legend.borderpad": 0,
    "legend.columnspacing": 1,
    "legend.handlelength": 2.8,
    "legend.handletextpad": 0.5,
    "legend.labelspacing": 0.3,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "axes.grid": True,
    "axes.linewidth": 0.6,
    "grid.color": "0.9",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1,
    "lines.markersize": 4,
    "lines.markeredgewidth": 0.8,
}
LINE_STYLES = ("-", "--", "-.", (0, (4, 1, 1, 1, 1, 1)))
_COLOURS = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#332288",
    "#882255",
    "#999933",
    "#666666",
)
_MARKERS = "os^vDP<>X"  # the next round of them is hollow
LOOKS = 2 * len(_MARKERS)  # that can be told apart in grey


class Plot(NamedTuple):
    scenario: str
    name: str
    caption: str
    figure: Figure


class Looks:
    """One colour and one marker for each agent of a report. The markers tell them apart in grey."""

    def __init__(self, results: Sequence[Result]) -> None:
        self._agents = list(dict.fromkeys(result.spec.agent for result in results if not result.spec.is_reference))

    def __call__(self, result: Result) -> Look:
        if result.spec.is_reference:
            is_first = result.spec.agent == result.scoring.yardstick[0]
            return {"color": "k", "marker": "x" if is_first else "+", "linestyle": ":"}
        index = self._agents.index(result.spec.agent)
        lap, marker = divmod(index, len(_MARKERS))
        colour = _COLOURS[index % len(_COLOURS)]
        return {"color": colour, "marker": _MARKERS[marker], "markerfacecolor": "w" if lap % 2 else colour}


def shortened(text: str, most: int = 48) -> str:
    return text if len(text) <= most else f"…{text[1 - most :]}"


def column_figure(height_in: float = 2.2) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(COLUMN_IN, height_in))
    return figure, figure.subplots()


def add_legend(figure: Figure, entries: dict[str, Look]) -> None:
    """Below the axes, in as many columns as fit. The figure grows to hold it. An entry is a label and its look."""
    labels = list(map(shortened, entries))
    handles = [Line2D([], [], **look) for look in entries.values()]
    for columns in (4, 3, 2, 1):
        legend = figure.legend(handles, labels, loc="outside lower center", ncols=columns)
        if columns == 1 or legend.get_window_extent().width < 0.97 * figure.bbox.width:
            break
        legend.remove()
    figure.set_figheight(figure.get_figheight() + legend.get_window_extent().height / figure.dpi)


def draw_means(
    axes: Axes, x: ArrayLike, means: Sequence[float], intervals: Sequence[list[float] | None], look: Look
) -> None:
    """Means with their intervals, where they have one."""
    ends = np.array([interval or (mean, mean) for mean, interval in zip(means, intervals, strict=True)])
    axes.errorbar(x, means, abs(ends.T - means), elinewidth=0.6, capsize=1.2, **look)


def metric_axis(axes: Axes, metric: Metric, means: Sequence[float]) -> None:
    """A gain is drawn from 0. A loss is logarithmic if its means are above 0 and far apart, and then labelled so."""
    axes.set_ylabel(f"mean {metric.name} ({metric.unit})")
    if not metric.lower_is_better:
        axes.set_ylim(min(0, *means), 1.03 * axes.get_ylim()[1])
    elif 0 < 8 * min(means) < max(means):
        limits = (0.6 * min(means), 1.15 * axes.get_ylim()[1])
        axes.set(yscale="log", ylabel=f"mean {metric.name} ({metric.unit}, log scale)", ylim=limits)
        axes.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter="")
