"""A scenario from outside gets all that a built-in one does."""

import runpy
from dataclasses import dataclass, replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import beamgym
from beamgym import SweepTable
from beamgym.cli.main import main

EXAMPLE = Path(__file__).parents[2] / "scripts" / "examples" / "custom_scenario.py"
SWEEPS_DB = np.random.default_rng(0).normal(-80, 6, (80, 12))
pytestmark = pytest.mark.usefixtures("own_registry", "in_tmp")


@pytest.fixture
def road():
    return runpy.run_path(str(EXAMPLE))["Road"]


def test_the_examples_metric_is_in_the_tables():
    comparison = runpy.run_path(str(EXAMPLE))["main"](200)
    bayes, random, _ = comparison
    assert bayes.mean_gap_db < 0.5 < 3 < random.mean_gap_db
    assert bayes.connected_share == pytest.approx(bayes.episodes.query("served_db > -90")["weight"].sum())
    assert comparison.table["connected_share"][0] == bayes.connected_share
    assert f"{bayes.connected_share:.1%}" in repr(comparison)


def test_a_registered_scenario_has_every_face(road):
    env_id = beamgym.register("road", road)
    assert beamgym.register("road", road) == env_id == beamgym.ENV_IDS["road"]
    env, envs = gym.make(env_id, users=300, probes=3), gym.make_vec(env_id, 2, users=300, probes=3)
    check_env(env.unwrapped)
    venv = beamgym.make_sb3_env(road(300), 2, seed=0, probes=3)
    env.reset(seed=1), envs.reset(seed=0), venv.reset()
    obs = env.step(5)[0]
    for faces in (envs, venv):
        np.testing.assert_array_equal(faces.step(np.array([5, 5]))[0][1], obs)
    for name, taken in (("dmimo", None), ("other", "CartPole-v1")):
        with pytest.raises(ValueError, match="taken"):
            beamgym.register(name, road, taken)


def test_grids_on_several_jobs_agree_however_it_is_named(road):
    beamgym.register("road", road)
    options = {"users": [300, 400], "probes": [3]}
    envs = ("road", road, road(truck_share=0.2), f"{EXAMPLE}:Road")
    runs = [beamgym.grid(env, {f"agent {i}": "random"}, options, episodes=20) for i, env in enumerate(envs)]
    table = beamgym.run_grid([run for each in runs for run in each], jobs=2).table.query("agent != 'exhaustive'")
    assert len(table) == 8
    assert table["mean_gap_db"].nunique() == 2


def test_the_commands_take_a_file(capsys):
    env = f"{EXAMPLE}:Road"
    for command in (
        "list {}",
        "train {} --set users=500 --agent knn",
        "evaluate {} --set users=500 --agents Ours=knn.npz --episodes 50",
        "play {} --agent random --probes 2",
        "export {} --set users=500 --out t.npz",
    ):
        assert main([word.format(env) for word in command.split()]) == 0
    assert "truck_share=0.2" in capsys.readouterr().out
    assert "connected_share" in Path("beamgym-results/report.html").read_text(encoding="utf-8")
    stored = beamgym.load_results("beamgym-results")["Ours"]
    assert 0 < stored.connected_share < 1
    again = beamgym.evaluate("knn.npz", "measured", data="t.npz", noise_db=1, step_db=1, episodes=50)
    assert (again.mean_gap_db, again.groups) == (stored.mean_gap_db, stored.groups)


def test_from_sweeps_splits_and_fills_as_measured_data_is():
    sweeps_db = np.where(np.eye(80, 12), np.nan, SWEEPS_DB)
    ours = SweepTable.from_sweeps(sweeps_db, split_seed=3)
    assert ours.digest == gym.make("beamgym/Measured-v0", data=sweeps_db, split_seed=3).setting.table.digest
    assert np.isnan(sweeps_db[0, 0])


def test_identities_guard_users_whose_levels_change():
    @dataclass
    class Shifted:
        shift_db: float = 0

        def table(self, split_seed):
            return SweepTable.from_sweeps(
                SWEEPS_DB + self.shift_db, split_seed=split_seed, floor_db=-120, identities=np.arange(80)
            )

    assert beamgym.evaluate("knn", Shifted, fit_options={"shift_db": 3}, episodes=5).fitted_with == "shift_db=3"
    with pytest.raises(ValueError, match="test users into training"):
        beamgym.evaluate("knn", Shifted, fit_options={"shift_db": 3, "split_seed": 1})


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: SWEEPS_DB, "must return a SweepTable"),
        (lambda: SweepTable.from_sweeps(SWEEPS_DB[0]), "users × beams"),
        (lambda: SweepTable.from_sweeps(SWEEPS_DB * 1j), "real numbers"),
        (lambda: SweepTable.from_sweeps(np.where(np.eye(80, 12), np.inf, SWEEPS_DB)), "infinity"),
        (lambda: SweepTable.from_sweeps(SWEEPS_DB, groups={"a": np.arange(5)}), "group 'a'"),
        (lambda: SweepTable.from_sweeps(SWEEPS_DB, weights=np.zeros(80)), "positive"),
        (lambda: SweepTable.from_sweeps(SWEEPS_DB, blocks=np.arange(9)), "blocks has the shape"),
        (lambda: SweepTable.from_sweeps(SWEEPS_DB, positions_m=np.zeros((80, 5))), "2 or 3 columns"),
        (lambda: replace(SweepTable.from_sweeps(SWEEPS_DB), splits=np.zeros(99, int)), "splits has the shape"),
    ],
)
def test_a_bad_table_is_named(make, message):
    class Bad:
        def table(self, split_seed):
            return make()

    with pytest.raises(ValueError, match=message):
        beamgym.Task(Bad)


def test_a_scenario_that_draws_without_a_seed_or_takes_a_rules_name_is_refused():
    class Unseeded:
        def table(self, split_seed):
            return SweepTable.from_sweeps(np.random.default_rng().normal(-80, 6, (80, 12)))

    @dataclass
    class Clashing(Unseeded):
        noise_db: float = 3

    with pytest.raises(ValueError, match="without a seed"):
        beamgym.run_grid(beamgym.grid(Unseeded, ["random"]))
    with pytest.raises(ValueError, match="noise_db is an option of every environment"):
        beamgym.Task(Clashing)
