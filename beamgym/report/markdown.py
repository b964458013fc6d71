"""Mean gaps as Markdown tables of agents by cases, and their place between markers in a page."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

from beamgym.report.scores import REFERENCES, Scores
from beamgym.report.tables import Rows, with_interval
from beamgym.storage import FilePath, write_text

type Cases = Mapping[str, Rows]  # pooled results, by the title of their case
_MARKED = re.compile(r"(<!-- benchmark( intervals)? -->).*?(<!-- end -->)", re.DOTALL)


def overview(cases: Cases) -> str:
    """One table, in which a cell has a figure for each of the case's schedules. The least of each is bold."""

    def cell(agent: str, rows: Rows) -> str:
        gaps_db = {row.schedule: round(row.mean_gap_db, 2) for row in rows if row.agent == agent}
        if agent in REFERENCES or not gaps_db:
            return "".join(f"{gap_db:.2f}" for gap_db in gaps_db.values())
        figures = []
        for schedule in _schedules(rows):
            least_db = min(round(row.mean_gap_db, 2) for row in _searches(rows) if row.schedule == schedule)
            figure = f"{gaps_db[schedule]:.2f}" if schedule in gaps_db else "failed"
            figures.append(f"**{figure}**" if gaps_db.get(schedule) == least_db else figure)
        return " / ".join(figures)

    return _table(cases, cell)


def with_intervals(cases: Cases) -> str:
    """A table of the schedules in rounds, and one of those with a report after each probe."""

    def cell(agent: str, rows: Rows) -> str:
        return "".join(
            with_interval(row.mean_gap_db, *row.mean_gap_interval_db or ()) for row in rows if row.agent == agent
        )

    tables = []
    for after_each in (False, True):
        chosen = {
            title: [row for row in rows if row.agent in REFERENCES or (row.rounds == row.probes) == after_each]
            for title, rows in cases.items()
        }
        if searched := {title: rows for title, rows in chosen.items() if _searches(rows)}:
            tables.append(_table(searched, cell))
    return "\n\n".join(tables)


def check_markers(path: FilePath) -> str:
    """The page's text, if it has a place for a table."""
    text = Path(path).expanduser().read_text(encoding="utf-8")
    if not _MARKED.search(text):
        raise ValueError(f"{path} has no place for the table: add the lines <!-- benchmark --> and <!-- end -->")
    return text


def write_between_markers(path: FilePath, plain: str, intervals: str) -> None:
    def filled(found: re.Match[str]) -> str:
        return f"{found[1]}\n\n{intervals if found[2] else plain}\n\n{found[3]}"

    write_text(path, _MARKED.sub(filled, check_markers(path)))


def _table(cases: Cases, cell: Callable[[str, Rows], str]) -> str:
    agents = dict.fromkeys(row.agent for rows in cases.values() for row in _searches(rows))
    lines = [
        ["agent", *cases],
        ["---", *["---:"] * len(cases)],
        ["*probes*", *(f"*{' / '.join(_schedules(rows))}*" for rows in cases.values())],
        *([_code(agent), *(cell(agent, rows) for rows in cases.values())] for agent in agents),
        ["exhaustive sweep", *(cell("exhaustive", rows) for rows in cases.values())],
    ]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _searches(rows: Rows) -> list[Scores]:
    return [row for row in rows if row.agent not in REFERENCES]


def _schedules(rows: Rows) -> list[str]:
    """From the fewest rounds to the most."""
    return list(dict.fromkeys(row.schedule for row in sorted(_searches(rows), key=lambda row: row.rounds)))


def _code(name: str) -> str:
    return "`{}`".format(name.replace("`", "'").replace("|", r"\|"))
