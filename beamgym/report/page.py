"""Draws the report: one HTML page, its plots as files, and the tables for spreadsheets and papers."""

import base64
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import matplotlib
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.text import Text

from beamgym.report import latex, plots, style, sweeps, tables
from beamgym.report.section import Section

if TYPE_CHECKING:
    from beamgym.evaluation.result import Failure, Result


def write_report(
    folder: Path,
    runs: Sequence[Result],
    failed_runs: Sequence[Failure],
    sections: Sequence[Section],
    summary: dict[str, Any],
) -> None:
    """Write into an empty folder. The `sections` hold the runs with their seeds pooled."""
    (folder / "figures").mkdir()
    rows = [row for section in sections for row in section.rows]
    looks = style.Looks(rows)
    drawn = []
    with matplotlib.rc_context(style.STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in another script is still right in the tables
        across = [_saved(plot, folder, 0) for plot in sweeps.figures(rows, looks)]
        for number, section in enumerate(sections, 1):
            images = [_saved(plot, folder, number) for plot in plots.figures(section.rows, looks)]
            drawn.append(_section(section) | {"images": images})
    page = jinja2.Template(Path(__file__).with_name("page.html").read_text(encoding="utf-8"), autoescape=True)
    scorings = list(dict.fromkeys(row.scoring for row in rows))
    texts = {
        "results.csv": tables.as_csv(sorted(runs, key=lambda run: run.spec.is_reference), failed_runs),
        "results.tex": "\n".join(map(latex.as_latex, sections)),
        "report.html": page.render(sections=drawn, across=across, scorings=scorings, **summary),
    }
    for name, text in texts.items():
        (folder / name).write_bytes(text.encode("utf-8", "backslashreplace"))


def _saved(plot: style.Plot, folder: Path, number: int) -> dict[str, str]:
    scenario = re.split(r"[^\w-]+", plot.scenario)[-1]
    stem = first = "figures/" + re.sub(r"[^\w-]+", "-", f"{number}-{scenario}-{plot.name}")[:100]
    copies = 1
    while (folder / f"{stem}.png").exists():
        copies += 1
        stem = f"{first}-{copies}"
    figure = plot.figure
    for text in figure.findobj(Text):
        text.set_fontfeatures(["-liga"])  # a ligature makes the PDF cut a second subset from the font, which is slow
    ConstrainedLayoutEngine().execute(figure)  # once: with an engine, each file would lay it out and draw it twice
    with matplotlib.rc_context({"figure.constrained_layout.use": False}):
        figure.set_layout_engine(None)
        figure.savefig(folder / f"{stem}.png")
        figure.savefig(folder / f"{stem}.pdf")
    png = base64.b64encode((folder / f"{stem}.png").read_bytes()).decode()
    return {"caption": plot.caption, "png": png, "pdf": f"{stem}.pdf"}


def _section(section: Section) -> dict[str, Any]:
    first = section.rows[0]
    return {
        "title": section.title,
        "episodes": first.episode_count,
        "metric": first.metric,
        "headline": tables.headline(section),
        "by_group": tables.by_group(section),
        "remarks": tables.remarks(section),
        "credit": first.credit,
    }
