"""Seeded properties of the rules, against a plain model of them."""

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import beamgym

MEASURED = beamgym.ENV_IDS["measured"]
TIED_DB = np.random.default_rng(1).integers(-84, -78, (60, 6)).astype(float)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.integers(1, 4), min_size=1, max_size=4), st.sampled_from(["strongest", "chosen"]), st.integers(0, 2**40)
)
def test_a_game_follows_the_rules(rounds, serve, seed):
    env = gym.make(MEASURED, data=TIED_DB, probes=rounds, serve=serve, floor_db=-82)
    env.reset(seed=seed)
    true_db, rng = env.true_sweep_db, np.random.default_rng(seed)
    probed, reported, total = [], [], 0.0
    for number, size in enumerate(rounds):
        for left in reversed(range(size)):
            probed.append(int(rng.integers(6)))
            obs, reward, terminated, truncated, info = env.step(probed[-1])
            total += reward
            reported = reported if left else list(probed)
            view, last = env.decode(obs), len(probed) == sum(rounds)
            assert obs in env.observation_space
            assert set(np.flatnonzero(view.probed)) == set(probed)
            assert set(np.flatnonzero(view.pending)) == set(probed) - set(reported)
            np.testing.assert_array_equal(view.reports_db, [true_db[b] if b in reported else np.nan for b in range(6)])
            assert (view.left, view.left_in_round) == (sum(rounds) - len(probed), left or [*rounds, 0][number + 1])
            assert (view.naming, terminated, truncated) == (
                last and serve == "chosen",
                last and serve == "strongest",
                False,
            )
            assert (info["action_mask"] == (~view.probed | view.naming | view.probed.all())).all()
            assert (info["action_mask"] == env.game.observation.mask(obs)).all()
            assert terminated or set(info) == {"action_mask"}
            assert total == pytest.approx((max(true_db[reported]) - true_db.max()) / 10 if reported else 0)
    served = max(probed, key=true_db.__getitem__)  # the first of equals
    if serve == "chosen":
        served = int(rng.integers(6))
        _, reward, terminated, _, info = env.step(served)
        total += reward
    assert terminated
    assert (info["served_beam"], info["gap_db"]) == (served, true_db.max() - true_db[served])
    assert true_db[info["best_beam"]] == true_db.max()
    assert total == pytest.approx(-info["gap_db"] / 10)


def errors_db(repeats, **options):
    envs = gym.make_vec(MEASURED, 20_000, data=TIED_DB + 0.3, probes=repeats, floor_db=-200, **options)
    envs.reset(seed=0)
    for _ in range(repeats):
        obs = envs.step(np.zeros(20_000, int))[0]
    return envs.decode(obs).reports_db[:, 0] - envs.true_sweep_db[:, 0]


def test_report_errors_are_gaussian_quantised_and_averaged():
    assert (errors_db(1, noise_db=2).mean(), errors_db(1, noise_db=2).std()) == pytest.approx((0, 2), abs=0.04)
    assert errors_db(4, noise_db=2).std() == pytest.approx(1, abs=0.02)
    np.testing.assert_allclose(errors_db(1, step_db=1), -0.3, atol=1e-4)


def test_a_beam_far_below_the_floor_is_reported_at_it():
    env = gym.make(MEASURED, data=np.tile([-60, -130], (10, 1)), floor_db=-100, noise_db=3)
    env.reset(seed=0)
    assert [env.decode(env.step(1)[0]).reports_db[1] for _ in range(16)] == [-100] * 16


def test_reports_do_not_depend_on_order_or_schedule():
    def reports_db(beams, probes):
        env = gym.make("beamgym/DMIMO-v0", probes=probes, step_db=0, floor_db=-240)
        env.reset(seed=5)
        return env.decode([env.step(beam)[0] for beam in beams][-1]).reports_db

    np.testing.assert_array_equal(reports_db([3, 40, 3, 200], 4), reports_db([200, 3, 3, 40], [2, 2]))


def test_a_repeat_can_take_the_lead_away():
    envs = gym.make_vec(MEASURED, 500, data=TIED_DB, probes=5, noise_db=3, floor_db=-200)
    envs.reset(seed=0)
    for beam in (0, 1, 0, 0, 1):
        obs, *_, infos = envs.step(np.full(500, beam))
    np.testing.assert_array_equal(infos["served_beam"], np.nanargmax(envs.decode(obs).reports_db, axis=1))
