"""The size of an agent, which stands beside the time of its decisions."""

import csv
import json
import threading

import numpy as np
import pytest

import beamgym
from beamgym.evaluation.sizing import stored_bytes


class Holder:
    def __init__(self, held):
        self.held = held

    def act(self, obs):
        self.last = np.zeros(100_000)
        return np.zeros(len(obs), int)


class Keeper(Holder):
    def fit(self, task):
        self.decode = task.decode
        self.task = task

    def update(self, obs):
        self.held = np.append(self.held, np.zeros(1000))


def test_a_built_in_agent_is_as_large_as_the_arrays_of_its_file(bumps_db, tmp_path):
    result = beamgym.evaluate("knn", "measured", data=bumps_db, probes=[2, 2], episodes=10)
    beamgym.save_agent(result.fitted_agent, tmp_path / "knn.npz")
    with np.load(tmp_path / "knn.npz") as file:
        learned = sum(file[name].nbytes for name in file if not name.startswith(("fitted_on", "beamgym")))
    assert 1000 < learned < result.stored_bytes < learned + 500
    assert stored_bytes(result.fitted_agent) == result.stored_bytes  # though it has played


def test_every_table_has_the_size_and_a_blank_where_there_is_none(bumps_db, tmp_path):
    shared = np.zeros(5000)
    agents = {"keeper": Keeper([shared, shared]), "locked": Holder(threading.Lock()), "plain": lambda obs: 0}
    comparison = beamgym.compare(agents, "measured", data=bumps_db, probes=2, episodes=10)
    comparison.save(tmp_path)
    sizes = [row["stored_bytes"] for row in json.loads((tmp_path / "results.json").read_text())["results"]]
    assert sizes == [pytest.approx(40_000, abs=400), None, None, None]
    with (tmp_path / "results.csv").open(encoding="utf-8-sig") as file:
        assert [float(row["stored_bytes"] or 0) for row in csv.DictReader(file)] == [sizes[0], 0, 0, 0]
    headings, keeper = repr(beamgym.load_results(tmp_path)).splitlines()[1:3]
    assert headings.endswith("us/step  stored kB")
    assert keeper.endswith(" 40")


def test_online_it_includes_what_was_learned(bumps_db):
    result = beamgym.evaluate(Keeper([]), "measured", data=bumps_db, probes=2, episodes=16, online=True)
    assert result.stored_bytes == pytest.approx(2 * 8000 + 800_000, abs=1000)


def test_a_stable_baselines_model_is_as_large_as_its_network():
    sb3 = pytest.importorskip("stable_baselines3")
    model = sb3.PPO("MlpPolicy", beamgym.make_sb3_env("cell", probes=4), device="cpu")
    weights = sum(each.numel() for each in model.policy.parameters())
    assert stored_bytes(beamgym.agents.SB3Agent(model)) == pytest.approx(4 * weights, abs=200)
    assert stored_bytes(Holder(model.policy.action_net)) == pytest.approx(4 * 65 * 64, abs=1000)
