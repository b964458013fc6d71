import os
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path

import numpy as np
import psutil
import pytest
from threadpoolctl import threadpool_limits

import beamgym
from beamgym.evaluation.grid import Progress
from beamgym.games.setting import forget_tables

POLICY = """
import json, pathlib
import helper_module
beam = json.loads(max(pathlib.Path().glob("weights-*.json")).read_text())
def act(obs):
    return beam + helper_module.OFFSET
"""
STILL = """
class A:
    def __init__(self, start=0, cfg=None):
        self.beam = start + int((cfg or {}).pop("start", 0))
    def act(self, obs):
        return [self.beam] * len(obs)
"""


def probed(comparison):
    return {r.agent: int(r.records["probes"][0, 0]) for r in comparison if "probes" in r.records}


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


@pytest.mark.filterwarnings("ignore")
def test_a_cluster_with_one_slot_is_used(in_tmp):
    distributed = pytest.importorskip("distributed")
    Path("p.py").write_text(f"import os\ndef act(obs): return int(os.getpid() != {os.getpid()})")
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        runs = beamgym.grid("cell", ["p.py:act"], episodes=9)
        assert probed(beamgym.run_grid(runs, cluster=cluster.scheduler_address)) == {"p.py:act": 1}


def test_built_in_and_saved_agents_are_reused_by_content(in_tmp, bumps_db):
    np.save("sweeps.npy", bumps_db)
    beamgym.save_agent(beamgym.fit("random", "measured", data="sweeps.npy"), "saved.npz")
    everyone = ["exhaustive", "coarse-to-fine", "saved.npz"]

    def redone(**options):
        runs, tally = beamgym.grid("measured", everyone[1:], {"data": ["sweeps.npy"], **options}, episodes=9), Tally()
        assert gaps(beamgym.run_grid(runs, "out", progress=tally)) == gaps(beamgym.run_grid(runs))
        return tally.fresh

    assert (redone(), redone()) == (everyone, [])
    beamgym.save_agent(beamgym.fit("coarse-to-fine", "measured", data="sweeps.npy"), "saved.npz")
    assert redone() == ["saved.npz"]
    assert redone(noise_db=[1]) == everyone
    np.save("sweeps.npy", bumps_db[:, ::-1])
    assert redone() == everyone
    assert len(list(Path("out/runs").glob("*.npz"))) == 10


def test_a_run_is_known_by_the_defaults_of_its_scenario(in_tmp, bumps_db):
    np.save("sweeps.npy", bumps_db)

    def run(defaults, folder):
        Path("s.py").write_text(
            f"import beamgym, numpy\nclass S:\n    defaults = {defaults}\n    def table(self, split_seed):\n"
            "        return beamgym.SweepTable.from_sweeps(numpy.load('sweeps.npy'))"
        )
        return gaps(beamgym.run_grid(beamgym.grid("s.py:S", ["coarse-to-fine"], episodes=50), folder))

    first = run({}, "out")
    for defaults in ({"noise_db": 8}, {"probes": 2}, {"floor_db": -62}):
        assert run(defaults, "out") == run(defaults, None) != first


def test_users_code_is_run_again_unless_it_is_resumed(in_tmp):
    def beam(**options):
        return probed(beamgym.run_grid(beamgym.grid("cell", ["policy.py:act"], episodes=9), "out", **options))[
            "policy.py:act"
        ]

    for name, text in {"policy.py": POLICY, "weights-1.json": "3", "helper_module.py": "OFFSET = 0"}.items():
        Path(name).write_text(text)
    assert beam(resume=True) == 3
    edits = {"weights-2.json": "5", "helper_module.py": "OFFSET = 2", "policy.py": POLICY.replace("+", "-")}
    for (name, text), before, after in zip(edits.items(), (3, 5, 7), (5, 7, 3), strict=True):
        Path(name).write_text(text)
        assert (beam(resume=True), beam(), beam(resume=True)) == (before, after, after)


@pytest.mark.parametrize("jobs", [1, 2])
def test_each_file_gets_its_own_helper_even_if_it_imports_it_late(in_tmp, monkeypatch, jobs):
    monkeypatch.syspath_prepend(in_tmp)
    for folder, beam in {".": 9, "v1": 1, "v2": 2}.items():
        Path(folder).mkdir(exist_ok=True)
        Path(folder, "helper.py").write_text(f"BEAM = {beam}")
        Path(folder, "policy.py").write_text("def act(obs):\n    import helper\n    return helper.BEAM")
    ours = import_module("helper")
    try:
        runs = beamgym.grid("cell", ["v1/policy.py:act", "v2/policy.py:act", "policy:act"], episodes=9)
        assert list(probed(beamgym.run_grid(runs, jobs=jobs)).values()) == [1, 2, 9]
        assert sys.modules["helper"] is ours
    finally:
        del sys.modules["helper"]


def test_option_values_tell_runs_apart(in_tmp, bumps_db):
    Path("p.py").write_text(STILL)

    def beams(*starts):
        values = {"A": {"cfg": [{"start": start} for start in starts]}}
        runs = beamgym.grid("cell", ["p.py:A"], agent_options=values, seeds=[0, 1], episodes=9)
        return list(probed(beamgym.run_grid(runs, "out", resume=True)).values())

    assert (beams(0), beams(20), beams(0, 20, 30)) == ([0], [20], [0, 20, 30])
    runs = beamgym.grid("measured", ["random", "coarse-to-fine"], {"data": [bumps_db, bumps_db / 2], "probes": [2]})
    comparison = beamgym.run_grid(runs)
    assert [len(section) for section in comparison.sections().values()] == [3, 3]
    whole, half = comparison.differences("exhaustive").query("agent == 'random'")["difference_db"]
    assert whole == pytest.approx(2 * half)


def test_an_option_reaches_every_agent_of_that_name_and_a_misspelt_one_is_refused(in_tmp):
    for name in ("p.py", "q.py"):
        Path(name).write_text(STILL)
    runs = beamgym.grid("cell", ["p.py:A", "q.py:A"], agent_options={"A": {"start": [20]}}, episodes=9)
    assert probed(beamgym.run_grid(runs)) == {"p.py:A start=20": 20, "q.py:A start=20": 20}
    with pytest.raises(ValueError, match="did you mean 'bayes'"):
        beamgym.grid("cell", ["bayes"], agent_options={"bayse": {"hypotheses": [1]}})


@pytest.mark.parametrize("jobs", [1, 2])
def test_classes_objects_and_functions_run_in_a_grid(jobs):
    class Sized:
        def __init__(self, extra=0):
            self.extra, self.rows = extra, 0

        def fit(self, task):
            self.rows += len(task.train.sweeps_db)

        def act(self, obs):
            return np.full(len(obs), self.rows + self.extra)

    agents = {"class": Sized, "object": Sized(1), "function": lambda obs: 7}
    runs = beamgym.grid(
        "cell", agents, agent_options={"Sized": {}, "class": {"extra": [2]}}, seeds=[0, 1], survey_size=10
    )
    assert probed(beamgym.run_grid(runs, jobs=jobs)) == {"class": 12, "object": 11, "function": 7}
    assert agents["object"].rows == 0
    with pytest.raises(ValueError, match="two agents are named '<lambda>'"):
        beamgym.run_grid(beamgym.grid("cell", [lambda obs: 1]) + beamgym.grid("cell", [lambda obs: 2]))


def test_every_failure_is_kept_and_none_ends_the_grid(in_tmp):
    Path("quits.py").write_text("import sys\nsys.exit(0)")
    Path("later.py").write_text("import sys\ndef act(obs): sys.exit(0)")
    Path("parses.py").write_text("import argparse\nargparse.ArgumentParser().parse_args()\ndef act(obs): return 4")
    agents = ["quits.py:act", "later.py:act", "parses.py:act"]
    comparison = beamgym.run_grid(beamgym.grid("cell", agents, {"probes": [1, 2]}, episodes=9))
    assert probed(comparison) == {"parses.py:act": 4}
    assert len(comparison.failures) == 4
    assert "exits when it is imported" in comparison.failures["quits.py:act (cell, probes=2, seed=0)"]


def test_data_that_changes_while_the_grid_runs_is_refused(in_tmp, bumps_db):
    class Editor(Progress):
        def finished(self, outcome, reused):
            np.save("sweeps.npy", bumps_db - 1)

    np.save("sweeps.npy", bumps_db)
    with pytest.raises(ValueError, match="a file has changed"):
        beamgym.run_grid(beamgym.grid("measured", ["random"], {"data": ["sweeps.npy"]}), progress=Editor())


@pytest.mark.skipif(os.name != "posix", reason="no SIGKILL")
def test_workers_end_when_their_parent_is_killed(in_tmp):
    Path("waits.py").write_text("import time\ndef act(obs):\n    open('playing', 'w')\n    time.sleep(600)")
    arguments = ["evaluate", "cell", "--agents", "waits.py:act", "--jobs", "2"]
    command = subprocess.Popen([sys.executable, "-m", "beamgym", *arguments])
    while not Path("playing").exists() and command.poll() is None:
        time.sleep(0.1)
    children = psutil.Process(command.pid).children(recursive=True)
    command.kill()
    command.wait()

    def running():
        return [child for child in children if child.is_running() and child.status() != psutil.STATUS_ZOMBIE]

    deadline_s = time.monotonic() + 60
    while (left := running()) and time.monotonic() < deadline_s:
        time.sleep(0.1)
    for child in left:
        child.kill()
    assert len(children) >= 2
    assert not left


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
    assert gaps(beamgym.run_grid(runs, "out", progress=after)) == gaps(beamgym.run_grid(runs))
    assert before.fresh
    assert sorted(before.fresh + after.fresh) == ["dies.py:act", "egc", "exhaustive", "random"]


def test_a_table_does_not_depend_on_the_threads():
    def table_id(threads):
        forget_tables()
        with threadpool_limits(threads):
            return beamgym.evaluate("random", "cell", episodes=10).table_id

    assert table_id(1) == table_id(2)
