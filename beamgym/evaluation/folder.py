"""A folder of results: the runs, results.json, and the report, which is replaced whole and only if it is beamgym's."""

import json
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock

from beamgym.evaluation import migrations
from beamgym.evaluation.result import Failure, Result
from beamgym.packing import Arrays, Packer
from beamgym.storage import (
    check_stamp,
    file_digest,
    read_archive,
    refuse_to_overwrite,
    stamped,
    undamaged,
    write_archive,
    write_text,
    writing,
)
from beamgym.version import __version__

_LIBRARIES = ("gymnasium", "numpy", "numba", "scikit-learn", "torch")
_IN_EVERY_REPORT = ("results.csv", "results.tex", "report.html")
_IN_ANY_REPORT = (*_IN_EVERY_REPORT, "benchmark.md", "figures/[0-9]*-*-*.png", "figures/[0-9]*-*-*.pdf")
_PACKER = Packer([Result, Failure])


def versions() -> dict[str, str]:
    return {"beamgym": __version__, "python": sys.version.split()[0]} | {name: version(name) for name in _LIBRARIES}


def write_run(result: Result, folder: Path) -> None:
    arrays = {f"records/{name}": column for name, column in result.records.items()}
    arrays |= {f"site_map/{name}": array for name, array in result.site_map.items()}
    tree = _PACKER.pack(replace(result, records={}, site_map={}, references=[], fitted_agent=None), arrays)
    write_archive(_run_path(folder, result.run_id), "run", {"result": tree}, arrays)


def read_run(folder: Path, run_id: str) -> Result:
    path = _run_path(folder, run_id)
    header, arrays = read_archive(path, "run")
    with undamaged(path):
        if header["version"] < 3:
            return migrations.early_run(header, arrays)
        result = _PACKER.unpack(header["result"], arrays)
        return replace(result, records=_under("records/", arrays), site_map=_under("site_map/", arrays))


def read_summary(folder: Path) -> dict[str, Any]:
    path = folder / "results.json"
    try:
        summary = dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise ValueError(f"{path} is missing, or is not a beamgym results file: choose another folder") from error
    check_stamp(summary, "results", path)
    with undamaged(path):
        if summary["version"] < 3:
            summary = migrations.early_summary(summary, folder)
        run_ids = [row["run_id"] for row in summary["earlier_results"] + summary["results"]]
        if not all(isinstance(name, str) for name in (*run_ids, *summary["files"].keys())):
            raise ValueError("its runs and files must be named by text")
        return summary | {"failed_runs": _PACKER.unpack(summary["failed_runs"], {})}


def claim(folder: Path) -> None:
    """Fail now, not after the runs, if the folder cannot be written or the report would replace someone's file."""
    (folder / "runs").mkdir(parents=True, exist_ok=True)
    if not os.access(folder / "runs", os.W_OK):
        raise ValueError(f"cannot write to {folder}: choose another folder")
    with _locked(folder):
        _earlier(folder, _IN_EVERY_REPORT)


@contextmanager
def publishing(
    folder: Path, results: Sequence[Result], failed_runs: list[Failure]
) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Yields an empty folder for the report, and the summary. Afterwards the two take the place of the earlier ones.

    The earlier report goes first, and the new one comes last, so whatever is there agrees with results.json.
    """
    claim(folder)
    for result in results:
        if not _run_path(folder, result.run_id).exists():
            write_run(result, folder)
    summary: dict[str, Any] = {"versions": versions(), "results": [result.row for result in results]}
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=folder) as name:
        draft = Path(name)
        with writing(folder / "report.html"):
            yield draft, summary
        summary["failed_runs"] = _PACKER.pack(failed_runs, {})
        files = {path.relative_to(draft).as_posix(): file_digest(path) for path in draft.rglob("*") if path.is_file()}
        with _locked(folder):
            rows, replaced = _earlier(folder, files)
            current = {result.run_id for result in results}
            summary |= {"earlier_results": [row for row in rows if row["run_id"] not in current], "files": files}
            text = json.dumps(stamped("results", summary), indent=1, allow_nan=False)
            for path in replaced:
                path.unlink()
            write_text(folder / "results.json", text)
            for file in files:
                (folder / file).parent.mkdir(exist_ok=True)
                (draft / file).replace(folder / file)


def _earlier(folder: Path, needed: Iterable[str]) -> tuple[list[dict[str, Any]], set[Path]]:
    """The rows that the folder has had, and the files of its report that are still as they were written."""
    rows = []
    digests = {}
    if (folder / "results.json").exists():
        summary = read_summary(folder)
        rows = summary["earlier_results"] + summary["results"]
        digests = {folder / name: each for name, each in summary["files"].items()}
    found = (path for pattern in _IN_ANY_REPORT for path in folder.glob(pattern) if path.is_file())
    ours = {path for path in found if digests.get(path) == file_digest(path)}
    for name in needed:
        refuse_to_overwrite(folder / name, "report", ours.__contains__)
    return rows, ours


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def _locked(folder: Path) -> BaseFileLock:
    return FileLock(folder / "runs" / ".lock")


def _run_path(folder: Path, run_id: str) -> Path:
    return folder / "runs" / f"{run_id}.npz"
