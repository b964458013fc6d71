"""Rows of results as tables: text, HTML and CSV. In each, the names that users chose stay text."""

import html
import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import pandas as pd

from beamgym.games.scoring import Cells, cell
from beamgym.report.section import Section

if TYPE_CHECKING:
    from beamgym.evaluation.result import Failure, Result

FAILED = "failed"
_NAMES = ["agent", "fitted with", "seed", "probes"]


def headline(section: Section) -> pd.DataFrame:
    """The main figures as text, without the columns that say nothing here."""
    rows = [_names(row) | _metric(row, section) | _figures(row) for row in section.rows]
    frame = pd.DataFrame(rows).join(pd.DataFrame(map(_fit, section.rows)))
    if frame["seed"].nunique() == 1:
        frame = frame.drop(columns="seed")
    heading = _heading(section.rows[0])
    failed = [{"agent": each.spec.agent, "probes": each.budget.schedule, heading: FAILED} for each in section.failed]
    agents = len(section.agents)
    frame = pd.concat([frame[:agents], pd.DataFrame(failed), frame[agents:]])[frame.columns].fillna("")
    return frame.loc[:, (frame != "").any()]


def by_group(section: Section) -> pd.DataFrame:
    """Each group's mean and the game's further figures, or an empty table if there are none."""
    rows = []
    for row in section.rows:
        groups = row.figures["groups"].items()
        cells = {f"{name} ({group['share']:.1%})": f"{group[row.metric.mean]:.2f}" for name, group in groups}
        rows.append(cells | row.scoring.detail_cells(row.row))
    if not any(rows):
        return pd.DataFrame()
    names = headline(section._replace(failed=())).filter(_NAMES).reset_index(drop=True)
    return pd.concat([names, pd.DataFrame(rows).fillna("")], axis=1)


def remarks(section: Section) -> list[str]:
    """What a reader should know. A remark on every row is given once."""
    rows = section.rows
    everyone = [remark for remark in rows[0].remarks if len(rows) > 1 and all(remark in row.remarks for row in rows)]
    own = (f"{row.spec.agent}: {remark}" for row in rows for remark in row.remarks if remark not in everyone)
    return [*everyone, *dict.fromkeys(own)]


def every_figure(results: Sequence[Result], failed: Sequence[Failure]) -> pd.DataFrame:
    """A row for each run. One that failed has no figures, and its reason under `failure`."""
    return pd.DataFrame([*map(_flat, results), *map(_flat_failure, failed)])


def with_interval(mean: float, *bounds: float, spec: str = ".2f", form: str = "{} ({} to {})") -> str:
    texts = [format(value, spec) for value in (mean, *bounds)]
    return form.format(*texts) if bounds and not math.isnan(bounds[0]) else texts[0]


def costs(row: Result) -> Cells:
    size_kb = None if row.stored_bytes is None else row.stored_bytes / 1000
    return {"us/step": cell(row.decision_us, ",.0f"), "stored kB": cell(size_kb, ",.0f")}


def seeds_of(row: Result) -> str:
    return ",".join(dict.fromkeys(str(seed) for _, seed in row.seeds))


def as_text(section: Section) -> str:
    frame = headline(section)
    widths = [max(len(heading), *map(len, frame[heading])) for heading in frame]
    lines = []
    for name, *cells in [frame.columns, *frame.to_numpy()]:
        padded = [text.rjust(width) for text, width in zip(cells, widths[1:], strict=True)]
        lines.append("  ".join([name.ljust(widths[0]), *padded]).rstrip())
    return "\n".join([section.title, *lines, *remarks(section)])


def as_html(section: Section) -> str:
    table = headline(section).to_html(index=False, border=0)
    return "".join([as_paragraph(section.title), table, *map(as_paragraph, remarks(section))])


def as_paragraph(text: str) -> str:
    return f"<p>{html.escape(text)}</p>"


def as_csv(results: Sequence[Result], failed: Sequence[Failure]) -> str:
    def inert(value: object) -> object:  # a spreadsheet would run these as formulas
        return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value

    frame = every_figure(results, failed).map(inert).rename(columns=inert)
    # The mark tells spreadsheets that it is UTF-8, and with these line ends both kinds are quoted within a cell.
    return "\ufeff" + frame.to_csv(index=False, lineterminator="\r\n")


def _names(row: Result) -> Cells:
    fitted_with = "" if row.training.by == "user" else row.training.fitted_with  # or a remark has it
    texts = [row.spec.agent, fitted_with, seeds_of(row), row.budget.schedule]
    return dict(zip(_NAMES, texts, strict=True))


def _heading(row: Result) -> str:
    return f"{row.metric.name} {row.metric.unit} (95% interval)"


def _metric(row: Result, section: Section) -> Cells:
    difference = section.difference(row)
    minus = "score minus" if section.has_prices else "minus"
    return {
        "rounds": str(row.budget.rounds or ""),
        _heading(row): with_interval(row.mean, *row.interval() or ()),
        f"{minus} {section.baseline}": with_interval(*difference, spec="+.2f") if difference else "",
    }


def _figures(row: Result) -> Cells:
    cells = row.scoring.cells(row.row)
    for name, value in row.metrics.items():
        if value is None:
            continue
        spec = ".2f" if abs(value) >= 0.1 else ".2g"
        if name.endswith("_share"):
            spec = ".1%"
        cells[row.headings.get(name, name)] = format(value, spec)
    return cells


def _fit(row: Result) -> Cells:
    training = row.training
    fit = ""
    if training.by == "user":
        fit = "earlier"
    elif training.by and training.learned_from:
        fit = f"here, {training.seconds or 0:.1f} s"
    return {"learned from": "" if row.spec.is_reference else training.source, "fit": fit} | costs(row)


def _flat(row: Result) -> dict[str, Any]:
    name = row.metric.name
    suffix = row.metric.suffix
    low, high = row.interval() or (None, None)
    flat = {key: value for key, value in row.row.items() if not isinstance(value, dict | list)}
    flat |= {f"{name}_low{suffix}": low, f"{name}_high{suffix}": high}
    flat |= {f"{name}_p{share}{suffix}": value for share, value in row.figures[row.metric.percentiles].items()}
    flat |= row.scoring.spreadsheet_columns(row.row)
    flat |= {f"net_rate_{time_ms:g}ms_bps_hz": rate for time_ms, rate in row.net_rate().items()}
    for group, figures in row.figures["groups"].items():
        flat |= {f"group {group} {figure}": value for figure, value in figures.items()}
    return flat


def _flat_failure(failure: Failure) -> dict[str, Any]:
    spec = failure.spec
    names = {"env": spec.env, "scenario": spec.title(), "agent": spec.agent}
    return names | asdict(failure.budget) | {"seed": spec.seed, "case": spec.case, "failure": failure.reason}
