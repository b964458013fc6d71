"""Draws the report: one HTML page, its plots as files, and the tables for spreadsheets and papers."""

import base64
import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import matplotlib

from beamgym.report import latex, plots, style, sweeps, tables
from beamgym.report.scores import REFERENCES, Scores


def write_report(
    folder: Path, runs: Sequence[Scores], sections: Mapping[str, Sequence[Scores]], summary: dict[str, Any]
) -> None:
    """Write into an empty folder. The `sections` hold the `runs` with their seeds pooled."""
    (folder / "figures").mkdir()
    baseline, rows = summary["baseline"], [row for section in sections.values() for row in section]
    looks = style.Looks(rows)
    with matplotlib.rc_context(style.STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in another script is still right in the tables
        across = [_saved(plot, folder, 0) for plot in sweeps.figures(rows, looks)]
        drawn = [
            _section(title, results, baseline)
            | {"images": [_saved(plot, folder, number) for plot in plots.figures(results, looks)]}
            for number, (title, results) in enumerate(sections.items(), 1)
        ]
    page = jinja2.Template(Path(__file__).with_name("page.html").read_text(encoding="utf-8"), autoescape=True)
    texts = {
        "results.csv": tables.as_csv(sorted(runs, key=lambda run: run.agent in REFERENCES)),
        "results.tex": "\n".join(latex.as_latex(*each, baseline) for each in sections.items()),
        "report.html": page.render(sections=drawn, across=across, **summary),
    }
    for name, text in texts.items():
        (folder / name).write_bytes(text.encode("utf-8", "backslashreplace"))


def _saved(plot: style.Plot, folder: Path, number: int) -> dict[str, str]:
    scenario = re.split(r"[^\w-]+", plot.scenario.split()[0])[-1]
    stem = first = "figures/" + re.sub(r"[^\w-]+", "-", f"{number}-{scenario}-{plot.name}")[:100]
    copies = 1
    while (folder / f"{stem}.png").exists():
        stem = f"{first}-{(copies := copies + 1)}"
    plot.figure.savefig(folder / f"{stem}.png")
    with matplotlib.rc_context({"figure.constrained_layout.use": False}):
        plot.figure.set_layout_engine(None)  # it is laid out now, and doing so again is half the cost
        plot.figure.savefig(folder / f"{stem}.pdf")
    png = base64.b64encode((folder / f"{stem}.png").read_bytes()).decode()
    return {"caption": plot.caption, "png": png, "pdf": f"{stem}.pdf"}


def _section(title: str, results: Sequence[Scores], baseline: str | None) -> dict[str, Any]:
    return {
        "title": title,
        "episodes": results[0].episode_count,
        "headline": tables.headline(results, baseline),
        "by_group": tables.by_group(results),
        "remarks": tables.remarks(results),
        "credit": results[0].credit,
    }
