"""A scenario's results as a LaTeX table that fits one column of a paper, and needs no package."""

import re
from collections import defaultdict
from typing import TYPE_CHECKING

from beamgym.games.scoring import Cells
from beamgym.report.section import Section
from beamgym.report.tables import FAILED, seeds_of, with_interval

if TYPE_CHECKING:
    from beamgym.evaluation.result import Result

_ESCAPES = str.maketrans(
    {c: rf"\{c}" for c in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "*": "{*}", "\n": " "}
)
_LONGEST_UNBROKEN_NAME = 14
_INTERVAL = r"{}\ {{\scriptstyle[{},\,{}]}}"


def as_latex(section: Section) -> str:
    agents = section.agents
    fits = {row.training.fitted_with for row in agents}
    common_fit = fits.pop() if len(fits) == 1 else ""
    lines = [(_name(row, section, common_fit), _figures(row, section), row.budget) for row in section.rows]
    failed = [
        (each.spec.agent, {"probes": each.budget.schedule, _heading(section.rows[0]): FAILED}, each.budget)
        for each in section.failed
    ]
    lines[len(agents) : len(agents)] = failed
    headings = [
        heading for heading in _figures(section.rows[0], section) if any(line[1].get(heading) for line in lines)
    ]
    wraps = max(len(name) for name, _, _ in lines) > _LONGEST_UNBROKEN_NAME
    body = []
    for index, (name, cells, budget) in enumerate(lines):
        if 0 < index <= len(agents) + len(failed) and budget != lines[index - 1][2]:
            body.append(r"\hline")
        first = rf"\raggedright {_text(name)}" if wraps else _text(name)
        body.append(" & ".join([first, *(cells.get(heading, "") for heading in headings)]) + r" \\")
    first_column = r"p{0.22\columnwidth}" if wraps else "l"
    table = [
        r"\begin{table}",
        rf"\caption{{{_text(_caption(section, common_fit))}}}",
        r"\smallskip\centering\footnotesize\setlength{\tabcolsep}{3pt}",
        rf"\begin{{tabular}}{{@{{}}{first_column}{'r' * len(headings)}@{{}}}}",
        r"\hline",
        " & ".join(["agent", *map(_text, headings)]) + r" \\",
        r"\hline",
        *body,
        r"\hline",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join([*table, ""])


def _name(row: Result, section: Section, common_fit: str) -> str:
    parts = [row.spec.agent]
    if row.training.fitted_with not in ("", common_fit):
        parts.append(f"fit {row.training.fitted_with}")
    if row.seeds != section.rows[-1].seeds:
        parts.append(f"seed {seeds_of(row)}")
    return ", ".join(parts)


def _caption(section: Section, common_fit: str) -> str:
    last = section.rows[-1]
    title = f"{section.title}, fitted with {common_fit}" if common_fit else section.title
    runs = f" of {len(last.seeds)} runs" if len(last.seeds) > 1 else ""
    sentences = [f"{title}: means with 95% intervals, over {last.episode_count:,} episodes{runs}."]
    if section.has_prices:
        sentences.append(f"The score is the {last.metric.name} plus the price of what was spent.")
    if any(map(section.difference, section.rows)):
        measure = " in score" if section.has_prices else ""
        sentences.append(f"The difference is to {section.baseline}{measure}, paired.")
    learners: dict[str, dict[str, None]] = defaultdict(dict)
    for row in section.agents:
        learners[row.training.source][row.spec.agent] = None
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
        "probes": row.scoring.budget_cell(row.row),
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
