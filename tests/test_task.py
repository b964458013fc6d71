import numpy as np
import pytest

import beamgym
from beamgym.games.setting import load_setting


def test_a_survey_is_noisy_and_holds_only_its_own_users():
    table, task = load_setting("dmimo").table, beamgym.Task("dmimo", split="test")
    for split in ("train", "val"):
        true_db = table.sweeps_db[table.users(split)]
        errors_db = (getattr(task, split).sweeps_db - true_db)[true_db > -105]
        assert errors_db.std() == pytest.approx((1 + 1 / 12) ** 0.5, abs=0.02)
    assert not np.array_equal(task.train.sweeps_db, beamgym.Task("dmimo", seed=1).train.sweeps_db)
    assert beamgym.Task("dmimo", survey_size=50).train.sweeps_db.shape == (50, 320)


def test_a_task_cannot_reach_test_users_or_groups():
    task = beamgym.Task("cell")
    table = task.make_env("val").setting.table
    assert (set(table.splits), table.groups) == ({0, 1}, {})
    with pytest.raises(ValueError, match="'train', 'val'"):
        task.make_env("test")


def test_channel_estimates_are_10_db_noisy_and_validation_has_the_populations_mix():
    task, table = beamgym.Task("cell"), load_setting("cell").table
    true = table.channels[table.users("train")]
    assert np.mean(abs(task.train.channels - true) ** 2) / np.mean(abs(true) ** 2) == pytest.approx(0.1, rel=0.02)
    assert len(task.val.channels) == pytest.approx(3075, abs=30)


def test_a_tracking_survey_is_in_route_order():
    survey = beamgym.Task("tracking", survey_size=25).train
    assert survey.routes.tolist() == [0] * 10 + [1] * 10 + [2] * 5


@pytest.mark.parametrize("env", ["dmimo", "cell", "tracking"])
def test_survey_size_caps_the_simulator_at_the_surveyed_sweeps(env):
    task = beamgym.Task(env, survey_size=25, probes=1, noise_db=0, step_db=0)
    for split in ("train", "val"):
        envs = task.make_env(split, 200)
        envs.reset(seed=0)
        seen = {row.tobytes() for row in envs.true_sweep_db}
        for _ in range(25):
            envs.step(np.zeros(200, int))
            seen |= {row.tobytes() for row in envs.true_sweep_db}
        assert 10 < len(seen) <= 25
        assert seen <= {row.tobytes() for row in getattr(task, split).sweeps_db}


@pytest.mark.parametrize("spread", [0.1, 2, 6])
def test_a_weighted_survey_loses_nobody_and_leans_to_the_heavy(spread):
    weights = np.random.default_rng(0).lognormal(0, spread, 3000)

    class Weighted:
        def table(self, split_seed):
            return beamgym.SweepTable.from_sweeps(np.arange(3000)[:, None] / [-100, -50], weights=weights)

    users = np.rint(beamgym.Task(Weighted, noise_db=0, step_db=0).train.sweeps_db[:, 0] * -100).astype(int)
    surveyed, repeats = np.unique(users, return_counts=True)
    assert len(surveyed) == 2100 <= len(users) <= 4 * 2100
    population = weights[surveyed] / weights[surveyed].sum()
    assert abs(repeats / len(users) - population).sum() / 2 < 0.25


def test_a_task_holds_a_game_and_neither_can_be_changed():
    task = beamgym.Task("cell", probes=[4, 2])
    assert (type(task.game), task.rounds) == (beamgym.Game, (4, 2))
    for owner in (task, task.game, task.rules):
        with pytest.raises(AttributeError, match="noise_db"):
            owner.noise_db = 10
