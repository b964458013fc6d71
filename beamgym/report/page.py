"""Draws the report: one HTML page, its plots as files, and the tables for spreadsheets and papers."""

import base64
import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import matplotlib

from beamgym.report import plots, tables
from beamgym.report.scores import Scores


def write_report(folder: Path, sections: Mapping[str, Sequence[Scores]], summary: dict[str, Any]) -> None:
    """Write into an empty folder."""
    (folder / "figures").mkdir()
    with matplotlib.rc_context(plots.STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in another script is still right in the tables
        drawn = [_section(*each, folder / "figures", number) for number, each in enumerate(sections.items(), 1)]
    page = jinja2.Template(Path(__file__).with_name("page.html").read_text(encoding="utf-8"), autoescape=True)
    texts = {
        "results.csv": tables.as_csv([result for section in sections.values() for result in section]),
        "results.tex": "\n".join(tables.as_latex(*each) for each in sections.items()),
        "report.html": page.render(sections=drawn, **summary),
    }
    for name, text in texts.items():
        (folder / name).write_bytes(text.encode("utf-8", "backslashreplace"))


def _section(title: str, results: Sequence[Scores], folder: Path, number: int) -> dict[str, Any]:
    images = []
    for name, caption, figure in plots.figures(results):
        stem = "-".join([str(number), re.split(r"[^\w-]+", title.split()[0])[-1], name])
        figure.savefig(folder / f"{stem}.png", dpi=110)
        figure.set_layout_engine("none")  # it is laid out now, and doing so again is half the cost
        figure.savefig(folder / f"{stem}.pdf", dpi=110)
        images.append({"caption": caption, "png": base64.b64encode((folder / f"{stem}.png").read_bytes()).decode()})
    return {
        "title": title,
        "episodes": results[0].episode_count,
        "headline": tables.headline(results),
        "by_group": tables.by_group(results),
        "remarks": tables.remarks(results),
        "images": images,
        "credit": results[0].credit,
    }
