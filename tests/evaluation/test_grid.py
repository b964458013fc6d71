import csv
import json
from pathlib import Path

import numpy as np
import pytest

import beamgym
from beamgym.evaluation.grid import Progress
from beamgym.storage import replacing

POLICY = """
import json, pathlib
import helper_module
beam = json.loads(pathlib.Path("weights.json").read_text())
def act(obs):
    return beam + helper_module.OFFSET
"""


class Tally(Progress):
    def __init__(self):
        self.fresh = []

    def finished(self, outcome, reused):
        self.fresh += [] if reused else [outcome.agent]


def gaps(comparison):
    return [(result.agent, result.schedule, result.seed, result.mean_gap_db) for result in comparison]


@pytest.fixture
def runs(in_tmp, bumps_db):
    np.save("sweeps.npy", bumps_db)
    options = {"data": ["sweeps.npy"], "probes": [[2, 2]]}
    return beamgym.grid(
        "measured",
        ["random", "fixed"],
        options,
        agent_options={"fixed": {"steps": [10, 20]}},
        seeds=[0, 1],
        episodes=40,
    )


def test_two_jobs_give_the_results_of_one(runs):
    alone = beamgym.run_grid(runs)
    assert len(alone.results) == 8
    assert gaps(beamgym.run_grid(runs, jobs=2)) == gaps(alone)


@pytest.mark.filterwarnings("ignore")
def test_a_dask_cluster_gives_the_results_of_one_job(runs):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        assert gaps(beamgym.run_grid(runs, cluster=cluster.scheduler_address)) == gaps(beamgym.run_grid(runs))


def test_a_run_is_reused_only_while_nothing_behind_it_has_changed(in_tmp, bumps_db):
    np.save("sweeps.npy", bumps_db)
    for name, text in {"policy.py": POLICY, "weights.json": "3", "helper_module.py": "OFFSET = 0"}.items():
        Path(name).write_text(text)
    beamgym.save_agent(beamgym.fit("random", "measured", data="sweeps.npy"), "saved.npz")
    everyone = ["exhaustive", "policy.py:act", "saved.npz"]

    def redone(**options):
        tally = Tally()
        beamgym.run_grid(
            beamgym.grid("measured", everyone[1:], {"data": ["sweeps.npy"], **options}, episodes=9),
            "out",
            progress=tally,
        )
        return tally.fresh

    assert (redone(), redone()) == (everyone, [])
    for name, text in {"policy.py": POLICY + "\n", "weights.json": "4", "helper_module.py": "OFFSET = 0 "}.items():
        Path(name).write_text(text)
        assert redone() == ["policy.py:act"]
    beamgym.save_agent(beamgym.fit("coarse-to-fine", "measured", data="sweeps.npy"), "saved.npz")
    assert redone() == ["saved.npz"]
    assert redone(noise_db=[1]) == everyone
    np.save("sweeps.npy", bumps_db[::-1])
    assert redone() == everyone
    assert len(list(Path("out/runs").iterdir())) == 13


def test_a_killed_worker_loses_no_finished_run(in_tmp):
    Path("dies.py").write_text(
        "import os, time\ndef act(obs):\n    if os.path.exists('poison'):\n        time.sleep(3)\n        "
        "os._exit(1)\n    return 0"
    )
    Path("poison").touch()
    runs, before, after = beamgym.grid("cell", ["random", "dies.py:act"], episodes=9), Tally(), Tally()
    with pytest.raises(ChildProcessError, match="same command again"):
        beamgym.run_grid(runs, "out", jobs=2, progress=before)
    Path("poison").unlink()
    assert len(beamgym.run_grid(runs, "out", progress=after).results) == 4
    assert before.fresh
    assert sorted(before.fresh + after.fresh) == ["dies.py:act", "egc", "exhaustive", "random"]


def test_the_report_keeps_names_as_text_and_earlier_results(tmp_path):
    name = "=1+1 <script>$\\x_$ & 100% 束"
    beamgym.compare(["random"], "tracking", episodes=2, slots=3).save(tmp_path)
    comparison = beamgym.compare({name: "random"}, episodes=20)
    comparison.save(tmp_path, "beamgym evaluate <b>")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;" in page
    assert not any(text in page for text in ("<script", "evaluate <b>", "http"))
    assert "<script" not in comparison._repr_html_()
    with (tmp_path / "results.csv").open(encoding="utf-8-sig") as file:
        assert next(csv.DictReader(file))["agent"] == f"'{name}"
    assert r"\$\textbackslash{}x\_\$ \& 100\%" in (tmp_path / "results.tex").read_text(encoding="utf-8")
    assert {"1-dmimo-map.pdf", "1-dmimo-cdf.png", "1-tracking-time.png"} <= {
        path.name for path in (tmp_path / "figures").iterdir()
    }
    summary = json.loads((tmp_path / "results.json").read_text())
    assert [row["env"] for row in summary["earlier_results"]] == ["beamgym/Tracking-v0"] * 2
    loaded = beamgym.load_results(tmp_path)
    assert loaded[name].row == comparison[name].row
    assert loaded[name].episodes["gap_db"].equals(comparison[name].episodes["gap_db"])


def test_results_stored_in_format_1_still_open():
    stored = Path(__file__).parents[1] / "stored"
    result = beamgym.load_results(stored / "results-1")["random"]
    assert np.average(result.episodes["gap_db"], weights=result.episodes["weight"]) == pytest.approx(result.mean_gap_db)
    again = beamgym.evaluate("random", "measured", data=stored / "table-1.npz", probes=2, episodes=10)
    assert again.mean_gap_db == result.mean_gap_db
    assert "random" in repr(result)


def test_someone_elses_results_file_is_left_alone(tmp_path):
    (tmp_path / "results.json").write_text('{"mine": 1}')
    with pytest.raises(ValueError, match="not a beamgym results file"):
        beamgym.run_grid(beamgym.grid("cell", ["random"]), tmp_path)
    assert (tmp_path / "results.json").read_text() == '{"mine": 1}'


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    (tmp_path / "a.txt").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "a.txt") as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
