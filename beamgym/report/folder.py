"""A folder of results: the runs, results.json, and the report, which is replaced whole and only if it is beamgym's."""

import hashlib
import json
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock

from beamgym.report.scores import Scores
from beamgym.storage import check_stamp, read_archive, stamped, undamaged, write_archive, write_text
from beamgym.version import __version__

_LIBRARIES = ("gymnasium", "numpy", "numba", "scikit-learn", "torch")
_SITE = "site_map/"  # the start of those arrays' names in a run's file
_IN_EVERY_REPORT = ("results.csv", "results.tex", "report.html")
# The files of a report, and what each holds near its start. The first results.json did not list them.
_REPORT = {
    "results.csv": b"env,scenario,agent,schedule",
    "results.tex": b"\\begin{table}\n\\caption{",
    "report.html": b"<title>beamgym results</title>",
    "benchmark.md": b"| agent |",
    "figures/[0-9]*-*-*.png": b"Matplotlib",
    "figures/[0-9]*-*-*.pdf": b"%PDF",
}


def versions() -> dict[str, str]:
    return {"beamgym": __version__, "python": sys.version.split()[0]} | {name: version(name) for name in _LIBRARIES}


def write_run(result: Scores, folder: Path) -> None:
    header = {"row": result.row, "groups": result.group_names}
    site_map = {_SITE + name: array for name, array in result.site_map.items()}
    write_archive(_run_path(folder, result.run_id), "run", header, result.records | site_map)


def read_run[Kind: Scores](folder: Path, run_id: str, kind: type[Kind]) -> Kind:
    header, records = read_archive(path := _run_path(folder, run_id), "run")
    site_map = {name.removeprefix(_SITE): records.pop(name) for name in list(records) if name.startswith(_SITE)}
    with undamaged(path):
        return kind.from_row(header["row"], records, header["groups"], site_map)


def read_summary(folder: Path) -> dict[str, Any]:
    path = folder / "results.json"
    try:
        summary = dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise ValueError(f"{path} is missing, or is not a beamgym results file: choose another folder") from error
    check_stamp(summary, "results", path)
    with undamaged(path):
        run_ids = [row["run_id"] for row in summary.get("earlier_results", []) + summary["results"]]
        if not all(isinstance(name, str) for name in (*run_ids, *summary.get("files", {}).keys())):
            raise ValueError("its runs and files must be named by text")
    return summary


def claim(folder: Path) -> None:
    """Fail now, not after the runs, if the folder cannot be written or the report would replace someone's file."""
    (folder / "runs").mkdir(parents=True, exist_ok=True)
    if not os.access(folder / "runs", os.W_OK):
        raise ValueError(f"cannot write to {folder}: choose another folder")
    with _locked(folder):
        _earlier(folder, _IN_EVERY_REPORT)


@contextmanager
def publishing(
    folder: Path, results: Sequence[Scores], failures: dict[str, str], command: str | None
) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Yields an empty folder for the report, and the summary. Afterwards the two take the place of the earlier ones.

    The earlier report goes first, and the new one comes last, so whatever is there agrees with results.json.
    """
    claim(folder)
    for result in results:
        if not _run_path(folder, result.run_id).exists():
            write_run(result, folder)
    summary = {"versions": versions(), "command": command, "results": [r.row for r in results], "failures": failures}
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=folder) as name:
        yield (draft := Path(name)), summary
        files = {path.relative_to(draft).as_posix(): _digest(path) for path in draft.rglob("*") if path.is_file()}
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
    summary = read_summary(folder) if (folder / "results.json").exists() else {"files": {}}
    found = {path: start for pattern, start in _REPORT.items() for path in folder.glob(pattern) if path.is_file()}
    if "files" in summary:
        ours = {path for path in found if summary["files"].get(path.relative_to(folder).as_posix()) == _digest(path)}
    else:
        ours = {folder / name for name in needed if folder / name in found}
        ours = {path for path in ours if found[path] in path.read_bytes()[:1000]}
    for path in (folder / name for name in needed):
        if path.exists() and path not in ours:
            raise ValueError(
                f"{path} is not as beamgym wrote it, so it is not replaced: move it, or choose another folder"
            )
    return summary.get("earlier_results", []) + summary.get("results", []), ours


def _locked(folder: Path) -> Any:
    return FileLock(folder / "runs" / ".lock")


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _run_path(folder: Path, run_id: str) -> Path:
    return folder / "runs" / f"{run_id}.npz"
