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
