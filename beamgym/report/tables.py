"""Rows of results as tables: text, HTML and CSV. In each, the names that users chose stay text."""

import html
import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from beamgym.report import intervals
from beamgym.report.scores import Scores

type Rows = Sequence[Scores]


def headline(rows: Rows, baseline: str | None = None) -> pd.DataFrame:
    """The main figures as text, without the columns that say nothing here."""
    cells = [_names(row) | _gap(row, rows, baseline) | _figures(row) | _costs(row) for row in rows]
    frame, last = pd.DataFrame(cells).fillna(""), list(_costs(rows[0]))
    frame = frame[[*frame.columns.drop(last), *last]].drop(columns=["seed"] * (frame["seed"].nunique() == 1))
    return frame.loc[:, (frame != "").any()]


def difference_to(baseline: str | None, row: Scores, rows: Rows) -> intervals.Difference | None:
    """To the baseline's row of an equal budget; of several, to the one with this row's schedule and fit."""
    bases = [base for base in rows if base.agent == baseline != row.agent and intervals.can_be_paired(row, base)]
    for name in ("schedule", "fitted_with"):
        bases = [base for base in bases if getattr(base, name) == getattr(row, name)] or bases
    return intervals.difference(row, bases[0]) if len(bases) == 1 else None


def with_interval(mean: float, *bounds: float, spec: str = ".2f", form: str = "{} ({} to {})") -> str:
    texts = [format(value, spec) for value in (mean, *bounds)]
    return form.format(*texts) if bounds and not math.isnan(bounds[0]) else texts[0]


def by_group(rows: Rows) -> pd.DataFrame:
    """Each group's mean gap, and 3GPP's figures for the agents that rank beams."""
    cells = [
        {f"{name} ({group['share']:.1%})": f"{group['mean_gap_db']:.2f}" for name, group in row.groups.items()}
        | _prediction(row)
        for row in rows
    ]
    return pd.concat([headline(rows).filter(list(_names(rows[0]))), pd.DataFrame(cells).fillna("")], axis=1)


def remarks(rows: Rows) -> list[str]:
    """What a reader should know. A remark on every row is given once."""
    everyone = [remark for remark in rows[0].remarks if len(rows) > 1 and all(remark in row.remarks for row in rows)]
    own = (f"{row.agent}: {remark}" for row in rows for remark in row.remarks if remark not in everyone)
    return [*everyone, *dict.fromkeys(own)]


def has_prices(rows: Rows) -> bool:
    return any(row.score_db != row.mean_gap_db for row in rows)


def every_figure(rows: Rows) -> pd.DataFrame:
    return pd.DataFrame(map(_flat, rows))


def _names(row: Scores) -> dict[str, str]:
    seeds = ",".join(dict.fromkeys(str(seed) for _, seed in row.seeds))
    return {"agent": row.agent, "fitted with": row.fitted_with, "seed": seeds, "probes": row.schedule}


def _gap(row: Scores, rows: Rows, baseline: str | None) -> dict[str, str]:
    difference = difference_to(baseline, row, rows)
    return {
        "rounds": str(row.rounds or ""),
        "gap dB (95% interval)": with_interval(row.mean_gap_db, *row.mean_gap_interval_db or ()),
        f"{'score ' * has_prices(rows)}minus {baseline}": with_interval(*difference, spec="+.2f") if difference else "",
    }


def _figures(row: Scores) -> dict[str, str]:
    return {
        "spent": f"{row.mean_probes:.1f} in {row.mean_rounds:.1f}" if row.options.get("stop") and row.probes else "",
        "score dB": f"{row.score_db:.2f}" if row.score_db != row.mean_gap_db else "",
        "p95": _text(row.gap_percentiles_db["95"], ".1f"),
        "on best": _text(row.top1, ".0%"),
        "in 1 dB": _text(row.within_1db, ".0%"),
        "3GPP top-1": _text(row.predicted_top1, ".0%"),
        "rate": _text(row.rate_bps_hz, ".2f"),
    } | {
        row.headings.get(name, name): _text(
            value, ".1%" if name.endswith("_share") else ".2f" if abs(value) >= 0.1 else ".2g"
        )
        for name, value in row.metrics.items()
        if isinstance(value, float)
    }


def _prediction(row: Scores) -> dict[str, str]:
    cells = {f"top-{k}/1": f"{share:.0%}" for k, share in (row.top_k or {}).items()}
    cells |= {f"top-1/{k}": f"{share:.0%}" for k, share in (row.top_1_of_k or {}).items() if k in ("2", "4")}
    cells |= {
        "1 dB margin": _text(row.predicted_within_1db, ".0%"),
        "level error dB": _text(row.level_error_db, ".2f"),
        "Set B alone, top-1": _text(row.set_b_top1, ".0%"),
    }
    return {title: cell for title, cell in cells.items() if cell}


def _costs(row: Scores) -> dict[str, str]:
    seconds = f" {row.fit_seconds:.1f} s" if row.fit_seconds else ""
    return {
        "saved": _text(row.overhead_reduction, ".0%"),
        "fit": row.learned_from + seconds if row.learned_from else "",
        "us/step": _text(row.decision_us, ",.0f"),
    }


def _text(value: float | None, spec: str) -> str:
    return "" if value is None else format(value, spec)


def _flat(row: Scores) -> dict[str, Any]:
    low_db, high_db = row.mean_gap_interval_db or (None, None)
    return (
        {name: value for name, value in row.row.items() if not isinstance(value, dict | list)}
        | {"gap_low_db": low_db, "gap_high_db": high_db}
        | {f"gap_p{p}_db": value for p, value in row.gap_percentiles_db.items()}
        | {f"top_{k}_of_ranking": value for k, value in (row.top_k or {}).items()}
        | {f"top_1_of_{k}_best": value for k, value in (row.top_1_of_k or {}).items()}
        | {f"group {name} {figure}": value for name, group in row.groups.items() for figure, value in group.items()}
    )


def as_text(title: str, rows: Rows, baseline: str | None) -> str:
    frame = headline(rows, baseline)
    widths = [max(len(title), *map(len, frame[title])) for title in frame]
    lines = [
        "  ".join(
            cell.rjust(width) if i else cell.ljust(width)
            for i, (cell, width) in enumerate(zip(cells, widths, strict=True))
        )
        for cells in [frame.columns, *frame.to_numpy()]
    ]
    return "\n".join([title, *map(str.rstrip, lines), *remarks(rows)])


def as_html(title: str, rows: Rows, baseline: str | None) -> str:
    table = headline(rows, baseline).to_html(index=False, border=0)
    return "".join([as_paragraph(title), table, *map(as_paragraph, remarks(rows))])


def as_paragraph(text: str) -> str:
    return f"<p>{html.escape(text)}</p>"


def as_csv(rows: Rows) -> str:
    def inert(cell: Any) -> Any:  # a spreadsheet would run these as formulas
        return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell

    # The mark tells spreadsheets that it is UTF-8, and with these line ends both kinds are quoted within a cell.
    return "\ufeff" + every_figure(rows).map(inert).rename(columns=inert).to_csv(index=False, lineterminator="\r\n")
