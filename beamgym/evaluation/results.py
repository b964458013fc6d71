"""The result of one agent, and a comparison of several."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from beamgym import checks
from beamgym.evaluation.metrics import interval
from beamgym.evaluation.runner import Records
from beamgym.report import tables
from beamgym.storage import FilePath, check_stamp, read_archive, write_archive

REFERENCES = ("exhaustive", "egc")


@dataclass(eq=False, repr=False)
class Result:
    """Each entry of `row`, such as `mean_gap_db`, is also an attribute. `row` is what results.json holds."""

    row: dict[str, Any]
    records: Records
    group_names: list[str]
    references: list["Result"] = field(default_factory=list)  # on the same episodes

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)["row"][name]
        except KeyError:
            raise AttributeError(f"a result has no {name!r}: see its row") from None

    @cached_property
    def episodes(self) -> pd.DataFrame:
        """A row for each episode; when tracking, for each slot."""
        columns: dict[str, Any] = {
            name: list(values) if values.ndim > 1 else values for name, values in self.records.items()
        }
        columns["groups"] = [
            tuple(n for n, member in zip(self.group_names, row, strict=True) if member)
            for row in self.records["groups"].tolist()
        ]
        return pd.DataFrame(columns)

    def __repr__(self) -> str:
        return repr(Comparison([self, *self.references]))

    def _repr_html_(self) -> str:
        return Comparison([self, *self.references])._repr_html_()


@dataclass(eq=False, repr=False)
class Comparison:
    """Results, reference rows included. `failures` maps each agent that failed to the reason."""

    results: list[Result]
    failures: dict[str, str] = field(default_factory=dict)

    def __iter__(self) -> Iterator[Result]:
        return iter(self.results)

    def __getitem__(self, agent: str) -> Result:
        if agent in self.failures:
            raise ValueError(self.failures[agent])
        checks.known("agent", [agent], dict.fromkeys(result.agent for result in self))
        found = [result for result in self if result.agent == agent]
        if len(found) > 1:
            raise ValueError(f"there are {len(found)} results for {agent!r}: pick one from .results")
        return found[0]

    @property
    def table(self) -> pd.DataFrame:
        """Every figure, with a row for each result."""
        return pd.DataFrame([tables.flat_row(result.row) for result in self])

    def differences(self, baseline: str) -> pd.DataFrame:
        """Each mean gap minus the baseline's on the same episodes, with a paired 95% interval. Negative is better."""
        checks.known("agent", [baseline], dict.fromkeys(result.agent for result in self))
        rows = []
        for section in self.sections().values():
            for base in (result for result in section if result.agent == baseline):
                for other in (result for result in section if result is not base and result.seed == base.seed):
                    extra_db = other.records["gap_db"] - base.records["gap_db"]
                    low_db, high_db = interval(extra_db, base.records) or (np.nan, np.nan)
                    names = {
                        "agent": other.agent,
                        "schedule": other.schedule,
                        "baseline": baseline,
                        "baseline_schedule": base.schedule,
                    }
                    figures = {
                        "difference_db": other.mean_gap_db - base.mean_gap_db,
                        "low_db": low_db,
                        "high_db": high_db,
                    }
                    rows.append({"scenario": other.scenario, "seed": base.seed, **names, **figures})
        return pd.DataFrame(rows)

    def sections(self) -> dict[str, list[Result]]:
        """The results of each environment and choice of its options, references last."""
        sections: dict[str, list[Result]] = {result.scenario: [] for result in self}
        for result in sorted(self, key=lambda result: result.agent in REFERENCES):
            sections[result.scenario].append(result)
        return sections

    def save(self, folder: FilePath, command: str | None = None) -> None:
        """Write results.json, every episode, and the report with its figures and tables."""
        from beamgym.report.folder import write_report

        write_report(self, Path(folder).expanduser(), command)

    def __repr__(self) -> str:
        parts = [
            tables.as_text(title, [result.row for result in section]) for title, section in self.sections().items()
        ]
        return "\n\n".join([*parts, *self.failures.values()])

    def _repr_html_(self) -> str:
        parts = [
            tables.as_html(title, [result.row for result in section]) for title, section in self.sections().items()
        ]
        return "".join([*parts, *map(tables.as_paragraph, self.failures.values())])


def run_path(folder: Path, run_id: str) -> Path:
    return folder / "runs" / f"{run_id}.npz"


def write_run(result: Result, folder: Path) -> None:
    write_archive(
        run_path(folder, result.run_id), "run", {"row": result.row, "groups": result.group_names}, result.records
    )


def read_run(folder: Path, run_id: str) -> Result:
    header, records = read_archive(run_path(folder, run_id), "run")
    return Result(header["row"], records, header["groups"])


def read_summary(folder: Path) -> dict[str, Any]:
    path = folder / "results.json"
    try:
        summary = dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise ValueError(f"{path} is missing, or is not a beamgym results file: choose another folder") from error
    check_stamp(summary, "results", path)
    return summary


def load_results(folder: FilePath) -> Comparison:
    """Open a folder that `beamgym evaluate` or `Comparison.save` wrote."""
    folder = Path(folder).expanduser()
    summary = read_summary(folder)
    return Comparison([read_run(folder, row["run_id"]) for row in summary["results"]], summary["failures"])
