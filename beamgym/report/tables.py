"""Rows of results as tables: text, HTML, CSV and LaTeX. In each, the names that users chose stay text."""

import html
from collections.abc import Callable
from typing import Any

import pandas as pd

Row = dict[str, Any]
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


def _number(name: str, spec: str = ".2f") -> Callable[[Row], str]:
    return lambda row: "" if row.get(name) is None else format(row[name], spec)


def _gap(row: Row) -> str:
    bounds = row["mean_gap_interval_db"]
    return f"{row['mean_gap_db']:.2f}" + (" ({:.2f} to {:.2f})".format(*bounds) if bounds else "")


def _fitted(row: Row) -> str:
    return (
        ""
        if not row["learned_from"]
        else row["learned_from"] + _number("fit_seconds", " .1f")(row) + (" s" if row["fit_seconds"] else "")
    )


_COLUMNS: dict[str, Callable[[Row], str]] = {
    "agent": lambda row: row["agent"],
    "seed": _number("seed", "d"),
    "probes": lambda row: row["schedule"],
    "rounds": lambda row: str(row["rounds"] or ""),
    "gap dB (95% interval)": _gap,
    "p95": lambda row: f"{row['gap_percentiles_db']['95']:.1f}",
    "top-1": _number("top1", ".0%"),
    "in 1 dB": _number("within_1db", ".0%"),
    "rate": _number("rate_bps_hz"),
    "minority": _number("minority_rate_bps_hz"),
    "worst region": _number("worst_region_rate_bps_hz"),
    "outage": _number("outage_share", ".1%"),
    "recovery": _number("recovery_slots", ".1f"),
    "beam sw.": _number("beam_switches_per_slot"),
    "AP sw.": _number("ap_switches_per_slot"),
    "saved": _number("overhead_reduction", ".0%"),
    "fit": _fitted,
    "us/step": _number("decision_us", ",.0f"),
}


def headline(rows: list[Row]) -> pd.DataFrame:
    """The main figures as text, without the columns that say nothing here."""
    frame = pd.DataFrame([{title: cell(row) for title, cell in _COLUMNS.items()} for row in rows])
    if frame["seed"].nunique() == 1:
        del frame["seed"]
    return frame.loc[:, (frame != "").any()]


def by_group(rows: list[Row]) -> pd.DataFrame:
    """Each group's mean gap, and Top-K/1 for the agents that rank beams."""
    cells = [
        {f"{name} ({group['share']:.1%})": f"{group['mean_gap_db']:.2f}" for name, group in row["groups"].items()}
        | {f"top-{k}/1": f"{share:.0%}" for k, share in (row["top_k"] or {}).items()}
        for row in rows
    ]
    return pd.concat([headline(rows).filter(["agent", "seed", "probes"]), pd.DataFrame(cells).fillna("")], axis=1)


def remarks(rows: list[Row]) -> list[str]:
    """What a reader should know about how the agents were fitted."""
    return list(dict.fromkeys(f"{row['agent']}: {remark}" for row in rows for remark in row["remarks"]))


def flat_row(row: Row) -> Row:
    low_db, high_db = row["mean_gap_interval_db"] or (None, None)
    return (
        {name: value for name, value in row.items() if not isinstance(value, dict | list)}
        | {"gap_low_db": low_db, "gap_high_db": high_db}
        | {f"gap_p{p}_db": value for p, value in row["gap_percentiles_db"].items()}
        | {f"top_{k}_of_ranking": value for k, value in (row["top_k"] or {}).items()}
        | {f"group {name} {figure}": value for name, group in row["groups"].items() for figure, value in group.items()}
    )


def as_text(title: str, rows: list[Row]) -> str:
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


def as_html(title: str, rows: list[Row]) -> str:
    return (
        as_paragraph(title) + headline(rows).to_html(index=False, border=0) + "".join(map(as_paragraph, remarks(rows)))
    )


def as_paragraph(text: str) -> str:
    return f"<p>{html.escape(text)}</p>"


def as_csv(frame: pd.DataFrame) -> str:
    def inert(cell: Any) -> Any:  # a spreadsheet would run these as formulas
        return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell

    return frame.map(inert).to_csv(index=False, lineterminator="\n")


def as_latex(title: str, rows: list[Row]) -> str:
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
