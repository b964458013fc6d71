"""A scenario's results as LaTeX tables that fit one column of a paper, and need no package."""

import re
from collections import defaultdict
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from beamgym.games.scoring import Budget, Cells
from beamgym.report import wording
from beamgym.report.section import Section
from beamgym.report.tables import FAILED, costs, seeds_of, with_interval

if TYPE_CHECKING:
    from beamgym.evaluation.result import Result

_ESCAPES = str.maketrans(
    {c: rf"\{c}" for c in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "*": "{*}", "\n": " ", "µ": r"$\mu$"}
)
_LETTERS_IN_A_COLUMN = 60
_INTERVAL = r"{}\ {{\scriptstyle[{},\,{}]}}"


class _Line(NamedTuple):
    name: str
    cells: Cells
    budget: Budget
    is_reference: bool = False


def as_latex(section: Section) -> str:
    """The table of the metric, and that of what the agents cost."""
    fits = {row.training.fitted_with for row in section.agents}
    common_fit = fits.pop() if len(fits) == 1 else ""
    names = {row: _name(row, section, not common_fit) for row in section.rows}
    lines = [_Line(names[row], _figures(row, section), row.budget, row.spec.is_reference) for row in section.rows]
    lines += [_Line(each.spec.agent, {_heading(section.rows[0]): FAILED}, each.budget) for each in section.failed]
    text = _table(_caption(section, common_fit), lines)
    if section.agents:
        caption = f"{section.title}: the time of a decision for one user of a batch, and the size of the stored agent."
        text += _table(caption, [_Line(names[row], _costs(row), row.budget) for row in section.agents])
    return text


def _table(caption: str, lines: list[_Line]) -> str:
    """Rows are grouped by their schedules, from the fewest probes to the most. The references come last."""
    headings = [heading for heading in lines[0].cells if any(line.cells.get(heading) for line in lines)]
    name_width = 0.3 if len(headings) < 4 else 0.22  # in shares of the column
    wraps = max(len(line.name) for line in lines) > name_width * _LETTERS_IN_A_COLUMN
    agents = [line for line in lines if not line.is_reference]
    agents.sort(key=lambda line: (line.budget.probes, line.budget.rounds, line.budget.schedule))
    ordered = [*agents, *(line for line in lines if line.is_reference)]
    body = []
    for (budget, _), group in groupby(ordered, lambda line: (line.budget, line.is_reference)):
        body.append(r"\hline")
        if budget.probes:
            words = wording.budget_in_words(budget)
            body.append(rf"\multicolumn{{{1 + len(headings)}}}{{@{{}}l}}{{\emph{{{words}}}}} \\")
        for line in group:
            first = rf"\raggedright {_text(line.name)}" if wraps else _text(line.name)
            body.append(" & ".join([first, *(line.cells.get(heading, "") for heading in headings)]) + r" \\")
    first_column = rf"p{{{name_width}\columnwidth}}" if wraps else "l"
    table = [
        r"\begin{table}",
        rf"\caption{{{_text(caption)}}}",
        r"\smallskip\centering\footnotesize\setlength{\tabcolsep}{3pt}",
        rf"\begin{{tabular}}{{@{{}}{first_column}{'r' * len(headings)}@{{}}}}",
        r"\hline",
        " & ".join(["agent", *map(_text, headings)]) + r" \\",
        *body,
        r"\hline",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join([*table, ""])


def _name(row: Result, section: Section, with_fit: bool) -> str:
    name = wording.agent_label(row, with_fit)
    return name if row.seeds == section.rows[-1].seeds else f"{name}, seed {seeds_of(row)}"


def _costs(row: Result) -> Cells:
    return dict(zip(["decision (µs)", "stored (kB)"], costs(row).values(), strict=True))


def _caption(section: Section, common_fit: str) -> str:
    last = section.rows[-1]
    title = f"{section.title}, fitted with {common_fit}" if common_fit else section.title
    runs = f" of {len(last.seeds)} runs" if len(last.seeds) > 1 else ""
    sentences = [f"{title}: means with 95% intervals, over {last.episode_count:,} episodes{runs}."]
    if any(row.scoring.spent_cell(row.row) for row in section.rows):
        sentences.append("Agents may stop early, and spent is the mean of their probes.")
    if section.has_prices:
        sentences.append(f"The score is the {last.metric.name} plus the price of what was spent.")
    if any(map(section.difference, section.rows)):
        measure = " in score" if section.has_prices else ""
        sentences.append(f"The difference is to {section.baseline}{measure}, paired.")
    learners: dict[str, dict[str, None]] = defaultdict(dict)
    for row in section.agents:
        learners[row.training.source][row.spec.family] = None
    if learners:
        sources = "; ".join(f"{source} ({', '.join(names)})" for source, names in learners.items())
        sentences.append(f"Learned from: {sources}.")
    return " ".join(sentences)


def _heading(row: Result) -> str:
    return f"{row.metric.name} ({row.metric.unit})"


def _figures(row: Result, section: Section) -> Cells:
    """A column has room for two intervals, or for one and two plain figures."""
    unit = row.metric.unit
    bounds = None if section.has_prices and section.baseline else row.interval()
    cells = {
        "spent": row.scoring.spent_cell(row.row),
        _heading(row): f"${with_interval(row.mean, *bounds or (), form=_INTERVAL)}$",
    }
    if section.has_prices:
        cells[f"score ({unit})"] = f"${row.mean + row.scoring.price(row.row):.2f}$"
    if section.baseline is None:
        return cells | {heading: _text(text) for heading, text in row.scoring.paper_cells(row.row).items()}
    difference = section.difference(row)
    return cells | {f"difference ({unit})": f"${with_interval(*difference, form=_INTERVAL)}$" if difference else ""}


def _text(text: str) -> str:
    """Users' text stays text, and a path or an assignment may break after its separators."""
    return re.sub(r"[/:=](?=\w{3})", r"\g<0>\\allowbreak{}", text.translate(_ESCAPES))
