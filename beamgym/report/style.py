"""What all figures share: the width of a paper's column, one look for each agent, the gap's axis and the legend."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter

from beamgym.describing import assignments
from beamgym.report.scores import REFERENCES, Scores

COLUMN_IN = 3.5
STYLE: Any = {
    "text.parse_math": False,  # agents' names are users' text, in which dollar signs are no formula
    "pdf.fonttype": 42,  # publishers refuse Type 3
    "savefig.dpi": 250,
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

    def __init__(self, results: Sequence[Scores]) -> None:
        self._agents = list(dict.fromkeys(plain_name(result) for result in results if result.agent not in REFERENCES))

    def __call__(self, result: Scores) -> dict[str, Any]:
        if result.agent in REFERENCES:
            return {"color": "k", "marker": "x+"[REFERENCES.index(result.agent)], "linestyle": ":"}
        index = self._agents.index(plain_name(result))
        lap, marker = divmod(index, len(_MARKERS))
        colour = _COLOURS[index % len(_COLOURS)]
        return {"color": colour, "marker": _MARKERS[marker], "markerfacecolor": "w" if lap % 2 else colour}


def plain_name(result: Scores) -> str:
    """The agent's name, without the options that a grid added to it."""
    name = result.agent
    for assignment in reversed(assignments(result.agent_options)):
        name = name.removesuffix(f" {assignment}")
    return name


def shortened(text: str, most: int = 48) -> str:
    return text if len(text) <= most else f"…{text[1 - most :]}"


def column_figure(height_in: float = 2.2) -> tuple[Figure, Any]:
    figure = Figure(figsize=(COLUMN_IN, height_in))
    return figure, figure.subplots()


def add_legend(figure: Figure, entries: dict[str, dict[str, Any]]) -> None:
    """Below the axes, in as many columns as fit. The figure grows to hold it. An entry is a label and its look."""
    labels, handles = list(map(shortened, entries)), [Line2D([], [], **look) for look in entries.values()]
    for columns in (4, 3, 2, 1):
        legend = figure.legend(handles, labels, loc="outside lower center", ncols=columns)
        if columns == 1 or legend.get_window_extent().width < 0.97 * figure.bbox.width:
            break
        legend.remove()
    figure.set_figheight(figure.get_figheight() + legend.get_window_extent().height / figure.dpi)


def draw_gaps(axes: Any, x: Any, means_db: Sequence[float], bounds_db: Sequence[Any], look: dict[str, Any]) -> None:
    """Means with their intervals, where they have one."""
    ends_db = np.array([bounds or (mean, mean) for mean, bounds in zip(means_db, bounds_db, strict=True)])
    axes.errorbar(x, means_db, abs(ends_db.T - means_db), elinewidth=0.6, capsize=1.2, **look)


def gap_axis(axes: Any, means_db: Sequence[float]) -> None:
    """Logarithmic if the means are above 0 and far apart, and then labelled so."""
    least_db, most_db = min(means_db), max(means_db)
    if not 0 < 8 * least_db < most_db:
        axes.set_ylabel("mean gap (dB)")
        return
    top_db = axes.get_ylim()[1]
    axes.set(yscale="log", ylabel="mean gap (dB, log scale)", ylim=(0.6 * least_db, 1.15 * top_db))
    axes.yaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter=NullFormatter())
