"""A scenario's results as a LaTeX table that fits one column of a paper, and needs no package."""

import re

from beamgym.report.scores import REFERENCES, Scores
from beamgym.report.tables import Rows, difference_to, has_prices, with_interval

_ESCAPES = str.maketrans(
    {c: rf"\{c}" for c in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "*": "{*}", "\n": " "}
)
_LONGEST_UNBROKEN_NAME = 14
_INTERVAL = r"{}\ {{\scriptstyle[{},\,{}]}}"


def as_latex(title: str, rows: Rows, baseline: str | None) -> str:
    fits = {row.fitted_with for row in rows if row.agent not in REFERENCES}
    common_fit = fits.pop() if len(fits) == 1 else ""
    names = [row.agent + f", fit {row.fitted_with}" * (row.fitted_with not in ("", common_fit)) for row in rows]
    wraps = max(map(len, names)) > _LONGEST_UNBROKEN_NAME
    figures = [_figures(row, rows, baseline) for row in rows]
    heads = [head for head in figures[0] if any(each[head] for each in figures)]
    body = [
        r"\hline " * (row.schedule != above.schedule and above.agent not in REFERENCES)
        + " & ".join([r"\raggedright " * wraps + _text(name), *(each[head] for head in heads)])
        + r" \\"
        for above, row, name, each in zip([rows[0], *rows], rows, names, figures, strict=False)
    ]
    caption = [
        title + f", fitted with {common_fit}" * bool(common_fit),
        f": means with 95% intervals, over {rows[0].episode_count:,} episodes",
        f" of {len(rows[0].seeds)} runs." if len(rows[0].seeds) > 1 else ".",
        " The score is the gap plus the price of the probes and rounds that were spent." * has_prices(rows),
        f" The difference is to {baseline}{' in score' * has_prices(rows)}, paired." * ("difference (dB)" in heads),
    ]
    first_column = r"p{0.22\columnwidth}" if wraps else "l"
    lines = [
        r"\begin{table}",
        rf"\caption{{{_text(''.join(caption))}}}",
        r"\smallskip\centering\footnotesize\setlength{\tabcolsep}{3pt}",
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
