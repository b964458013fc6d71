"""Reports as a receiver makes them, against closed forms and a plain model of NR's."""

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

import beamgym

COPIES = 20_000


class Levels:
    def __init__(self, levels_db=(0.0,), noise_power_db=0.0):
        self.levels_db, self.noise_power_db = levels_db, noise_power_db

    def table(self, split_seed):
        sweeps_db = np.tile(np.r_[self.levels_db, 20.0], (40, 1))
        return beamgym.SweepTable.from_sweeps(sweeps_db, floor_db=-150, noise_power_db=self.noise_power_db)


class LevelsInDbm(Levels):
    level_unit = "dBm"


class Sweep:
    """Probes each beam once, in order."""

    def reset(self, keys, game):
        self.decode = game.decode

    def act(self, obs):
        return self.decode(obs).probed.argmin(axis=1)


def reports_db(levels_db, beams, **options):
    envs = beamgym.Task(Levels, levels_db=levels_db, **{"probes": len(beams)} | options).make_env(num_envs=COPIES)
    envs.reset(seed=0)
    return envs.decode([envs.step(np.full(COPIES, beam))[0] for beam in beams][-1]).reports_db


@pytest.mark.parametrize("samples", [1, 3, 9, 127])
@pytest.mark.parametrize("snr_db", [-30, 0, 15])
def test_receiver_noise_is_noncentral_chi_squared(samples, snr_db):
    heard_db = reports_db([snr_db], [0], noise_db=0, step_db=0, samples=samples)[:, 0].astype(float)
    exact = stats.ncx2(2 * samples, 2 * samples * 10 ** (snr_db / 10), scale=0.5 / samples)
    assert stats.kstest(10 ** (heard_db / 10), exact.cdf).statistic < 0.012


def test_receiver_noise_is_on_unless_reports_are_ideal_or_the_noise_is_unknown():
    assert reports_db([-30], [0]).mean(axis=0)[0] == pytest.approx(0, abs=0.05)
    assert reports_db([-30], [0], samples=None).mean(axis=0)[0] == pytest.approx(-30, abs=0.05)
    assert reports_db([-30], [0], noise_power_db=None).mean(axis=0)[0] == pytest.approx(-30, abs=0.05)
    assert (reports_db([-30], [0], noise_db=0, step_db=0)[:, 0] == -30).all()
    with pytest.raises(ValueError, match="needs the noise power"):
        reports_db([-30], [0], noise_power_db=None, samples=127)


def test_the_cell_gets_harder_as_its_signal_weakens():
    def exhaustive_db(**options):
        return beamgym.evaluate("random", "cell", episodes=300, **options).references[0].mean_gap_db

    assert exhaustive_db(snr_db=-30) > 5 > 0.3 > exhaustive_db(snr_db=20)
    assert exhaustive_db(snr_db=-30, samples=None) < 0.3


def test_the_noise_figure_moves_the_noise_and_keeps_the_users():
    usual, noisy = (gym.make("beamgym/DMIMO-v0", noise_figure_db=figure).setting.table for figure in (10, 35))
    np.testing.assert_array_equal(usual.sweeps_db, noisy.sweeps_db)
    assert (usual.noise_power_db, noisy.noise_power_db, noisy.floor_db) == (-113, -88, -113)


def test_repeats_average_the_noise_down_and_leave_the_bias():
    heard_db = reports_db([30, 30], [0] * 16 + [1], noise_db=2, bias_db=3, step_db=0, samples=None)
    assert heard_db[:, 0].std() == pytest.approx(np.hypot(3, 2 / 4), rel=0.02)
    assert heard_db[:, 1].std() == pytest.approx(np.hypot(3, 2), rel=0.02)
    assert abs(np.corrcoef(heard_db[:, :2].T)[0, 1]) < 0.03


def test_the_bias_stays_for_a_whole_route():
    env = gym.make("beamgym/Tracking-v0", probes=1, bias_db=3, noise_db=0, step_db=0, floor_db=-250)
    env.reset(seed=0)
    errors_db = [-env.true_sweep_db[7] + env.decode(env.step(7)[0]).last_db[7] for _ in range(5)]
    assert abs(errors_db[0]) > 0.01
    np.testing.assert_allclose(errors_db, errors_db[0], atol=1e-3)


@pytest.mark.parametrize(
    ("options", "expected_db"),
    [
        ({"reports": "nr"}, [46, 50, 50, 20, 22, 40]),
        ({"reports": "nr", "reported": 3}, [46, 50, 50, np.nan, np.nan, np.nan]),
        ({"reported": 2, "step_db": 1}, [np.nan, 50, 51, np.nan, np.nan, np.nan]),
    ],
)
def test_limited_reports(options, expected_db):
    levels_db = [46.2, 50.3, 50.6, 19.5, 21.4, 39.9]
    task = beamgym.Task(Levels, levels_db=levels_db, probes=[6], noise_db=0, samples=None, **options)
    env = task.make_env()
    env.reset(seed=0)
    obs, *_, info = [env.step(beam) for beam in range(6)][-1]
    view = env.decode(obs)
    np.testing.assert_array_equal(view.reports_db[:6], expected_db)
    np.testing.assert_array_equal(view.unreported[:6], np.isnan(expected_db))
    np.testing.assert_array_equal(task.hear([levels_db], np.random.default_rng(0))[0], expected_db)
    assert view.probed[:6].all()
    assert not view.pending.any()
    assert info["served_beam"] == 2


def nr_round(scenario, levels_db, beams=None, probes=None):
    """The reports of these levels, and the beam that serves."""
    beams = beams or range(len(levels_db))
    task = beamgym.Task(
        scenario, levels_db=levels_db, probes=probes or [len(beams)], reports="nr", noise_db=0, samples=None
    )
    env = task.make_env()
    env.reset(seed=0)
    obs, *_, info = [env.step(beam) for beam in beams][-1]
    heard_db = env.decode(obs).reports_db[: len(levels_db)].tolist()
    if probes is None:
        assert task.hear([levels_db], np.random.default_rng(0))[0].tolist() == heard_db
    return heard_db, info["served_beam"]


def test_nr_truncates_the_strongest_level_and_the_differences_to_it():
    under_db = np.array([1.875, 0, 2, 3.875, 4, 29.875, 30, 31, 60])
    heard_db, served = nr_round(LevelsInDbm, list(-70.25 - under_db))
    assert heard_db == [-71, -71, -73, -73, -75, -99, -101, -101, -101]
    assert served == 1


def test_nr_has_a_ceiling_only_on_levels_in_dbm():
    assert nr_round(LevelsInDbm, [-31, -30, -35, -50]) == ([-44, -44, -48, -64], 1)
    assert nr_round(Levels, [-31, -30, -35, -50]) == ([-30, -30, -34, -50], 1)
    task = beamgym.Task("dmimo", probes=1, reports="nr")
    assert task.hear([[-20]], np.random.default_rng(0)) == -44


def test_under_nr_a_tie_leaves_the_serving_beam_in_place():
    levels_db = [-71, -70, -69.5, -90]
    assert nr_round(Levels, levels_db, [0, 1, 2], probes=[2, 1])[1] == 1
    assert nr_round(Levels, levels_db, [0, 1, 3, 3], probes=[3, 1])[1] == 1


def test_a_survey_has_full_reports_under_nr():
    task = beamgym.Task(LevelsInDbm, levels_db=[-30.25, -80.75], reports="nr", noise_db=0, samples=None)
    assert task.train.sweeps_db[0].tolist() == [-30, -81, 20]


@pytest.mark.parametrize(
    "rules",
    [
        {},
        {"reported": 2, "step_db": 3},
        {"reports": "nr"},
        {"reports": "nr", "noise_db": 0, "samples": None},
        {"reports": "nr", "reported": 4, "bias_db": 1, "floor_db": -70},
        {"reports": "nr", "probing_beams": "wide"},
    ],
)
def test_the_exhaustive_row_is_what_a_sweep_of_every_beam_gets(rules):
    result = beamgym.evaluate(Sweep, "dmimo", beam_grid=(1, 4), probes=[40], episodes=300, **rules)
    np.testing.assert_array_equal(result.records["served_beam"], result.references[0].records["served_beam"])


def test_each_round_has_a_report_of_its_own_and_a_beam_keeps_its_last():
    heard_db = reports_db([10, 30, 5], [0, 2, 0, 1], probes=[2, 2], reported=1, noise_db=0, step_db=0)
    np.testing.assert_array_equal(heard_db[0, :3], [10, 30, np.nan])
    task = beamgym.Task(Levels, probes=[2, 2], reported=1, noise_db=0, step_db=0)
    np.testing.assert_array_equal(task.hear([[10, 5, 10, 30]], np.random.default_rng(0)), [[10, np.nan, np.nan, 30]])
