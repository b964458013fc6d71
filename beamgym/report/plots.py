"""The figures of one scenario's results."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar
from numpy.typing import NDArray

from beamgym.games.scoring import Budget, Level, Metric
from beamgym.report import style, wording
from beamgym.sites.drawing import draw_site

if TYPE_CHECKING:
    from beamgym.evaluation.result import Result

type Lines = dict[str, tuple[Result, style.Look]]  # each result and its look, by its label
_MOST_LINES = 12
_MOST_GROUPS = 5
_MOST_DOTS = 10_000
_QUANTILES = np.linspace(0, 1, 401)
_FILLS = ("full", "left", "right", "top")
_COLOUR_TICKS = np.array([0, 0.05, 0.15, 0.5, 1])  # in shares of the largest value that is drawn


def figures(results: Sequence[Result], looks: style.Looks) -> Iterator[style.Plot]:
    """Each figure that has something to show of these results. Draw under `STYLE`."""
    agents = [result for result in results if not result.spec.is_reference]
    if not agents:
        return
    usual = Counter(agent.budget for agent in agents).most_common(1)[0][0]
    if len(agents) > _MOST_LINES:
        agents = [agent for agent in agents if agent.budget == usual][-style.LOOKS :]
    lines = _lines([*agents, *(result for result in results if result.spec.is_reference)], usual, looks)
    of_agents = {label: line for label, line in lines.items() if not line[0].spec.is_reference}
    first = agents[0]
    metric = first.metric
    level = first.scoring.level

    def plot(name: str, caption: str, figure: Figure) -> style.Plot:
        if usual.probes:
            caption += f" Agents have {wording.budget_in_words(usual)}, unless stated."
        return style.Plot(first.spec.scenario, name, caption, figure)

    if first.spec.online:
        caption = f"Mean {metric.name} as the agents learn online, with 95% intervals."
        yield plot("learning", caption, learning_curves(lines, metric))
    yield plot("cdf", f"The distribution of the {metric.name}.", metric_cdfs(lines, metric))
    if level:
        yield plot("level", f"The distribution of {level.meaning}.", level_cdfs(lines, level))
    if len(first.net_rate()) > 1:
        yield plot("net-rate", first.scoring.net_rate_model, net_rates(lines))
    if len(first.figures["groups"]) > 1:
        caption = f"Mean {metric.name} of all, and of the groups that fare worst, with 95% intervals."
        yield plot("groups", caption, groups(lines, metric))
    if "position" in first.records:
        caption = f"Each agent's {metric.name} at each place that was played."
        if first.site_map:
            caption += " Triangles are APs."
        yield plot("map", caption, loss_maps(of_agents, metric))
    if level and "slot" in first.records and first.records["slot"].max():
        yield plot("time", f"Along the first route, {level.meaning}.", over_time(of_agents, level))


def metric_cdfs(lines: Lines, metric: Metric) -> Figure:
    figure, axes = _cdfs(lines, metric.column)
    least, most = axes.get_xlim()
    limits = (max(least, axes.dataLim.x0 - 0.5), min(most, metric.largest_drawn))
    axes.set(xlabel=f"{metric.meaning} ({metric.unit})", xlim=limits)
    style.add_legend(figure, _entries(lines))
    return figure


def level_cdfs(lines: Lines, level: Level) -> Figure:
    figure, axes = _cdfs(lines, level.reached)
    first, _ = next(iter(lines.values()))
    possible: style.Look = {"color": "k", "linewidth": 0.6}
    axes.plot(_quantiles(first, level.possible), _QUANTILES, **possible)
    axes.set_xlabel(f"{level.label} ({first.level_unit})")
    style.add_legend(figure, _entries(lines) | {level.possible_label: possible})
    return figure


def net_rates(lines: Lines) -> Figure:
    figure, axes = style.column_figure()
    for index, (result, look) in enumerate(lines.values()):
        rates = result.net_rate()
        axes.plot(list(rates), list(rates.values()), markevery=(index % 3, 3), **look)
    axes.set(xscale="log", xlabel="coherence time (ms, log scale)", ylabel="net rate (bit/s/Hz)", ylim=(0, None))
    axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_locator=NullLocator())
    style.add_legend(figure, _entries(lines))
    return figure


def groups(lines: Lines, metric: Metric) -> Figure:
    figure, axes = style.column_figure()
    losses: Counter[str] = Counter()
    for result, _ in lines.values():
        losses.update({name: metric.sign * group[metric.mean] for name, group in result.figures["groups"].items()})
    worst = dict(losses.most_common(_MOST_GROUPS))
    names = [name for name in losses if name in worst]
    drawn = []
    for index, (result, look) in enumerate(lines.values()):
        own = [name for name in names if name in result.figures["groups"]]
        members = [result.records["groups"][:, result.group_names.index(name)] for name in own]
        means = [result.mean, *(result.figures["groups"][name][metric.mean] for name in own)]
        intervals = [result.interval(), *map(result.interval, members)]
        x = np.array([0, *(1 + names.index(name) for name in own)]) + 0.8 * ((index + 0.5) / len(lines) - 0.5)
        style.draw_means(axes, x, means, intervals, look | {"linestyle": "none"})
        drawn += [mean for mean in means if mean or not result.spec.is_reference]
    labels = [style.shortened(name, 56 // (1 + len(names))) for name in ("all", *names)]
    axes.set(xticks=range(len(labels)), xticklabels=labels, xlim=(-0.5, len(names) + 0.5))
    axes.grid(False, axis="x")
    for edge in range(len(names)):
        axes.axvline(edge + 0.5, color="0.7", linewidth=0.5)
    style.metric_axis(axes, metric, drawn)
    style.add_legend(figure, {label: look | {"linestyle": "none"} for label, look in _entries(lines).items()})
    return figure


def learning_curves(lines: Lines, metric: Metric) -> Figure:
    figure, axes = style.column_figure()
    drawn: list[float] = []
    for index, (result, look) in enumerate(lines.values()):
        ends, means = np.transpose(result.figures["learning_curve"])
        axes.plot(ends, means, markevery=(index % 3, 3), **look)
        if not result.spec.is_reference:
            stretch = np.searchsorted(ends, result.records["episode"], "right")
            intervals = [result.interval(stretch == each) or (np.nan, np.nan) for each in range(len(ends))]
            lows, highs = np.transpose(intervals)
            axes.fill_between(ends, lows, highs, color=look["color"], alpha=0.12, linewidth=0)
            drawn += means.tolist()
        elif result.mean:
            drawn.append(result.mean)
    axes.set(xlabel="users served so far", xlim=(0, None))
    style.metric_axis(axes, metric, drawn)
    style.add_legend(figure, _entries(lines))
    return figure


def loss_maps(lines: Lines, metric: Metric) -> Figure:
    columns = min(len(lines), 2 if len(lines) <= 4 else 3)
    rows = -(-len(lines) // columns)
    figure = Figure(figsize=(style.COLUMN_IN, rows * (style.COLUMN_IN / columns + 0.12) + 0.55))
    panels = [figure.add_subplot(rows, columns, i + 1) for i in range(len(lines))]
    if metric.lower_is_better:  # most losses are small
        look: style.Look = {"cmap": "viridis_r", "norm": PowerNorm(0.5, 0, metric.largest_drawn, clip=True)}
        scale: style.Look = {"ticks": _COLOUR_TICKS * metric.largest_drawn}
        scale["label"] = f"{metric.name} ({metric.unit}, square-root scale)"
    else:
        most = max(result.figures[metric.percentiles]["99"] for result, _ in lines.values())
        look = {"cmap": "viridis", "vmin": 0, "vmax": min(most, metric.largest_drawn)}
        scale = {"label": f"{metric.name} ({metric.unit})"}
    for axes, (label, (result, _)) in zip(panels, lines.items(), strict=True):
        every = len(result.records["key"]) // _MOST_DOTS + 1
        values = result.records[metric.column][::every]
        order = (metric.sign * values).argsort()  # the losses lie on top
        x_m, y_m = result.records["position"][::every][order, :2].T
        dots = axes.scatter(x_m, y_m, 5 / columns, values[order], linewidths=0, rasterized=True, **look)
        if result.site_map:
            draw_site(axes, result.site_map)
        axes.set(aspect="equal", xticks=[], yticks=[], title=style.shortened(label, 60 // columns))
    _draw_scale(panels[0])
    figure.colorbar(dots, ax=panels, location="bottom", aspect=40, pad=0.02, extend="max", **scale)
    if "OpenStreetMap" in result.credit:
        figure.text(0.995, 0.003, "© OpenStreetMap\ncontributors", ha="right", va="bottom", fontsize=5)
    return figure


def over_time(lines: Lines, level: Level) -> Figure:
    figure = Figure(figsize=(style.COLUMN_IN, 0.8 * len(lines) + 0.5))
    panels = figure.subplots(len(lines), sharex=True, sharey=True, squeeze=False)[:, 0]
    possible: style.Look = {"color": "k", "linewidth": 0.5}
    for axes, (label, (result, look)) in zip(panels, lines.items(), strict=True):
        route = slice(result.records["slot"].max() + 1)
        axes.plot(result.records[level.reached][route], markevery=route.stop // 10 + 1, **look)
        axes.plot(result.records[level.possible][route], **possible)
        axes.set_title(style.shortened(label), pad=2)
    axes.set_xlabel("slot")
    figure.supylabel(f"{level.label} ({result.level_unit})", fontsize="medium")
    style.add_legend(figure, {level.possible_label: possible})
    return figure


def training_curve(curve: list[list[float]], metric: Metric) -> Figure:
    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    steps, training, validation = np.transpose(curve)
    axes.plot(steps, training, label="training users, sampled actions")
    axes.plot(steps, validation, label="validation users, best actions")
    axes.set(xlabel="steps", ylabel=f"mean {metric.name} ({metric.unit})")
    axes.legend()
    return figure


def _lines(results: Sequence[Result], usual: Budget, looks: style.Looks) -> Lines:
    """A label says what sets a result apart. An agent's later results have other lines, and half-filled markers."""
    fits_differ = len({result.training.fitted_with for result in results if not result.spec.is_reference}) > 1
    lines: Lines = {}
    earlier: Counter[str] = Counter()
    for result in results:
        has_own_name = result.training.by == "user"  # and all of its fit would crowd that name out
        label = wording.agent_label(result, with_fit=fits_differ and not has_own_name)
        budget = result.budget
        if budget != usual and not result.spec.is_reference:
            label += f" ({budget.schedule}{' at once' if budget.rounds == 1 else ''})"
        variant = earlier[result.spec.agent] % len(style.LINE_STYLES)
        earlier[result.spec.agent] += 1
        look: style.Look = {"linestyle": style.LINE_STYLES[variant], "fillstyle": _FILLS[variant]}
        if variant:
            look["markeredgewidth"] = 0.3  # or the edge would hide the empty half
        lines.setdefault(label, (result, look | looks(result)))
    return lines


def _entries(lines: Lines) -> dict[str, style.Look]:
    return {label: look for label, (_, look) in lines.items()}


def _cdfs(lines: Lines, column: str) -> tuple[Figure, Axes]:
    figure, axes = style.column_figure()
    for index, (result, look) in enumerate(lines.values()):
        staggered = (0.25 * (index + 0.5) / len(lines), 0.25)  # in shares of the axes' diagonal
        axes.plot(_quantiles(result, column), _QUANTILES, markevery=staggered, **look)
    axes.set(ylabel="cumulative share of users", ylim=(0, 1.02))
    return figure, axes


def _quantiles(result: Result, column: str) -> NDArray:
    return np.quantile(result.records[column], _QUANTILES, weights=result.records["weight"], method="inverted_cdf")


def _draw_scale(axes: Axes) -> None:
    width_m = np.ptp(axes.get_xlim())
    length_m = MaxNLocator(6, steps=[1, 2, 5]).tick_values(0, width_m)[1]
    bar = AnchoredSizeBar(
        axes.transData, length_m, f"{length_m:g} m", "lower left", pad=0.2, sep=1, fontproperties={"size": 6}
    )
    bar.patch.set(linewidth=0, alpha=0.8)
    axes.add_artist(bar)
