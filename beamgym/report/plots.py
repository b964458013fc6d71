"""The report's figures. Each takes the results of one scenario."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from numpy.typing import NDArray

from beamgym.report.scores import REFERENCES, Scores

# Agents' names are users' text: without this, a pair of dollar signs would be read as a formula.
STYLE: Any = {
    "text.parse_math": False,
    "axes.grid": True,
    "grid.alpha": 0.3,
    "font.size": 9,
    "figure.constrained_layout.use": True,
}
_COLOURS = [matplotlib.colormaps["tab20"](i) for i in (*range(0, 20, 2), *range(1, 20, 2))]
_MAX_PANELS = 12
_QUANTILES = np.linspace(0, 1, 401)


def figures(results: Sequence[Scores]) -> Iterator[tuple[str, str, Figure]]:
    """Each figure that suits these results, with its name and caption. Draw under `STYLE`."""
    seed = results[0].seed
    shown = [result for result in results if result.seed == seed]
    agents = [result for result in shown if result.agent not in REFERENCES]
    yield "cdf", f"Distributions of the served level against the best, and of the gap (seed {seed}).", cdfs(shown)
    if agents:
        yield (
            "probes",
            "Mean gap against probes, averaged over seeds. Dashed lines have a report after each probe.",
            gap_against_probes(results),
        )
    if shown[0].groups:
        yield "groups", f"Mean gap of each group (seed {seed}).", groups(shown)
    if agents and "position" in agents[0].records:
        yield (
            "map",
            f"Where each agent loses: the gap at each place that was played (seed {seed}).",
            loss_maps(agents[:_MAX_PANELS]),
        )
    if agents and "slot" in agents[0].records:
        yield "time", f"Served against best level along the first route (seed {seed}).", over_time(agents[:_MAX_PANELS])


def cdfs(results: Sequence[Scores]) -> Figure:
    figure = Figure(figsize=(10, 3.8))
    level, gap = figure.subplots(1, 2)
    lines = level.plot(_quantiles(results[0], "best_db"), _QUANTILES, "k--", zorder=3)
    for i, result in enumerate(results):
        lines += level.plot(_quantiles(result, "served_db"), _QUANTILES, color=_colour(i))
        gap.plot(_quantiles(result, "gap_db"), _QUANTILES, color=_colour(i))
    level.set(xlabel="RSRP (dB)", ylabel="share of users")
    gap.set(xlabel="gap (dB)", xlim=(None, min(gap.get_xlim()[1], 20)))
    figure.legend(lines, ["best beam", *map(_label, results)], loc="outside right upper")
    return figure


def gap_against_probes(results: Sequence[Scores]) -> Figure:
    figure = Figure(figsize=(8, 4.2))
    axes = figure.subplots()
    curves: dict[tuple[str, str], dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        if result.agent not in REFERENCES:
            rounds = "" if result.rounds == result.probes else f", {result.rounds} round{'s' * (result.rounds > 1)}"
            curves[_name(result), rounds][result.probes].append(result.mean_gap_db)
    names = list(dict.fromkeys(agent for agent, _ in curves))
    lines = [
        axes.axhline(
            np.mean([r.mean_gap_db for r in results if r.agent == "exhaustive"] or [0]), color="k", linestyle=":"
        )
    ]
    for (agent, rounds), points in curves.items():
        probes = sorted(points)
        lines += axes.plot(
            probes,
            [np.mean(points[p]) for p in probes],
            "o-" if rounds else "s--",
            color=_colour(names.index(agent)),
            markersize=4,
        )
    axes.set_yscale("symlog", linthresh=1)
    axes.set_yticks(
        [
            tick
            for tick in (-2, -1, -0.5, 0, 0.5, 1, 2, 5, 10, 20, 50)
            if axes.get_ylim()[0] <= tick <= axes.get_ylim()[1]
        ]
    )
    axes.yaxis.set_major_formatter("{x:g}")
    axes.set(xlabel="probes", ylabel="mean gap (dB)")
    figure.legend(lines, ["exhaustive", *map("".join, curves)], loc="outside right upper")
    return figure


def groups(results: Sequence[Scores]) -> Figure:
    figure = Figure(figsize=(10, 3.4))
    axes, names, width = figure.subplots(), list(results[0].groups), 0.8 / len(results)
    bars: list[Any] = [
        axes.bar(
            np.arange(len(names)) - 0.4 + (i + 0.5) * width,
            [result.groups[n]["mean_gap_db"] for n in names],
            width,
            color=_colour(i),
        )
        for i, result in enumerate(results)
    ]
    axes.set(xticks=range(len(names)), xticklabels=names, ylabel="mean gap (dB)")
    figure.legend(bars, list(map(_label, results)), loc="outside right upper")
    return figure


def loss_maps(results: Sequence[Scores]) -> Figure:
    columns = min(len(results), 4)
    figure, panels = _panels(results, columns, (2.6, 2.6))
    for axes, result in zip(panels, results, strict=True):
        order = result.records["gap_db"][:20_000].argsort()
        dots = axes.scatter(
            *result.records["position"][order, :2].T,
            c=result.records["gap_db"][order],
            s=4,
            linewidths=0,
            cmap="viridis_r",
            norm=PowerNorm(0.5, 0, 20, clip=True),
            rasterized=True,
        )
        axes.set(aspect="equal", xticks=[], yticks=[])
    figure.colorbar(dots, ax=panels, label="gap (dB)", ticks=[0, 1, 3, 10, 20], shrink=0.8)
    return figure


def over_time(results: Sequence[Scores]) -> Figure:
    figure, panels = _panels(results, min(len(results), 2), (4.8, 1.9))
    for axes, result in zip(panels, results, strict=True):
        first = result.records["episode"] == 0
        lines = axes.plot(result.records["best_db"][first], "k--") + axes.plot(
            result.records["served_db"][first], color=_colour(3)
        )
        axes.set(xlabel="slot", ylabel="RSRP (dBm)")
    figure.legend(lines, ["best", "served"], loc="outside upper right", ncols=2)
    return figure


def learning_curve(curve: list[list[float]]) -> Figure:
    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes, (steps, training_db, validation_db) = figure.subplots(), np.transpose(curve)
    axes.plot(steps, training_db, label="training users, sampled actions")
    axes.plot(steps, validation_db, label="validation users, best actions")
    axes.set(xlabel="steps", ylabel="mean gap (dB)")
    axes.legend()
    return figure


def _panels(results: Sequence[Scores], columns: int, inches: tuple[float, float]) -> tuple[Figure, list[Any]]:
    rows = -(-len(results) // columns)
    figure = Figure(figsize=(inches[0] * columns + 0.8, inches[1] * rows + 0.3))
    return figure, [figure.add_subplot(rows, columns, i + 1, title=_label(result)) for i, result in enumerate(results)]


def _quantiles(result: Scores, column: str) -> NDArray:
    return np.quantile(result.records[column], _QUANTILES, weights=result.records["weight"], method="inverted_cdf")


def _label(result: Scores) -> str:
    return result.agent if result.agent in REFERENCES else f"{_name(result)} ({result.schedule})"


def _name(result: Scores) -> str:
    parts = filter(None, (result.agent, result.fitted_with))
    return ", fit ".join(part if len(part) <= 40 else f"…{part[-39:]}" for part in parts)


def _colour(index: int) -> Any:
    return _COLOURS[index % len(_COLOURS)]
