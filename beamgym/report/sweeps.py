"""The metric against each setting that a grid varies: the probes, or an option of a scenario, an agent or a fit."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import batched, product
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

from matplotlib.axes import Axes

from beamgym.games.scoring import Quantity
from beamgym.report import style, wording

if TYPE_CHECKING:
    from beamgym.evaluation.result import Result

type Settings = dict[Setting, Any]
type Curve = list[tuple[Any, Result]]  # an agent's results that differ in one setting alone, each with its value
type Variants = dict[str, dict[str, Curve]]  # by the other settings that tell curves apart, in words; then by agent
type References = dict[tuple[str, str], Result]  # the first of each section, by its title and its users
_AFTER_EACH = "one for each probe"


class Setting(NamedTuple):
    """An option of the environment, of the fit or of an agent."""

    name: str  # as the plot's file has it
    option: str  # as it is put into words
    agent: str = ""


def figures(results: Sequence[Result], looks: style.Looks) -> Iterator[style.Plot]:
    """A plot for each environment and each setting along which some agent has a curve. Draw under `STYLE`."""
    references = {(row.title, row.table_id): row for row in results if row.spec.agent == row.scoring.yardstick[0]}
    for env in dict.fromkeys(result.spec.env for result in results):
        rows = [result for result in results if result.spec.env == env and not result.spec.is_reference]
        settings = _settings(rows)
        for setting in dict.fromkeys(setting for each in settings for setting in each):
            variants = _curves(rows, settings, setting)
            has_long_label = any(style.shortened(label) != label for label in variants)
            is_crowded = has_long_label or sum(map(len, variants.values())) > style.LOOKS
            for part in batched(variants.items(), 1 if is_crowded else len(style.LINE_STYLES), strict=False):
                yield from _plots(setting, dict(part), looks, references)


def _plots(setting: Setting, variants: Variants, looks: style.Looks, references: References) -> Iterator[style.Plot]:
    """That against the setting or its effect and, if it is a price, that against what was spent."""
    rows = {row: value for curves in variants.values() for curve in curves.values() for value, row in curve}
    first = next(iter(rows))
    words, unit = wording.quantity_and_unit(setting.option)
    if setting.agent:
        words += f" of {setting.agent}"
    common = f" ({next(iter(variants))})" if len(variants) == 1 and "" not in variants else ""

    def plot(name: str, quantities: dict[Result, Quantity], beside: References) -> style.Plot:
        figure, axes = style.column_figure()
        if quantities:
            places = {row: quantity.value for row, quantity in quantities.items()}
            _, label, meaning = next(iter(quantities.values()))
            axes.set_xlabel(label)
            against = f"{meaning}, as the {words} varies"
        else:
            places = _horizontal_axis(axes, style.shortened(words, 40), unit, rows)
            against = f"the {words}"
        style.add_legend(figure, _draw(axes, variants, places, looks, beside))
        caption = f"Mean {first.metric.name}, with 95% intervals, against {against}{common}."
        return style.Plot(first.spec.scenario, name, caption, figure)

    name = setting.name
    yield plot(name, {row: effect for row in rows if (effect := row.scoring.effect(name, row.records))}, references)
    if spendings := {row: spent for row in rows if (spent := row.scoring.spent(name, row.row))}:
        yield plot(f"spent-by-{name}", spendings, {})


def _settings(rows: Sequence[Result]) -> list[Settings]:
    """All that each row was run with. An option that differs in any of an agent's fits is a setting of them all."""
    of_fits: dict[str, set[str]] = defaultdict(set)
    for row in rows:
        of_fits[row.spec.family].update(row.training.differences)
    settings = []
    for row in rows:
        spec = row.spec
        budget = row.budget
        options = spec.options | {"online": spec.online}
        if budget.probes:
            options["probes"] = budget.probes
            options["rounds"] = _AFTER_EACH if budget.rounds == budget.probes else budget.rounds
        record = row.training.settings or {}
        fit = {**spec.options, **record.get("options", {}), "survey_size": record.get("survey_size") or "all"}
        own = {Setting(name, name): value for name, value in options.items() if name != "split_seed"}
        for name, value in spec.agent_options.items():
            own[Setting(f"{spec.family}.{name}", name, spec.family)] = value
        for name in sorted(of_fits[spec.family] & fit.keys()):
            own[Setting(f"fit {name}", f"training_{name}")] = fit[name]
        settings.append(own)
    return settings


def _curves(rows: Sequence[Result], settings: list[Settings], setting: Setting) -> Variants:
    """The curves along one setting."""
    found: dict[tuple[str, frozenset[tuple[Setting, str]]], Curve] = defaultdict(list)
    for row, own in zip(rows, settings, strict=True):
        if setting in own:
            others = {other: wording.in_words(other.option, value) for other, value in own.items() if other != setting}
            value = row.budget.rounds if own[setting] is _AFTER_EACH else own[setting]
            agent = wording.agent_label(row, without=setting.option if setting.agent else "")
            found[agent, frozenset(others.items())].append((value, row))
    found = {key: curve for key, curve in found.items() if len({repr(value) for value, _ in curve}) > 1}
    telling = set()
    for (agent, held), (other, its) in product(found, found):  # another agent's options are told by its name
        telling |= {(each, words) for each, words in held - its if agent == other or not each.agent}
    variants: Variants = defaultdict(dict)
    for (agent, held), curve in found.items():
        variants[", ".join(words for _, words in sorted(held & telling))][agent] = curve
    return variants


def _draw(
    axes: Axes, variants: Variants, places: dict[Result, float], looks: style.Looks, references: References
) -> dict[str, style.Look]:
    """Draw the rows that have a place, and return the legend: a colour for each agent, and a line for each variant."""
    agents: dict[str, style.Look] = {}
    lines = {}
    of_references: dict[frozenset[Result], tuple[Curve, style.Look]] = {}  # variants often share theirs
    means: list[float] = []

    def draw(agent: str, curve: Curve, line: style.Look) -> None:
        x, rows = zip(*sorted(curve, key=lambda point: point[0]), strict=True)
        look = agents.setdefault(agent, looks(rows[0])) | line
        means.extend(row.mean for row in rows if row.mean or not row.spec.is_reference)
        style.draw_means(axes, x, [row.mean for row in rows], [row.interval() for row in rows], look)

    for (variant, curves), line_style in zip(variants.items(), style.LINE_STYLES, strict=False):
        line: style.Look = {"linestyle": line_style}
        placed = {agent: [(places[row], row) for _, row in curve if row in places] for agent, curve in curves.items()}
        for agent, curve in placed.items():
            if curve:
                lines[variant or "trained as tested"] = line | {"color": "0.3"}
                draw(agent, curve, line)
        longest = [(x, (row.title, row.table_id)) for x, row in max(placed.values(), key=len)]
        if reference := [(x, references[section]) for x, section in longest if section in references]:
            of_references.setdefault(frozenset(row for _, row in reference), (reference, line))
    for curve, line in of_references.values():
        _, row = curve[0]
        draw(wording.agent_label(row), curve, line if len(of_references) > 1 else {})
    style.metric_axis(axes, next(iter(places)).metric, means)
    return agents | lines if len(lines) > 1 else agents


def _horizontal_axis(axes: Axes, words: str, unit: str, values: dict[Result, Any]) -> dict[Result, float]:
    """Label the axis, and give each row's place on it. What is not all numbers is spaced evenly."""
    notes = [unit] if unit else []
    if all(isinstance(value, Real) and not isinstance(value, bool) for value in values.values()):
        places = values
        distinct = sorted(set(values.values()))
        if 0 < 8 * distinct[0] <= distinct[-1]:
            axes.set_xscale("log")
            axes.tick_params("x", which="minor", bottom=False, labelbottom=False)
            notes.append("log scale")
        if len(distinct) <= 8:
            axes.set_xticks(distinct)
        axes.xaxis.set_major_formatter("{x:g}")
    else:
        texts = list(dict.fromkeys(map(wording.value_in_words, values.values())))
        places = {row: texts.index(wording.value_in_words(value)) for row, value in values.items()}
        labels = [style.shortened(text, 48 // len(texts) + 4) for text in texts]
        axes.set(xticks=range(len(texts)), xticklabels=labels, xlim=(-0.3, len(texts) - 0.7))
    axes.set_xlabel(f"{words} ({', '.join(notes)})" if notes else words)
    return places
