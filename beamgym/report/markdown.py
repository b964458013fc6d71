"""Means as Markdown tables of agents by cases. Each case is a section, under the title of its column."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from beamgym.games.scoring import Budget
from beamgym.report.section import Section
from beamgym.report.tables import FAILED, with_interval

if TYPE_CHECKING:
    from beamgym.evaluation.result import Result

type Figure = Callable[[Result, Section], str]


def overview(cases: Sequence[Section]) -> str:
    """One table, in which a cell has a figure for each of the case's schedules. The best of each is bold."""

    def loss(row: Result) -> float:
        return row.metric.sign * round(row.mean, 2)

    def figure(row: Result, case: Section) -> str:
        rivals = [loss(other) for other in case.agents if other.budget == row.budget]
        is_best = not row.spec.is_reference and loss(row) == min(rivals)
        return f"**{row.mean:.2f}**" if is_best else f"{row.mean:.2f}"

    return _table(cases, figure)


def with_intervals(cases: Sequence[Section]) -> str:
    """A table of the schedules in rounds, and one of those with a report after each probe."""
    tables = []
    for after_each in (False, True):
        chosen = []
        for case in cases:
            budgets = [budget for budget in _budgets(case) if (0 < budget.rounds == budget.probes) == after_each]
            rows = [row for row in case.rows if row.spec.is_reference or row.budget in budgets]
            if budgets:
                chosen.append(case._replace(rows=rows, failed=[each for each in case.failed if each.budget in budgets]))
        if chosen:
            tables.append(_table(chosen, lambda row, _: with_interval(row.mean, *row.interval() or ())))
    return "\n\n".join(tables)


def _table(cases: Sequence[Section], figure: Figure) -> str:
    scored = [row for case in cases for row in case.agents]
    agents = [row.spec.agent for row in scored] + [each.spec.agent for case in cases for each in case.failed]
    lines = [
        ["agent", *(case.title.replace("|", r"\|") for case in cases), "learned from"],
        ["---", *["---:"] * len(cases), "---"],
        ["", *map(_terms, cases), ""],
    ]
    for agent in dict.fromkeys(agents):
        sources = dict.fromkeys(_source(row) for row in scored if row.spec.agent == agent)
        lines.append([_code(agent), *(_cell(agent, case, figure) for case in cases), " / ".join(sources)])
    for name, label in dict(case.rows[0].scoring.yardstick for case in cases).items():
        cells = ("".join(figure(row, case) for row in case.rows if row.spec.agent == name) for case in cases)
        lines.append([label, *cells, ""])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _terms(case: Section) -> str:
    """What a column's figures are, and their schedules."""
    metric = case.rows[0].metric
    schedules = " / ".join(budget.schedule for budget in _budgets(case))
    return f"*{metric.unit} at {schedules}*" if schedules else f"*{metric.unit}*"


def _cell(agent: str, case: Section, figure: Figure) -> str:
    figures = {each.budget: FAILED for each in case.failed if each.spec.agent == agent}
    figures |= {row.budget: figure(row, case) for row in case.agents if row.spec.agent == agent}
    return " / ".join(figures.get(budget, "–") for budget in _budgets(case)) if figures else ""


def _source(row: Result) -> str:
    if row.training.by == "user" and row.training.source != "nothing":
        return f"{row.training.source}, fitted earlier"
    return row.training.source


def _budgets(case: Section) -> list[Budget]:
    """From the fewest rounds to the most."""
    budgets = [row.budget for row in case.agents] + [each.budget for each in case.failed]
    return sorted(dict.fromkeys(budgets), key=lambda budget: budget.rounds)


def _code(name: str) -> str:
    return "`{}`".format(name.replace("`", "'").replace("|", r"\|"))
