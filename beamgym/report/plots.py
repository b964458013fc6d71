"""The figures of one scenario's results."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar
from numpy.typing import NDArray

from beamgym.report import style
from beamgym.report.intervals import gap_interval_db
from beamgym.report.scores import REFERENCES, Scores
from beamgym.sites.drawing import draw_site

type Lines = dict[str, tuple[Scores, dict[str, Any]]]  # each result and its look, by its label
_MOST_LINES, _MOST_GROUPS, _MOST_DOTS = 12, 5, 10_000
_QUANTILES = np.linspace(0, 1, 401)
_LARGEST_GAP_DB = 20
_FILLS = ("full", "left", "right", "top")


def figures(results: Sequence[Scores], looks: style.Looks) -> Iterator[style.Plot]:
    """Each figure that has something to show of these results. Draw under `STYLE`."""
    agents = [result for result in results if result.agent not in REFERENCES]
    if not agents:
        return
    if len(agents) > _MOST_LINES:
        schedule = _usual_schedule(agents)
        agents = [agent for agent in agents if agent.schedule == schedule][-style.LOOKS :]
    lines = _lines([*agents, *(result for result in results if result.agent in REFERENCES)], looks)
    panels = {label: result for label, (result, _) in lines.items() if result.agent not in REFERENCES}
    first, usual = agents[0], _usual_schedule(agents)

    def plot(name: str, caption: str, figure: Figure) -> style.Plot:
        return style.Plot(first.scenario, name, f"{caption} With {usual} probes, unless stated.", figure)

    if first.learning_curve:
        yield plot("learning", "Mean gap as the agents learn online, with 95% intervals.", learning_curves(lines))
    yield plot("cdf", "The distribution of the gap.", gap_cdfs(lines))
    yield plot("level", "The distribution of the served beam's level, against the best beam's.", level_cdfs(lines))
    if len(first.groups) > 1:
        yield plot("groups", "Mean gap of all, and of the groups that lose most, with 95% intervals.", groups(lines))
    if "position" in first.records:
        caption = "Where each agent loses: the gap at each place that was played."
        yield plot("map", caption + " Triangles are APs." * bool(first.site_map), loss_maps(panels))
    if "slot" in first.records and first.records["slot"].max():
        yield plot("time", "The served beam's level against the best beam's, on the first route.", over_time(lines))


def gap_cdfs(lines: Lines) -> Figure:
    figure, axes = _cdfs(lines, "gap_db")
    least_db, most_db = axes.get_xlim()
    axes.set(
        xlabel="gap to the best beam (dB)", xlim=(max(least_db, axes.dataLim.x0 - 0.5), min(most_db, _LARGEST_GAP_DB))
    )
    style.add_legend(figure, _entries(lines))
    return figure


def level_cdfs(lines: Lines) -> Figure:
    figure, axes = _cdfs(lines, "served_db")
    first, best = next(iter(lines.values()))[0], {"color": "k", "linewidth": 0.6}
    axes.plot(_quantiles(first, "best_db"), _QUANTILES, **best)
    axes.set_xlabel(f"RSRP ({first.level_unit})")
    style.add_legend(figure, _entries(lines) | {"best beam": best})
    return figure


def groups(lines: Lines) -> Figure:
    figure, axes = style.column_figure()
    losses_db: Counter[str] = Counter()
    for result, _ in lines.values():
        losses_db.update({name: group["mean_gap_db"] for name, group in result.groups.items()})
    worst = dict(losses_db.most_common(_MOST_GROUPS))
    names, means_db = [name for name in losses_db if name in worst], []
    for index, (result, look) in enumerate(lines.values()):
        own = [name for name in names if name in result.groups]
        members = [result.records["groups"][:, result.group_names.index(name)] for name in own]
        gaps_db = [result.mean_gap_db, *(result.groups[name]["mean_gap_db"] for name in own)]
        bounds_db = [result.mean_gap_interval_db, *(gap_interval_db(result, among) for among in members)]
        x = np.array([0, *(1 + names.index(name) for name in own)]) + 0.8 * ((index + 0.5) / len(lines) - 0.5)
        style.draw_gaps(axes, x, gaps_db, bounds_db, look | {"linestyle": "none"})
        means_db += [gap_db for gap_db in gaps_db if gap_db or result.agent not in REFERENCES]
    labels = [style.shortened(name, 56 // (1 + len(names))) for name in ("all", *names)]
    axes.set(xticks=range(len(labels)), xticklabels=labels, xlim=(-0.5, len(names) + 0.5))
    axes.grid(False, axis="x")
    for edge in range(len(names)):
        axes.axvline(edge + 0.5, color="0.7", linewidth=0.5)
    style.gap_axis(axes, means_db)
    style.add_legend(figure, {label: look | {"linestyle": "none"} for label, look in _entries(lines).items()})
    return figure


def learning_curves(lines: Lines) -> Figure:
    figure, axes = style.column_figure()
    means_db: list[float] = []
    for index, (result, look) in enumerate(lines.values()):
        ends, gaps_db = np.transpose(result.learning_curve or [])
        axes.plot(ends, gaps_db, markevery=(index % 3, 3), **look)
        if result.agent in REFERENCES:
            means_db += [result.mean_gap_db] * bool(result.mean_gap_db)
            continue
        stretch = np.searchsorted(ends, result.records["episode"], "right")
        bounds_db = [gap_interval_db(result, stretch == each) or (np.nan, np.nan) for each in range(len(ends))]
        axes.fill_between(ends, *np.transpose(bounds_db), color=look["color"], alpha=0.12, linewidth=0)
        means_db += gaps_db.tolist()
    axes.set(xlabel="users served so far", xlim=(0, None))
    style.gap_axis(axes, means_db)
    style.add_legend(figure, _entries(lines))
    return figure


def loss_maps(results: dict[str, Scores]) -> Figure:
    columns = min(len(results), 2 if len(results) <= 4 else 3)
    rows = -(-len(results) // columns)
    figure = Figure(figsize=(style.COLUMN_IN, rows * (style.COLUMN_IN / columns + 0.12) + 0.55))
    panels: list[Any] = [figure.add_subplot(rows, columns, i + 1) for i in range(len(results))]
    colours: dict[str, Any] = {"cmap": "viridis_r", "norm": PowerNorm(0.5, 0, _LARGEST_GAP_DB, clip=True)}
    for axes, (label, result) in zip(panels, results.items(), strict=True):
        every = len(result.records["gap_db"]) // _MOST_DOTS + 1
        gaps_db, positions_m = result.records["gap_db"][::every], result.records["position"][::every, :2]
        order = gaps_db.argsort()  # the losses lie on top
        size = 5 / columns
        dots = axes.scatter(*positions_m[order].T, size, gaps_db[order], linewidths=0, rasterized=True, **colours)
        if result.site_map:
            draw_site(axes, result.site_map)
        axes.set(aspect="equal", xticks=[], yticks=[], title=style.shortened(label, 60 // columns))
    _draw_scale(panels[0])
    ticks = [0, 1, 3, 10, _LARGEST_GAP_DB]
    bar = figure.colorbar(dots, ax=panels, location="bottom", ticks=ticks, aspect=40, pad=0.02, extend="max")
    bar.set_label("gap (dB, square-root scale)")
    if "OpenStreetMap" in result.credit:
        figure.text(0.995, 0.003, "© OpenStreetMap\ncontributors", ha="right", va="bottom", fontsize=5)
    return figure


def over_time(lines: Lines) -> Figure:
    agents = {label: line for label, line in lines.items() if line[0].agent not in REFERENCES}
    figure = Figure(figsize=(style.COLUMN_IN, 0.8 * len(agents) + 0.5))
    panels = figure.subplots(len(agents), sharex=True, sharey=True, squeeze=False)[:, 0]
    best: dict[str, Any] = {"color": "k", "linewidth": 0.5}
    for axes, (label, (result, look)) in zip(panels, agents.items(), strict=True):
        route = slice(result.records["slot"].max() + 1)
        axes.plot(result.records["served_db"][route], markevery=route.stop // 10 + 1, **look)
        axes.plot(result.records["best_db"][route], **best)
        axes.set_title(style.shortened(label), pad=2)
    axes.set_xlabel("slot")
    figure.supylabel(f"RSRP ({result.level_unit})", fontsize="medium")
    style.add_legend(figure, {"best beam": best})
    return figure


def training_curve(curve: list[list[float]]) -> Figure:
    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes, (steps, training_db, validation_db) = figure.subplots(), np.transpose(curve)
    axes.plot(steps, training_db, label="training users, sampled actions")
    axes.plot(steps, validation_db, label="validation users, best actions")
    axes.set(xlabel="steps", ylabel="mean gap (dB)")
    axes.legend()
    return figure


def _lines(results: Sequence[Scores], looks: style.Looks) -> Lines:
    """A label says what sets a result apart. An agent's later results have other lines, and half-filled markers."""
    agents = [result for result in results if result.agent not in REFERENCES]
    usual, fits_differ = _usual_schedule(agents), len({agent.fitted_with for agent in agents}) > 1
    lines: Lines = {}
    earlier: Counter[str] = Counter()
    for result in results:
        label = result.agent + f", fit {result.fitted_with}" * (fits_differ and bool(result.fitted_with))
        label += f" ({result.schedule})" * (result.schedule != usual and result.agent not in REFERENCES)
        variant = earlier[style.plain_name(result)] % len(style.LINE_STYLES)
        earlier[style.plain_name(result)] += 1
        look: dict[str, Any] = {"linestyle": style.LINE_STYLES[variant], "fillstyle": _FILLS[variant]}
        look |= {"markeredgewidth": 0.3} if variant else {}  # or the edge would hide the empty half
        lines.setdefault(label, (result, look | looks(result)))
    return lines


def _usual_schedule(agents: Sequence[Scores]) -> str:
    return Counter(agent.schedule for agent in agents).most_common(1)[0][0]


def _entries(lines: Lines) -> dict[str, dict[str, Any]]:
    return {label: look for label, (_, look) in lines.items()}


def _cdfs(lines: Lines, column: str) -> tuple[Figure, Any]:
    figure, axes = style.column_figure()
    for index, (result, look) in enumerate(lines.values()):
        staggered = (0.25 * (index + 0.5) / len(lines), 0.25)  # in shares of the axes' diagonal
        axes.plot(_quantiles(result, column), _QUANTILES, markevery=staggered, **look)
    axes.set(ylabel="cumulative share of users", ylim=(0, 1.02))
    return figure, axes


def _quantiles(result: Scores, column: str) -> NDArray:
    return np.quantile(result.records[column], _QUANTILES, weights=result.records["weight"], method="inverted_cdf")


def _draw_scale(axes: Any) -> None:
    width_m = np.ptp(axes.get_xlim())
    length_m = MaxNLocator(6, steps=[1, 2, 5]).tick_values(0, width_m)[1]
    bar = AnchoredSizeBar(
        axes.transData, length_m, f"{length_m:g} m", "lower left", pad=0.2, sep=1, fontproperties={"size": 6}
    )
    bar.patch.set(linewidth=0, alpha=0.8)
    axes.add_artist(bar)
