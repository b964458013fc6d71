"""The metric against each setting that a grid varies: the probes, or an option of a scenario, an agent or a fit."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import batched
from numbers import Real
from typing import TYPE_CHECKING, Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from beamgym.describing import assignments, typed
from beamgym.report import style

if TYPE_CHECKING:
    from beamgym.evaluation.result import Result

type Settings = dict[str, Any]
type Curve = list[tuple[Any, Result]]  # an agent's results that differ in one setting alone, each with its value
type Variants = dict[str, list[Curve]]  # by the other settings, which tell one agent's curves apart
type References = dict[tuple[str, str], Result]  # the first of each section, by its title and its users
_UNITS = {"db": "dB", "dbm": "dBm", "m": "m", "ms": "ms", "kmh": "km/h", "deg": "degrees"}
_AFTER_EACH = "a report after each probe"


def figures(results: Sequence[Result], looks: style.Looks) -> Iterator[style.Plot]:
    """A plot for each environment and each setting along which some agent has a curve. Draw under `STYLE`."""
    references = {(row.title, row.table_id): row for row in results if row.spec.agent == row.scoring.yardstick[0]}
    for env in dict.fromkeys(result.spec.env for result in results):
        rows = [result for result in results if result.spec.env == env and not result.spec.is_reference]
        settings = _settings(rows)
        for name in dict.fromkeys(name for each in settings for name in each):
            variants = _curves(rows, settings, name)
            has_long_label = any(style.shortened(label) != label for label in variants)
            is_crowded = has_long_label or sum(map(len, variants.values())) > style.LOOKS
            for part in batched(variants.items(), 1 if is_crowded else len(style.LINE_STYLES), strict=False):
                yield from _plots(rows[0], name, dict(part), looks, references)


def _plots(
    first: Result, name: str, variants: Variants, looks: style.Looks, references: References
) -> Iterator[style.Plot]:
    """That against the setting and, if it is a price, that against what was spent."""
    common = f" ({next(iter(variants))})" if len(variants) == 1 and "" not in variants else ""
    caption = f"Mean {first.metric.name} against {name}{common}, with 95% intervals."
    yield style.Plot(first.spec.scenario, name, caption, _draw(variants, name, looks, references, has_ticks=True))
    by_spending: Variants = defaultdict(list)
    for variant, curves in variants.items():
        for curve in curves:
            spendings = [(spent, row) for _, row in curve if (spent := row.scoring.spent(name, row.row))]
            if spendings:
                label = spendings[0][0][0]
                by_spending[variant].append([(amount, row) for (_, amount), row in spendings])
    if by_spending:
        caption = f"Mean {first.metric.name} against the {label} as {name} varies{common}."
        figure = _draw(by_spending, label, looks, {}, has_ticks=False)
        yield style.Plot(first.spec.scenario, f"spent-by-{name}", caption, figure)


def _settings(rows: Sequence[Result]) -> list[Settings]:
    """All that each row was run with. An option that differs in any of an agent's fits is a setting of them all."""
    of_fits: dict[str, set[str]] = defaultdict(set)
    for row in rows:
        of_fits[row.spec.family].update(row.training.differences)
    settings = []
    for row in rows:
        spec = row.spec
        budget = row.budget
        record = row.training.settings or {}
        fit = {**spec.options, **record.get("options", {}), "survey_size": record.get("survey_size") or "all"}
        rounds = _AFTER_EACH if budget.rounds == budget.probes else budget.rounds
        settings.append(
            {name: value for name, value in spec.options.items() if name != "split_seed"}
            | ({"probes": budget.probes, "rounds": rounds} if budget.probes else {})
            | {"online": spec.online}
            | {f"{spec.family}.{name}": value for name, value in spec.agent_options.items()}
            | {f"fit {name}": fit[name] for name in sorted(of_fits[spec.family] & fit.keys())}
        )
    return settings


def _curves(rows: Sequence[Result], settings: list[Settings], name: str) -> Variants:
    """The curves along one setting."""
    found: dict[tuple[str, frozenset[str]], Curve] = defaultdict(list)
    for row, own in zip(rows, settings, strict=True):
        if name in own:
            others = assignments({other: value for other, value in own.items() if other != name})
            value = row.budget.rounds if own[name] is _AFTER_EACH else own[name]
            found[row.spec.family, frozenset(others)].append((value, row))
    found = {key: curve for key, curve in found.items() if len({repr(value) for value, _ in curve}) > 1}
    telling = {each for agent, own in found for other, its in found if other == agent for each in own - its}
    variants: Variants = defaultdict(list)
    for (_, held), curve in found.items():
        variants[", ".join(sorted(held & telling)).replace(f"rounds={_AFTER_EACH}", _AFTER_EACH)].append(curve)
    return variants


def _draw(variants: Variants, name: str, looks: style.Looks, references: References, has_ticks: bool) -> Figure:
    figure, axes = style.column_figure()
    points = [point for curves in variants.values() for curve in curves for point in curve]
    place = _horizontal_axis(axes, name, [value for value, _ in points], has_ticks)
    agents = {}
    lines = {}
    of_references: dict[frozenset[Result], tuple[Curve, object]] = {}  # variants often share theirs
    drawn: list[float] = []

    def draw(curve: Curve, look: style.Look) -> None:
        curve = sorted(curve, key=lambda point: place[repr(point[0])])
        rows = [row for _, row in curve]
        drawn.extend(row.mean for row in rows if row.mean or not row.spec.is_reference)
        x = [place[repr(value)] for value, _ in curve]
        style.draw_means(axes, x, [row.mean for row in rows], [row.interval() for row in rows], look)

    for (variant, curves), line_style in zip(variants.items(), style.LINE_STYLES, strict=False):
        lines[variant or "otherwise"] = {"color": "0.3", "linestyle": line_style}
        for curve in curves:
            _, row = curve[0]
            agents[row.spec.family] = looks(row)
            draw(curve, looks(row) | {"linestyle": line_style})
        longest = [(value, (row.title, row.table_id)) for value, row in max(curves, key=len)]
        if reference := [(value, references[section]) for value, section in longest if section in references]:
            of_references.setdefault(frozenset(row for _, row in reference), (reference, line_style))
    for curve, its_style in of_references.values():
        _, row = curve[0]
        agents[row.spec.agent] = looks(row)
        draw(curve, looks(row) | {"linestyle": its_style} if len(of_references) > 1 else looks(row))
    style.metric_axis(axes, points[0][1].metric, drawn)
    style.add_legend(figure, agents | lines if len(lines) > 1 else agents)
    return figure


def _horizontal_axis(axes: Axes, name: str, values: list[Any], has_ticks: bool) -> dict[str, float]:
    """Label the axis, and give the place of each value by its `repr`. What is not all numbers is spaced evenly."""
    quantity, _, unit = name.rpartition("_")
    notes = [_UNITS[unit]] if quantity and unit in _UNITS else []
    label = style.shortened((quantity if notes else name).replace("_", " "), 40)
    distinct = {repr(value): value for value in values}
    if not all(isinstance(value, Real) and not isinstance(value, bool) for value in values):
        labels = [style.shortened(typed(value), 48 // len(distinct) + 4) for value in distinct.values()]
        axes.set(xticks=range(len(distinct)), xticklabels=labels, xlim=(-0.3, len(distinct) - 0.7))
        distinct = dict(zip(distinct, range(len(distinct)), strict=True))
    else:
        if has_ticks and 0 < 8 * min(values) <= max(values):
            axes.set_xscale("log")
            axes.tick_params("x", which="minor", bottom=False, labelbottom=False)
            notes.append("log scale")
        if has_ticks and len(distinct) <= 8:
            axes.set_xticks(list(distinct.values()), [f"{value:g}" for value in distinct.values()])
        else:
            axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlabel(f"{label} ({', '.join(notes)})" if notes else label)
    return distinct
