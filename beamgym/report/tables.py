"""Rows of results as tables: text, HTML, CSV and LaTeX. In each, the names that users chose stay text."""

import html
from collections.abc import Sequence
from typing import Any

import pandas as pd

from beamgym.report.scores import Scores

Rows = Sequence[Scores]
_LATEX = {c: rf"\{c}" for c in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "\n": " ",
}


def headline(rows: Rows) -> pd.DataFrame:
    """The main figures as text, without the columns that say nothing here."""
    frame = pd.DataFrame([_names(row) | _figures(row) | _costs(row) for row in rows]).fillna("")
    last = list(_costs(rows[0]))
    frame = frame[[*frame.columns.drop(last), *last]].drop(columns=["seed"] * (frame["seed"].nunique() == 1))
    return frame.loc[:, (frame != "").any()]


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


def every_figure(rows: Rows) -> pd.DataFrame:
    return pd.DataFrame(map(_flat, rows))


def _names(row: Scores) -> dict[str, str]:
    return {"agent": row.agent, "fitted with": row.fitted_with, "seed": str(row.seed), "probes": row.schedule}


def _figures(row: Scores) -> dict[str, str]:
    bounds = " ({:.2f} to {:.2f})".format(*row.mean_gap_interval_db) if row.mean_gap_interval_db else ""
    return {
        "rounds": str(row.rounds or ""),
        "gap dB (95% interval)": f"{row.mean_gap_db:.2f}{bounds}",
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


def as_text(title: str, rows: Rows) -> str:
    frame = headline(rows)
    widths = [max(len(title), *map(len, frame[title])) for title in frame]
    lines = [
        "  ".join(
            cell.rjust(width) if i else cell.ljust(width)
            for i, (cell, width) in enumerate(zip(cells, widths, strict=True))
        )
        for cells in [frame.columns, *frame.to_numpy()]
    ]
    return "\n".join([title, *map(str.rstrip, lines), *remarks(rows)])


def as_html(title: str, rows: Rows) -> str:
    return (
        as_paragraph(title) + headline(rows).to_html(index=False, border=0) + "".join(map(as_paragraph, remarks(rows)))
    )


def as_paragraph(text: str) -> str:
    return f"<p>{html.escape(text)}</p>"


def as_csv(rows: Rows) -> str:
    def inert(cell: Any) -> Any:  # a spreadsheet would run these as formulas
        return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell

    # The mark tells spreadsheets that it is UTF-8, and with these line ends both kinds are quoted within a cell.
    return "\ufeff" + every_figure(rows).map(inert).rename(columns=inert).to_csv(index=False, lineterminator="\r\n")


def as_latex(title: str, rows: Rows) -> str:
    frame, escapes = headline(rows), str.maketrans(_LATEX)
    head, *body = (
        " & ".join(cell.translate(escapes) for cell in cells) + r" \\" for cells in [frame.columns, *frame.to_numpy()]
    )
    opening = [
        r"\begin{table}",
        rf"\caption{{{title.translate(escapes)}}}",
        rf"\begin{{tabular}}{{l{'r' * (frame.shape[1] - 1)}}}",
    ]
    return "\n".join([*opening, r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}", r"\end{table}", ""])
