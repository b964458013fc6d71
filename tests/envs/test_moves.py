"""Stopping, prices, positions and horizons, alone and in random combinations, in every face of the game."""

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import beamgym

DMIMO, TRACKING = beamgym.ENV_IDS["dmimo"], beamgym.ENV_IDS["tracking"]
SMALL = {"beam_grid": (1, 2), "panel": (1, 2)}
MOVES = st.fixed_dictionaries(
    {"probes": st.lists(st.integers(1, 3), min_size=1, max_size=3), "serve": st.sampled_from(["strongest", "chosen"])},
    optional={
        "stop": st.just(True),
        "probe_cost_db": st.just(0.25),
        "round_cost_db": st.just(0.5),
        "position_error_m": st.just(3.0),
        "probing_beams": st.just("wide"),
        "reports": st.just("nr"),
        "reported": st.integers(1, 2),
        "bias_db": st.just(1.0),
        "samples": st.sampled_from([None, 2]),
    },
)


class Scrambler:
    """A function of the observation alone, so that every face must lead it the same way."""

    def __init__(self, actions):
        self.actions = actions

    def act(self, obs):
        draws = (np.asarray(obs, float) * 4096).round().astype(int) @ np.arange(1, obs.shape[-1] + 1) % 1009
        return np.where(draws % 4 == 1, self.actions - 1, draws % self.actions)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(MOVES, st.booleans(), st.booleans())
def test_every_face_plays_any_combination_alike(moves, tracking, ahead):
    env_id, options = DMIMO, SMALL | moves | {"split": "test"}
    if tracking:
        env_id, options = TRACKING, options | {"slots": 3, "horizon": 2 * (ahead and moves["serve"] == "chosen")}
    env = gym.make(env_id, **options)
    agent = Scrambler(env.action_space.n)

    def play(**how):
        obs, info = env.reset(**how)
        total, gaps_db, over = 0.0, [], False
        while not over:
            assert obs in env.observation_space
            np.testing.assert_array_equal(info["action_mask"], env.game.observation.mask(obs))
            obs, reward, terminated, truncated, info = env.step(agent.act(obs))
            total, over = total + reward, terminated or truncated
            gaps_db += [info["gap_db"]] if "gap_db" in info else []
        return total, gaps_db

    for _, games in beamgym.evaluate(agent, env_id, episodes=8, **options).episodes.groupby("episode"):
        total, gaps_db = play(options=games.filter(["key", "user"]).iloc[0].to_dict())
        costs_db = games.probes_made * moves.get("probe_cost_db", 0) + games.rounds_made * moves.get("round_cost_db", 0)
        np.testing.assert_allclose(gaps_db, games.gap_db, atol=1e-4)
        assert total == pytest.approx(-(games.gap_db + costs_db).sum() / 10, abs=1e-4)
        assert [(beams >= 0).sum() for beams in games.probes] == games.probes_made.tolist()

    envs, totals, playing = beamgym.make_sb3_env(env_id, 4, seed=7, **options), np.zeros(4), np.ones(4, bool)
    obs = envs.reset()
    while playing.any():
        obs, rewards, ended, _ = envs.step(agent.act(obs))
        totals, playing = totals + rewards * playing, playing & ~ended
    np.testing.assert_allclose(totals, [play(seed=7 + i)[0] for i in range(4)], atol=1e-4)


@pytest.mark.parametrize(("beams", "rounds"), [([], 0), ([5], 1), ([5, 6], 1), ([5, 6, 7], 2)])
def test_stopping_pays_for_what_was_begun(beams, rounds):
    env = gym.make(DMIMO, probes=[2, 3], stop=True, probe_cost_db=0.1, round_cost_db=2, noise_db=0, step_db=0)
    env.reset(seed=3)
    steps = [env.step(action) for action in [*beams, 320]]
    gap_db = env.true_sweep_db.max() - env.true_sweep_db[beams].max(initial=-113)
    assert [step[2] for step in steps] == [False] * len(beams) + [True]
    assert sum(step[1] for step in steps) == pytest.approx(-(gap_db + 0.1 * len(beams) + 2 * rounds) / 10, abs=1e-5)


def test_results_give_what_was_spent():
    class Impatient:
        def act(self, obs):
            made = (obs[:, :320] != 0).sum(axis=1)
            return np.where(obs[:, 321] == 0, -5, np.where(made >= 1 + np.arange(len(obs)) % 3, 320, made))

    result = beamgym.evaluate(Impatient, stop=True, probe_cost_db=0.5, round_cost_db=1, episodes=30, online=True)
    assert result.mean_probes == result.mean_rounds == pytest.approx(np.mean(1 + np.arange(30) % 8 % 3))
    assert result.score_db == pytest.approx(result.mean_gap_db + 1.5 * result.mean_probes)
    assert result.references[0].score_db == pytest.approx(result.references[0].mean_gap_db + 161)


def test_positions_are_as_noisy_in_the_survey_as_in_the_game():
    noisy, exact = (beamgym.Task("dmimo", position_error_m=error_m) for error_m in (3, 0))
    errors_m = noisy.train.positions_m - exact.train.positions_m
    np.testing.assert_allclose(np.cov(errors_m.T), 9 * np.eye(2), atol=0.4)
    env = noisy.make_env()
    errors_m = [env.decode(env.reset(seed=seed)[0]).position_m - env.position_m[:2] for seed in range(3000)]
    np.testing.assert_allclose(np.cov(np.transpose(errors_m)), 9 * np.eye(2), atol=0.7)
    assert beamgym.Task("dmimo", survey_size=5).train.positions_m is None


def test_a_horizon_scores_the_slot_that_the_same_route_reaches_later():
    now, ahead = (gym.make(TRACKING, probes=1, serve="chosen", horizon=horizon) for horizon in (0, 3))
    now.reset(seed=2), ahead.reset(seed=2)
    sweeps_db, gaps_db = [], []
    for slot in range(12):
        sweeps_db.append(now.true_sweep_db)
        np.testing.assert_array_equal(ahead.true_sweep_db, sweeps_db[-1])
        np.testing.assert_array_equal(now.step(slot)[0], ahead.step(slot)[0])
        now.step(40)
        gaps_db.append(ahead.step(40)[-1]["gap_db"])
    np.testing.assert_allclose(gaps_db[:9], [sweep_db.max() - sweep_db[40] for sweep_db in sweeps_db[3:]], atol=1e-4)


def test_held_out_routes_keep_to_streets_that_the_survey_never_entered():
    options = {"holdout": "blocks", "position_error_m": 0, **SMALL}
    surveyed_m = beamgym.Task("tracking", **options).train.positions_m
    agent = beamgym.fit("knn", "tracking", survey_size=50, **options)
    episodes = beamgym.evaluate(agent, "tracking", episodes=30, **options).episodes
    assert not {*map(tuple, surveyed_m // 20)} & {*map(tuple, np.stack(episodes.position) // 20)}
    assert np.median(np.linalg.norm(np.diff(np.stack(episodes.position), axis=0), axis=1)) > 1.3
    beamgym.evaluate(agent, "dmimo", episodes=30, **options)
    with pytest.raises(ValueError, match="test users into training"):
        beamgym.evaluate("random", "tracking", episodes=2, fit_options={"holdout": "routes"}, **options)


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        ("tracking", {"horizon": 2}, 'set serve="chosen"'),
        ("tracking", {"floor_db": 0}, "lower floor_db"),
        ("cell", {"position_error_m": 3}, "needs the users' positions"),
        ("cell", {"reports": "nr", "step_db": 0.5}, "steps of its own"),
        ("measured", {"data": -70 - np.eye(40, 2), "probing_beams": "wide"}, "probing_data"),
    ],
)
def test_a_combination_without_meaning_is_refused(env, options, message):
    with pytest.raises(ValueError, match=message):
        beamgym.Task(env, **options)


@pytest.mark.parametrize("name", ["random", "knn", "coarse-to-fine"])
def test_a_built_in_runs_beside_the_moves_that_it_does_not_use(name):
    options = {"probes": [3, 2], "serve": "chosen", "episodes": 30, "survey_size": 100, **SMALL}
    moves = {"stop": True, "position_error_m": 3, "probing_beams": "random"}
    plain = beamgym.evaluate(name, **options).records["gap_db"]
    np.testing.assert_array_equal(beamgym.evaluate(name, **options, **moves).records["gap_db"], plain)
    fitted = beamgym.fit(name, "dmimo", probes=[3, 2], survey_size=100, **SMALL)
    np.testing.assert_array_equal(beamgym.evaluate(fitted, **options, **moves).records["gap_db"], plain)
