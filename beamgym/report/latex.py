"""A scenario's results as a LaTeX table that fits one column of a paper, and needs no package."""

import re

from beamgym.report.scores import Scores
from beamgym.report.tables import Rows, difference_to, has_prices, with_interval

_ESCAPES = str.maketrans(
    {c: rf"\{c}" for c in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "*": "{*}", "\n": " "}
)
_LONGEST_UNBROKEN_NAME = 14
_INTERVAL = r"{}\ {{\scriptstyle[{},\,{}]}}"


def as_latex(title: str, rows: Rows, baseline: str | None) -> str:
    names = [row.agent + f", fit {row.fitted_with}" * bool(row.fitted_with) for row in rows]
    wraps = max(map(len, names)) > _LONGEST_UNBROKEN_NAME
    figures = [_figures(row, rows, baseline) for row in rows]
    heads = [head for head in figures[0] if any(each[head] for each in figures)]
    body = [
        " & ".join([r"\raggedright " * wraps + _text(name), *(each[head] for head in heads)]) + r" \\"
        for name, each in zip(names, figures, strict=True)
    ]
    caption = [f"{title}: means with 95% intervals, over {rows[0].episode_count:,} episodes"]
    caption += [f" of {len(rows[0].seeds)} runs" * (len(rows[0].seeds) > 1), "."]
    caption += [" The score is the gap plus the price of the probes and rounds that were spent." * has_prices(rows)]
    caption += [f" The difference is to {baseline}, paired and at equal budgets." * ("difference (dB)" in heads)]
    first_column = r"p{0.22\columnwidth}" if wraps else "l"
    lines = [
        r"\begin{table}",
        rf"\caption{{{_text(''.join(caption))}}}",
        r"\centering\footnotesize\setlength{\tabcolsep}{3pt}",
        rf"\begin{{tabular}}{{@{{}}{first_column}{'r' * len(heads)}@{{}}}}",
        *(r"\hline", " & ".join(["agent", *heads]) + r" \\", r"\hline", *body, r"\hline"),
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join([*lines, ""])


def _figures(row: Scores, rows: Rows, baseline: str | None) -> dict[str, str]:
    """A column has room for two intervals, or for one and two plain figures."""
    stops, priced = row.options.get("stop") and row.rounds, has_prices(rows)
    probes = f"{row.mean_probes:.1f}" if stops else row.schedule
    bounds_db = () if priced and baseline else row.mean_gap_interval_db or ()
    cells = {
        "probes": probes,
        "gap (dB)": f"${with_interval(row.mean_gap_db, *bounds_db, form=_INTERVAL)}$",
        "score (dB)": f"${row.score_db:.2f}$" * priced,
    }
    if baseline:
        difference = difference_to(baseline, row, rows)
        return cells | {"difference (dB)": f"${with_interval(*difference, form=_INTERVAL)}$" if difference else ""}
    rate = "" if priced or row.rate_bps_hz is None else f"{row.rate_bps_hz:.2f}"
    return cells | {"in 1 dB": rf"{100 * row.within_1db:.0f}\%", "bit/s/Hz": rate}


def _text(text: str) -> str:
    """Users' text stays text, and a path or an assignment may break after its separators."""
    return re.sub(r"[/:=](?=\w{3})", r"\g<0>\\allowbreak{}", text.translate(_ESCAPES))
