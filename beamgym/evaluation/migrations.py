"""Reads runs and results.json of formats 1 and 2, which had flat rows, and much of their settings in titles alone."""

import base64
import re
from pathlib import Path
from typing import Any

from beamgym.describing import assignments
from beamgym.evaluation.result import Result
from beamgym.evaluation.spec import RunSpec, Training
from beamgym.games.scoring import Budget
from beamgym.packing import Arrays
from beamgym.storage import file_digest

type Row = dict[str, Any]
# Format 1 lacks some of these.
_FIGURES = """mean_gap_db mean_probes mean_rounds score_db mean_gap_interval_db gap_percentiles_db top1 within_1db top_k
    top_1_of_k predicted_top1 predicted_within_1db predicted_gap_db level_error_db set_b_top1 set_b_gap_db rate_bps_hz
    worst_group groups overhead_reduction learning_curve stake_db""".split()  # noqa: SIM905
# What each file of a report of format 1 holds near its start. Its results.json did not list them.
_FIRST_REPORT = {
    "results.csv": b"env,scenario,agent,schedule",
    "results.tex": b"\\begin{table}\n\\caption{",
    "report.html": b"<title>beamgym results</title>",
}


def early_summary(summary: dict[str, Any], folder: Path) -> dict[str, Any]:
    added: dict[str, Any] = {"earlier_results": [], "baseline": None, "failed_runs": []}
    if summary["version"] == 1:
        added["files"] = _first_report(folder)
    return added | summary


def early_run(header: dict[str, Any], arrays: Arrays) -> Result:
    row = header["row"]
    # In format 1, the whole budget was spent and nothing had a price.
    spent = {"mean_probes": row["probes"], "mean_rounds": row["rounds"], "score_db": row["mean_gap_db"]}
    site_map = {name.removeprefix("site_map/"): arrays.pop(name) for name in list(arrays) if "/" in name}
    result = Result(
        spec=_spec(row),
        budget=Budget(row["schedule"], row["probes"], row["rounds"]),
        episode_count=row["episode_count"],
        figures={name: row.get(name, spent.get(name)) for name in _FIGURES},
        headings=row.get("headings", {}),
        training=_training(row),
        decision_us=row["decision_us"],
        remarks=row["remarks"],
        extremes=(0.0, row.get("stake_db", 0.0)),
        run_id=row["run_id"],
        table_id=row.get("table_id", ""),
        credit=row["credit"],
        level_unit=row.get("level_unit", "dB"),
        site_map=site_map,
        records=arrays,
        group_names=header["groups"],
    )
    known = result.row
    result.metrics = {name: value for name, value in row.items() if name not in known}
    return result


def _spec(row: Row) -> RunSpec:
    online = row.get("learning_curve") is not None
    title = row["scenario"].partition(", fitted with ")[0]
    if online:
        title = title.removesuffix(" online")
    chosen = _named_in(title, row["options"])
    family = row["agent"]
    for assignment in reversed(assignments(row["agent_options"])):
        family = family.removesuffix(f" {assignment}")
    return RunSpec(
        game="search",
        scenario=re.split(r" \w+=", title)[0],
        env=row["env"],
        options=row["options"],
        chosen=tuple(chosen),
        episodes=row["episode_count"],
        seed=row["seed"],
        online=online,
        agent=row["agent"],
        is_reference=row["agent"] in ("exhaustive", "egc"),
        family=family,
        agent_options=row["agent_options"],
    )


def _training(row: Row) -> Training:
    fit = row["fitted_on"]
    if fit is None:
        is_known = row["agent"] in ("exhaustive", "egc") or row["learned_from"] is not None
        return Training(is_known=is_known, learned_from=row["learned_from"], seconds=row["fit_seconds"])
    had = {"env": fit["env"], **fit["options"], "seed": fit["seed"], "survey_size": fit["survey_size"]}
    fitted_with = row.get("fitted_with", row["scenario"].partition(", fitted with ")[2])
    return Training(
        by="user" if any(remark.startswith("fitted earlier") for remark in row["remarks"]) else "evaluation",
        learned_from=row["learned_from"],
        settings=fit,
        differences=_named_in(fitted_with, had),
        seconds=row["fit_seconds"],
    )


def _named_in(text: str, options: Row) -> Row:
    """The options that the text gives as NAME=VALUE, in its order."""
    places = {name: f" {text}".find(f" {name}=") for name in options}
    return {name: options[name] for name in sorted(places, key=places.__getitem__) if places[name] >= 0}


def _first_report(folder: Path) -> dict[str, str]:
    names = [
        name
        for name, start in _FIRST_REPORT.items()
        if (folder / name).is_file() and start in (folder / name).read_bytes()[:1000]
    ]
    if "report.html" in names:  # it holds each of its figures, and a PDF lies beside each
        page = (folder / "report.html").read_bytes()
        for picture in folder.glob("figures/*.png"):
            if base64.b64encode(picture.read_bytes()) in page:
                names += [f"figures/{picture.name}", f"figures/{picture.stem}.pdf"]
    return {name: file_digest(folder / name) for name in names if (folder / name).is_file()}
