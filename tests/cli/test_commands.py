import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import beamgym
from beamgym import agents
from beamgym.cli import parsing
from beamgym.cli.main import main

pytestmark = pytest.mark.usefixtures("in_tmp")
CLASS = """
class Still:
    def __init__(self, beam=0): self.beam = beam
    def act(self, obs): return [self.beam] * len(obs)
"""


def run(command):
    return main(command.split())


def rows(folder="beamgym-results"):
    return json.loads(Path(folder, "results.json").read_text())["results"]


def test_the_main_job_covers_both_scenarios(capsys):
    small = "--set rf.trees=2 --set mf.passes=1 --set mf.trees=1 --set cgan.epochs=1 --set fixed.steps=5"
    assert run(f"evaluate --episodes 20 --survey-size 100 --jobs 1 {small} --set learned-probes.steps=5") == 0
    found = {(row["env"], row["agent"].split()[0], row["probes"], row["rounds"]) for row in rows()}
    assert {("beamgym/DMIMO-v0", name, 32, 2) for name in ("random", "rf", "mf", "cgan", "knn", "bayes")} <= found
    assert {("beamgym/ImbalancedCell-v0", name, 16, 1) for name in ("dft", "nn", "il", "direct")} <= found
    assert {
        ("beamgym/DMIMO-v0", "bayes", 8, 8),
        ("beamgym/DMIMO-v0", "scout", 12, 3),
        ("beamgym/DMIMO-v0", "exhaustive", 320, 1),
        ("beamgym/ImbalancedCell-v0", "egc", 0, 0),
    } <= found
    for row in rows():
        assert {"mean_gap_db", "within_1db", "top1", "rate_bps_hz"} <= set(row)
        assert {"share", "mean_gap_db", "rate_bps_hz"} <= set(row["groups"][row["worst_group"]])
    assert "worst region" in capsys.readouterr().out


def test_a_grid_of_saved_and_own_agents(capsys):
    Path("my_agents.py").write_text(CLASS + "\ndef fails(obs): raise KeyError('oh')")
    assert run("train cell --agent direct --probes 4 --set direct.steps=2") == 0
    assert run("train cell --agent direct") == 2  # it would replace direct.npz
    agent_list = "direct.npz,my_agents:Still,my_agents.py:fails"
    assert (
        run(
            f"evaluate cell --agents {agent_list} --probes 4,2+2 --set Still.beam=1 --set Still.beam=2 --episodes 9 "
            "--fit-set snr_db=3 --out o"
        )
        == 1
    )
    assert len(rows("o")) == 2 + 2 * 3
    assert len(json.loads(Path("o/results.json").read_text())["failures"]) == 2
    assert rows("o")[2]["fitted_on"]["options"]["probes"] == 4
    assert "agent 'my_agents.py:fails' failed to act: KeyError" in capsys.readouterr().out


def test_ctrl_c_keeps_the_best_policy(monkeypatch):
    def interrupt(text):
        raise KeyboardInterrupt

    monkeypatch.setattr(parsing, "note", interrupt)
    command = "train cell --agent ppo --set antennas=8 --probes 2 --set ppo.steps=200000 --set ppo.width=8 --out p.npz"
    assert run(command) == 130
    assert len(beamgym.load_agent("p.npz").curve) == 1
    before = {path: path.read_bytes() for path in map(Path, ("p.npz", "p.curve.png"))}
    assert [run(f"{command} --seed {seed}") for seed in (1, 2)] == [130, 130]
    assert {path: path.read_bytes() for path in before} == before
    assert [beamgym.load_agent(name).fitted_on.seed for name in ("p.partial.npz", "p.partial-2.npz")] == [1, 2]


@pytest.mark.parametrize(("arguments", "frames"), [("dmimo --probes 3", 3), ("tracking --set slots=2", 2)])
def test_play_writes_a_frame_a_step(arguments, frames):
    assert run(f"play {arguments} --agent random") == 0
    with Image.open("episode.gif") as gif:
        assert gif.n_frames == frames


def test_export_then_measured(capsys):
    assert run("export cell --set antennas=4 --out t.mat") == 0
    assert run("evaluate measured --set data=t.mat --agents random --probes 2+ --episodes 9") == 0
    assert "t.mat: an exported table" in capsys.readouterr().err
    assert run("export measured --set data=t.mat --out t.mat") == 2


def test_an_export_keeps_its_maps_credit():
    assert run("export dmimo --set beam_grid=[1,1] --out a.npz") == 0
    assert run("export measured --set data=a.npz --out b.mat") == 0
    assert run("evaluate measured --set data=b.mat --agents random --probes 2 --episodes 9") == 0
    assert "OpenStreetMap" in rows()[0]["credit"]
    assert "OpenStreetMap" in Path("beamgym-results/report.html").read_text(encoding="utf-8")


def test_an_agent_can_be_named_and_resumed():
    Path("lr=1").mkdir()
    for path in ("p.py", "lr=1/p.py"):
        Path(path).write_text(CLASS)
    command = "evaluate cell --agents Ours=p.py:Still,lr=1/p.py:Still --set Still.beam=3 --episodes 9"
    for arguments, saved_runs in (("", 4), ("", 6), (" --resume", 6)):
        assert run(command + arguments) == 0
        assert len(list(Path("beamgym-results/runs").glob("*.npz"))) == saved_runs
    assert [row["agent"] for row in rows()[2:]] == ["Ours", "lr=1/p.py:Still beam=3"]
    assert rows()[2]["mean_gap_db"] == rows()[3]["mean_gap_db"]


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("results.csv", "evaluate measured --set data=results.csv --agents random --out ."),
        ("mine.npz", "train cell --agent dft --out mine.npz"),
        ("a[1].npz", "train measured --agent random --set data=a[1].npz --out a[1].npz"),
        ("p.curve.png", "train cell --agent ppo --out p.npz"),
        ("mine.npz", "export cell --out mine.npz"),
        ("mine.npz", "trace etoile --out mine.npz"),
        ("episode.gif", "play cell --agent random"),
    ],
)
def test_no_command_replaces_a_users_file(bumps_db, name, command):
    np.savez(name, sweeps=bumps_db) if name.endswith(".npz") else np.savetxt(name, bumps_db, delimiter=",")
    before = Path(name).read_bytes()
    assert run(command) == 2
    assert Path(name).read_bytes() == before


def test_its_own_files_are_replaced_unless_they_are_input():
    assert [run("train cell --agent dft --probes 2 --out a[1].npz") for _ in range(2)] == [0, 0]
    assert [run("play cell --agent dft --probes 1") for _ in range(2)] == [0, 0]
    assert run("train cell --agent random --set codebook=a[1].npz --out a[1].npz") == 2
    assert run("export cell --out a[1].npz") == 2


def test_a_scenario_that_exits_is_an_error(capsys):
    Path("s.py").write_text("class S:\n    def table(self, split_seed): raise SystemExit(0)")
    assert run("evaluate s.py:S --agents random") == 2
    assert "s.py, line 2" in capsys.readouterr().err


def test_a_terminal_that_lacks_some_letters_gets_the_list():
    listed = subprocess.run(
        [sys.executable, "-m", "beamgym", "list"], env={**os.environ, "PYTHONIOENCODING": "cp1252"}, capture_output=True
    )
    assert (listed.returncode, b"munich" in listed.stdout) == (0, True)


def test_the_command_lets_python_clean_up_when_it_ends():
    """Otherwise Triton, which torch's optimisers import, prints a list of leaks."""
    Path("a.py").write_text("import torch\ntorch.optim.Adam([torch.zeros(1)])\ndef act(obs): return 0\n")
    command = [sys.executable, "-m", "beamgym", "evaluate", "cell", "--agents", "a.py:act", "--episodes", "5"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0
    assert "leaked" not in done.stderr


def test_list_and_help(capsys):
    assert (run("list"), run("")) == (0, 0)
    text = capsys.readouterr().out
    assert all(
        word in text
        for word in (*beamgym.ENV_IDS.values(), *agents.BUILT_IN, "munich", "ue_antenna=omni", "trees=", "evaluate")
    )


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("evaluate dmino", "did you mean 'dmimo'"),
        ("evaluate dmimo --agents bayse", "did you mean 'bayes'"),
        ("evaluate dmimo --agents rf --set rf.tres=3", "did you mean 'trees'"),
        ("evaluate dmimo --agents rf --set rf.trees=0", "trees must be"),
        ("evaluate dmimo --agents rf --set mf.trees=3", "not being run"),
        ("evaluate dmimo --set ue_antenna", "NAME=VALUE"),
        ("evaluate dmimo --set ue_antenna=dish", "'omni', 'directional'"),
        ("evaluate dmimo --probes 8x2", "16+16"),
        ("evaluate dmimo --probes 4,0", "probes"),
        ("evaluate dmimo --seed x", "integer"),
        ("evaluate dmimo --episodes 2", "at least"),
        ("evaluate measured", "set data"),
        ("evaluate measured --set data=no.csv", "no file no.csv"),
        ("evaluate cell --agents model.zip", "pickles"),
        ("evaluate --nope", "--nope"),
        ("train cell --agent dft --out a.pkl", ".npz or .mat"),
        ("train cell --agent dft --set snr_db=1 --set snr_db=2", "twice"),
    ],
)
def test_mistakes_get_one_line(capsys, command, message):
    assert run(command) == 2
    error = capsys.readouterr().err.splitlines()[-1]
    assert error.startswith("Error: ")
    assert message in error
    assert not list(Path().rglob("*.*"))
