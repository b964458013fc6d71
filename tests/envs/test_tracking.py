import runpy
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from beamgym.games.search.tracking import simulator_for
from beamgym.games.setting import load_setting
from beamgym.scenarios.deployment import open_site
from beamgym.sites.links import CENTRES, HEADING
from beamgym.sites.routes import LATENT
from beamgym.sites.site import Paths

TRACKING = "beamgym/Tracking-v0"


def walk(slots, **options):
    setting = load_setting("tracking", slots=slots + 1, **options)
    games = simulator_for(setting.table, setting.game(), 300)
    games.seed(np.arange(300))
    games.reset(games.everyone)
    walkers = []
    for _ in range(slots):
        walkers.append(games.walkers.copy())
        games.move_on(games.everyone)
    return np.array(walkers), np.array([games.world.positions_m(each) for each in walkers])


def test_a_still_unblocked_user_hears_what_dmimo_does():
    env, table = gym.make(TRACKING, speed_kmh=0, blockage=False), load_setting("dmimo").table
    for seed in range(5):
        env.reset(seed=seed)
        for _ in range(9):
            env.step(0)
        (user,) = np.flatnonzero(np.isclose(table.positions_m[:, :2], env.position_m).all(axis=1))
        np.testing.assert_array_equal(env.true_sweep_db, np.maximum(table.sweeps_db[user], table.floor_db))


def test_routes_keep_to_the_street_at_speed_and_face_ahead():
    walkers, positions_m = walk(150)
    site, steps_m = open_site("munich"), np.diff(positions_m, axis=0)
    for share in (0, 0.5):
        column, row = ((positions_m[:-1] + share * steps_m - site.street_extent_m[[0, 2]]) // 0.25).astype(int).T
        assert site.street[row, column].all()
    lengths_m = np.linalg.norm(steps_m, axis=2)
    moved = lengths_m > 0
    assert moved.mean() > 0.999
    np.testing.assert_allclose(lengths_m[moved], 30 / 3.6 * 0.16)
    np.testing.assert_allclose(np.cos(np.arctan2(steps_m[..., 1], steps_m[..., 0]) - walkers[1:, :, HEADING])[moved], 1)
    assert np.median(np.linalg.norm(positions_m[30] - positions_m[0], axis=1)) > 25  # of 40 m: they do not dither


def test_blockers_are_uniform_with_the_standards_correlation():
    from scipy import stats

    walkers, _ = walk(150)
    shares = stats.norm.cdf(walkers[:, :, LATENT:])
    expected = np.exp(-(30 + 3) / 3.6 * 0.16 / 10)
    assert np.corrcoef(shares[1:].ravel(), shares[:-1].ravel())[0, 1] == pytest.approx(expected, abs=0.01)
    assert stats.kstest(walkers[-1, :, CENTRES] / (2 * np.pi) % 1, "uniform").pvalue > 0.01


def test_splits_have_different_routes():
    assert (walk(1)[1] != walk(1, split="test")[1]).any(axis=2).mean() > 0.99


def test_power_changes_smoothly():
    env = gym.make(TRACKING, speed_kmh=0.1, blockage=False, probes=1)
    env.reset(seed=1)
    best_db = [env.step(0) and env.true_sweep_db.max() for _ in range(99)]
    assert 0 < abs(np.diff(best_db)).max() < 0.3


def test_a_slot_serves_its_own_reports_and_remembers_earlier_ones():
    env = gym.make(TRACKING, probes=2, slots=3, noise_db=0, step_db=0)
    env.reset(seed=2)
    first_db = env.true_sweep_db
    best = first_db.argmax()
    assert env.step(best)[1:4] == (0.0, False, False)
    obs, reward, _, _, info = env.step(5)
    assert (reward, info["gap_db"], info["served_beam"]) == (0, 0, best)
    assert not env.decode(obs).probed.any()
    second_db = env.true_sweep_db
    env.step(5)
    obs, reward, _, truncated, info = env.step(6)
    assert info["served_beam"] in (5, 6)
    assert (reward, truncated) == (pytest.approx((max(second_db[5:7]) - second_db.max()) / 10), False)
    view = env.decode(obs)
    assert view.age[[best, 5, 6, 7]].tolist() == [2, 1, 1, np.inf]
    np.testing.assert_allclose(view.last_db[[best, 5, 7]], [first_db[best], second_db[5], np.nan], atol=1e-4)


def test_the_last_observation_is_like_that_of_any_other_slot():
    def after_two_slots(slots):
        env = gym.make(TRACKING, probes=2, slots=slots)
        env.reset(seed=0)
        return [env.step(beam) for beam in (3, 4, 5, 6)][-1]

    last, other = after_two_slots(2), after_two_slots(3)
    assert (last[3], other[3]) == (True, False)
    np.testing.assert_array_equal(last[0], other[0])
    np.testing.assert_array_equal(last[-1]["action_mask"], other[-1]["action_mask"])


@pytest.mark.parametrize(
    "options",
    [{"speed_kmh": -1}, {"speed_kmh": 5000}, {"period_ms": 0}, {"slots": 0}, {"slots": 10**9}, {"blockage": "yes"}],
)
def test_impossible_motion_is_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        gym.make(TRACKING, **options)


@pytest.mark.parametrize("distort", [lambda p: p + np.random.default_rng(0).uniform(0, 1, p.shape), lambda p: p * 10])
def test_a_site_without_a_grid_is_refused(distort):
    site = open_site("munich")
    with pytest.raises(ValueError, match="grid"):
        gym.make(TRACKING, site=replace(site, points_m=distort(site.points_m)))


def test_a_site_of_strided_and_read_only_arrays_plays_the_same():
    site = runpy.run_path(str(Path(__file__).parents[1] / "kernel_tour.py"))["tiny_site"](np.random.default_rng(0))
    views = [np.stack([column, column], axis=-1)[..., 0] for column in site.paths if column is not None]
    views[-2] = views[-2].copy()  # contiguous, so that it stays read-only
    for view in views:
        view.flags.writeable = False
    sites = site, replace(site, paths=Paths(*views))
    envs = [gym.make("beamgym/Tracking-v0", site=each).unwrapped for each in sites]
    for env in envs:
        env.reset(seed=0)
    np.testing.assert_array_equal(*(env.true_sweep_db for env in envs))
