"""The results folder, and other files that beamgym writes."""

import csv
import errno
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import MagicMock

import pytest

import beamgym
from beamgym.report import page
from beamgym.storage import replacing

STORED = Path(__file__).parents[1] / "stored"


def named(name):
    return beamgym.compare({name: "random"}, "measured", data=STORED / "table-1.npz", probes=2, episodes=10)


def agents_in(folder):
    """By results.json, and by the table if there is one."""
    found = {json.loads((folder / "results.json").read_text())["results"][0]["agent"]}
    for path in folder.glob("results.csv"):
        found.add(path.read_text(encoding="utf-8").splitlines()[1].split(",")[2])
    return found


def test_the_report_keeps_names_as_text_and_earlier_results(tmp_path):
    name = "=1+1 <script>$\\x_$ & 100% 束"
    beamgym.compare(["random"], "tracking", episodes=2, slots=3).save(tmp_path)
    assert (tmp_path / "figures" / "1-tracking-time.png").exists()
    comparison = beamgym.compare({name: "random"}, episodes=20)
    comparison.save(tmp_path, "beamgym evaluate <b>")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;" in page
    assert not any(text in page for text in ("<script", "evaluate <b>", "http"))
    assert "<script" not in comparison._repr_html_()
    with (tmp_path / "results.csv").open(encoding="utf-8-sig") as file:
        assert next(csv.DictReader(file))["agent"] == f"'{name}"
    assert r"\$\textbackslash{}x\_\$ \& 100\%" in (tmp_path / "results.tex").read_text(encoding="utf-8")
    figures = {path.name for path in (tmp_path / "figures").iterdir()}
    assert {"1-dmimo-map.pdf", "1-dmimo-cdf.png"} <= figures
    assert "1-tracking-time.png" not in figures
    summary = json.loads((tmp_path / "results.json").read_text())
    assert [row["env"] for row in summary["earlier_results"]] == ["beamgym/Tracking-v0"] * 2
    loaded = beamgym.load_results(tmp_path)
    assert loaded[name].row == comparison[name].row
    assert loaded[name].episodes["gap_db"].equals(comparison[name].episodes["gap_db"])


def test_someone_elses_results_file_is_left_alone(tmp_path):
    (tmp_path / "results.json").write_text('{"mine": 1}')
    with pytest.raises(ValueError, match="not a beamgym results file"):
        beamgym.run_grid(beamgym.grid("cell", ["random"]), tmp_path)
    assert (tmp_path / "results.json").read_text() == '{"mine": 1}'


@pytest.mark.parametrize("damage", [{"results": 5}, {"results": [{}]}, {"earlier_results": [3]}, {"files": []}])
def test_a_damaged_results_file_is_named_before_any_run(tmp_path, damage):
    summary = json.loads((STORED / "results-1" / "results.json").read_text())
    (tmp_path / "results.json").write_text(json.dumps(summary | damage))
    with pytest.raises(ValueError, match=r"results\.json is damaged"):
        beamgym.run_grid(beamgym.grid("cell", ["random"]), tmp_path)


def test_a_full_disk_is_reported_with_the_files_name(tmp_path, monkeypatch):
    def full(*arguments, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    comparison = named("a")
    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"No space.*report\.html"):
        patch.setattr(Path, "write_bytes", full)
        comparison.save(tmp_path)
    monkeypatch.setattr("numpy.savez_compressed", full)
    with pytest.raises(OSError, match=r"No space.*agent\.npz"):
        beamgym.save_agent(beamgym.fit("random", "cell"), tmp_path / "agent.npz")


def test_a_result_keeps_its_spec_and_its_game(tmp_path):
    comparison = beamgym.compare(
        ["knn"], "cell", probing_beams="wide", fit_options={"snr_db": 3}, survey_size=30, episodes=9
    )
    comparison.save(tmp_path)
    old = comparison["knn"]
    new = beamgym.load_results(tmp_path)["knn"]
    assert (new.spec, new.training, new.budget, new.game.rules) == (old.spec, old.training, old.budget, old.game.rules)
    assert (new.spec.fit_options, new.game.observation, new.game.panel) == (
        {"snr_db": 3},
        old.game.observation,
        (1, 64),
    )
    assert (new.game.probing_codebook == old.game.probing_codebook).all()


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    (tmp_path / "a.txt").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "a.txt") as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("name", ["results.csv", "results.tex", "report.html", "figures/1-measured-cdf.pdf"])
@pytest.mark.parametrize("after_a_report", [False, True])
def test_a_file_that_is_not_as_beamgym_wrote_it_is_never_replaced(tmp_path, name, after_a_report):
    if after_a_report:
        named("old").save(tmp_path)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    with (tmp_path / name).open("a") as file:
        file.write("mine")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*") if "runs" not in path.parts}
    with pytest.raises(ValueError, match="not as beamgym wrote it"):
        named("new").save(tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*") if "runs" not in path.parts} == before


def test_a_report_of_format_1_is_replaced_and_its_rows_are_kept(tmp_path):
    named("old").save(tmp_path)
    shutil.copytree(STORED / "results-1", tmp_path, dirs_exist_ok=True)
    named("new").save(tmp_path)
    assert agents_in(tmp_path) == {"new"}
    earlier = json.loads((tmp_path / "results.json").read_text())["earlier_results"]
    assert earlier == json.loads((STORED / "results-1" / "results.json").read_text())["results"]


@pytest.mark.parametrize("failing", ["drawing", "moving"])
def test_a_failed_write_leaves_no_report_that_disagrees(tmp_path, monkeypatch, failing):
    named("old").save(tmp_path)
    move = Path.replace

    def fail(*arguments):
        if failing == "moving" and arguments[1].name != "results.csv":
            return move(*arguments)
        raise OSError("the disk is full")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="full"):
        patch.setattr(*((page, "_section") if failing == "drawing" else (Path, "replace")), fail)
        named("new").save(tmp_path)
    assert agents_in(tmp_path) == {"old" if failing == "drawing" else "new"}
    named("newer").save(tmp_path)
    assert agents_in(tmp_path) == {"newer"}


def test_reports_that_are_saved_at_once_lose_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(page.plots, "figures", lambda results, looks: [])  # Matplotlib is not for threads
    monkeypatch.setattr(page.matplotlib, "rc_context", nullcontext)
    monkeypatch.setattr(page, "warnings", MagicMock())
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda comparison: comparison.save(tmp_path), [named(name) for name in "abcdef"]))
    assert len(agents_in(tmp_path)) == 1
    summary = json.loads((tmp_path / "results.json").read_text())
    assert {row["agent"] for row in summary["results"] + summary["earlier_results"]} == {*"abcdef", "exhaustive"}


@pytest.mark.parametrize(("name", "shown"), [("a\r=1+1", "a\\r=1+1"), ("caf\udce9.py", "caf\\udce9.py")])
def test_any_name_stays_in_its_cell(tmp_path, name, shown):
    named(name).save(tmp_path, f"beamgym evaluate --agents {name}")
    with (tmp_path / "results.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [row["agent"] for row in csv.DictReader(file)] == [shown, "exhaustive"]
