"""Writes a comparison to a folder: results.json, the runs, one HTML page, the figures and the tables."""

import base64
import json
import warnings
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure

from beamgym.evaluation.freshness import versions
from beamgym.evaluation.results import Comparison, Result, read_summary, run_path, write_run
from beamgym.report import plots, tables
from beamgym.storage import FilePath, replacing, stamped, write_text


def write_report(comparison: Comparison, folder: Path, command: str | None) -> None:
    previous = read_summary(folder) if (folder / "results.json").exists() else {"results": [], "earlier_results": []}
    for result in comparison:
        if not run_path(folder, result.run_id).exists():
            write_run(result, folder)
    current = {result.run_id for result in comparison}
    summary = {
        "versions": versions(),
        "command": command,
        "results": [result.row for result in comparison],
        "failures": comparison.failures,
        "earlier_results": [
            row for row in previous["earlier_results"] + previous["results"] if row["run_id"] not in current
        ],
    }
    write_text(folder / "results.json", json.dumps(stamped("results", summary), indent=1, allow_nan=False))

    sections = comparison.sections()
    write_text(
        folder / "results.csv", "\ufeff" + tables.as_csv(comparison.table)
    )  # the mark tells spreadsheets that it is UTF-8
    write_text(
        folder / "results.tex",
        "\n".join(tables.as_latex(title, [r.row for r in section]) for title, section in sections.items()),
    )
    with matplotlib.rc_context(plots.STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in another script is still right in the tables
        drawn = [
            _section(title, section, folder / "figures", number)
            for number, (title, section) in enumerate(sections.items(), 1)
        ]
    page = jinja2.Template(Path(__file__).with_name("page.html").read_text(encoding="utf-8"), autoescape=True)
    write_text(folder / "report.html", page.render(sections=drawn, **summary))


def save_figure(figure: Figure, path: FilePath) -> None:
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=110)


def _section(title: str, results: list[Result], folder: Path, number: int) -> dict[str, Any]:
    rows, images = [result.row for result in results], []
    for name, caption, figure in plots.figures(results):
        stem = f"{number}-{title.split()[0].rstrip(',')}-{name}"
        save_figure(figure, folder / f"{stem}.png")
        figure.set_layout_engine("none")  # it is laid out now, and doing so again is half the cost
        save_figure(figure, folder / f"{stem}.pdf")
        images.append({"caption": caption, "png": base64.b64encode((folder / f"{stem}.png").read_bytes()).decode()})
    return {
        "title": title,
        "episodes": results[0].episode_count,
        "headline": tables.headline(rows),
        "by_group": tables.by_group(rows),
        "remarks": tables.remarks(rows),
        "images": images,
        "credit": results[0].credit,
    }
