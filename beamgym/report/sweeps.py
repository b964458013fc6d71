"""The gap against each setting that a grid varies: the probes, or an option of the environment, an agent or a fit."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from numbers import Real
from typing import Any

from matplotlib.figure import Figure

from beamgym.compiled import chunks
from beamgym.describing import assignments, typed
from beamgym.report import style
from beamgym.report.scores import REFERENCES, Scores

type Settings = dict[str, Any]
type Curve = list[tuple[Any, Scores]]  # an agent's results that differ in one setting alone, each with its value
_PRICES = ("probe_cost_db", "round_cost_db")
_UNITS = {"db": "dB", "dbm": "dBm", "m": "m", "ms": "ms", "kmh": "km/h", "deg": "degrees"}
_AFTER_EACH = "a report after each probe"


def figures(results: Sequence[Scores], looks: style.Looks) -> Iterator[style.Plot]:
    """A plot for each environment and each setting along which some agent has a curve. Draw under `STYLE`."""
    exhaustive = {(each.scenario, each.table_id): each for each in results if each.agent == "exhaustive"}
    for env in dict.fromkeys(result.env for result in results):
        rows = [result for result in results if result.env == env and result.agent not in REFERENCES]
        settings = _settings(rows)
        for name in dict.fromkeys(name for each in settings for name in each):
            variants = list(_curves(rows, settings, name).items())
            curve_count = sum(len(curves) for _, curves in variants)
            is_crowded = curve_count > style.LOOKS or any(style.shortened(label) != label for label, _ in variants)
            for part in chunks(len(variants), 1 if is_crowded else len(style.LINE_STYLES)):
                curves = dict(variants[part])
                common = f" ({next(iter(curves))})" if len(curves) == 1 and "" not in curves else ""
                caption = f"Mean gap against {name}{common}, with 95% intervals."
                yield style.Plot(rows[0].scenario, name, caption, _draw(curves, name, looks, exhaustive))
                if name in _PRICES and any(row.options["stop"] for row in rows):
                    caption = f"Mean gap against the probes that were spent as {name} varies{common}."
                    figure = _draw(_by_spending(curves), "mean probes", looks, {})
                    yield style.Plot(rows[0].scenario, f"spent-by-{name}", caption, figure)


def _settings(rows: Sequence[Scores]) -> list[Settings]:
    """All that each row was run with. An option that differs in any of an agent's fits is a setting of them all."""
    of_fits: dict[str, set[str]] = defaultdict(set)
    for row in rows:
        of_fits[style.plain_name(row)].update(re.findall(r"(?:^| )(\w+)=", row.fitted_with))
    settings = []
    for row in rows:
        agent, record = style.plain_name(row), row.fitted_on or {}
        fit = {**row.options, **record.get("options", {}), "survey_size": record.get("survey_size") or "all"}
        settings.append(
            {name: value for name, value in row.options.items() if name != "split_seed"}
            | {"probes": row.probes, "rounds": _AFTER_EACH if row.rounds == row.probes else row.rounds}
            | {"online": row.learning_curve is not None}
            | {f"{agent}.{name}": value for name, value in row.agent_options.items()}
            | {f"fit {name}": fit[name] for name in sorted(of_fits[agent] & fit.keys())}
        )
    return settings


def _curves(rows: Sequence[Scores], settings: list[Settings], name: str) -> dict[str, list[Curve]]:
    """The curves along one setting, by the other settings that tell one agent's curves apart."""
    found: dict[tuple[str, frozenset[str]], Curve] = defaultdict(list)
    for row, own in zip(rows, settings, strict=True):
        others = assignments({other: value for other, value in own.items() if other != name})
        if name in own:
            found[style.plain_name(row), frozenset(others)].append((row.rounds if name == "rounds" else own[name], row))
    found = {key: curve for key, curve in found.items() if len({repr(value) for value, _ in curve}) > 1}
    telling = {each for agent, own in found for other, its in found if other == agent for each in own - its}
    variants: dict[str, list[Curve]] = defaultdict(list)
    for (_, held), curve in found.items():
        variants[", ".join(sorted(held & telling)).replace(f"rounds={_AFTER_EACH}", _AFTER_EACH)].append(curve)
    return variants


def _by_spending(variants: dict[str, list[Curve]]) -> dict[str, list[Curve]]:
    return {
        variant: [[(row.mean_probes, row) for _, row in curve] for curve in curves]
        for variant, curves in variants.items()
    }


def _draw(
    variants: dict[str, list[Curve]], name: str, looks: style.Looks, exhaustive: dict[tuple[str, str], Scores]
) -> Figure:
    figure, axes = style.column_figure()
    values = [value for curves in variants.values() for curve in curves for value, _ in curve]
    place = _horizontal_axis(axes, name, values)
    agents, lines = {}, {}
    of_exhaustive: dict[frozenset[Scores], tuple[Curve, Any]] = {}  # variants often share theirs
    means_db: list[float] = []

    def draw(curve: Curve, look: dict[str, Any]) -> None:
        x, rows = zip(*sorted(((place[repr(value)], row) for value, row in curve), key=lambda p: p[0]), strict=True)
        means_db.extend(row.mean_gap_db for row in rows if row.mean_gap_db or row.agent not in REFERENCES)
        style.draw_gaps(axes, x, [row.mean_gap_db for row in rows], [row.mean_gap_interval_db for row in rows], look)

    for (variant, curves), line_style in zip(variants.items(), style.LINE_STYLES, strict=False):
        lines[variant or "otherwise"] = {"color": "0.3", "linestyle": line_style}
        for curve in curves:
            agents[style.plain_name(curve[0][1])] = look = looks(curve[0][1])
            draw(curve, look | {"linestyle": line_style})
        longest = [(value, (row.scenario, row.table_id)) for value, row in max(curves, key=len)]
        if swept := [(value, exhaustive[section]) for value, section in longest if section in exhaustive]:
            of_exhaustive.setdefault(frozenset(row for _, row in swept), (swept, line_style))
    for swept, line_style in of_exhaustive.values():
        agents["exhaustive"] = look = looks(swept[0][1])
        draw(swept, look | {"linestyle": line_style} if len(of_exhaustive) > 1 else look)
    style.gap_axis(axes, means_db)
    style.add_legend(figure, agents | (lines if len(lines) > 1 else {}))
    return figure


def _horizontal_axis(axes: Any, name: str, values: list[Any]) -> dict[str, float]:
    """Label the axis, and give the place of each value by its `repr`. What is not all numbers is spaced evenly."""
    quantity, _, unit = name.rpartition("_")
    notes = [_UNITS[unit]] if quantity and unit in _UNITS else []
    label = (quantity if notes else name).replace("_", " ")
    distinct = {repr(value): value for value in values}
    if not all(isinstance(value, Real) and not isinstance(value, bool) for value in values):
        labels = [style.shortened(typed(value), 48 // len(distinct) + 4) for value in distinct.values()]
        axes.set(xticks=range(len(distinct)), xticklabels=labels, xlim=(-0.3, len(distinct) - 0.7))
        distinct = dict(zip(distinct, range(len(distinct)), strict=True))
    else:
        if name != "mean probes" and 0 < 8 * min(values) <= max(values):
            axes.set_xscale("log")
            axes.tick_params("x", which="minor", bottom=False, labelbottom=False)
            notes.append("log scale")
        if name != "mean probes" and len(distinct) <= 8:
            axes.set_xticks(list(distinct.values()), [f"{value:g}" for value in distinct.values()])
        else:
            axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlabel(style.shortened(label, 40) + f" ({', '.join(notes)})" * bool(notes))
    return distinct
