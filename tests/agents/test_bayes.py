import gymnasium as gym
import numpy as np
import pytest
from scipy import integrate, stats

import beamgym
from beamgym.agents.bayes import clusters, columns, hypotheses, inference, places, planning, posterior
from beamgym.agents.bayes.agent import _worth_its_price
from beamgym.agents.bayes.reports import ReportModel
from beamgym.games.rules import Rules

UNLIKE_DB = np.random.default_rng(0).normal(-70, 3, (600, 11))


@pytest.mark.parametrize("reports", [3, 11])  # past 8, they weigh only the hypotheses
def test_the_posterior_matches_dense_algebra(reports):
    rng = np.random.default_rng(0)
    width = 14
    components = rng.uniform(0.5, 2, (5, 4, width)).astype(np.float32)
    components[:, 0] += 20
    shared = rng.uniform(-0.6, 0.6, (2, width)).astype(np.float32)
    states = np.array([[0, 1, 0.5], [0, 9, 2], [-2, 4, 3], [1, 2, 1]], np.float32)
    odds = np.array([[0.7, 0.1, 0.1, 0.1], [0.2, 0.3, 0.3, 0.2]])
    worlds = np.array([0.7, 0.3])
    belief = np.array([0.5, 0.3, 0.2])
    pattern_odds = np.array([0.6, 0.4])
    mixtures = map(posterior.Mixture.of, (components[:3], components[3:]))
    built = posterior.Model(
        *mixtures, pattern_odds[None], shared, states, odds, worlds, np.arange(width), width, *np.float32([0.4, 0.3])
    )
    beams = rng.permutation(width)[:reports]
    levels = np.zeros(width, np.float32)
    levels[beams] = np.linspace(24, 19, reports)  # strongest first
    correlation = np.where(np.eye(width), 1, shared.T @ shared)

    def conditioned(component, state):
        mean, spread, *factors = components[component]
        shift, offset_var, extra_var = states[state]
        covariance = np.transpose(factors) @ factors + (np.outer(spread, spread) + extra_var) * correlation + offset_var
        among = covariance[np.ix_(beams, beams)] + 0.4 * np.eye(reports)
        residuals = levels[beams] - mean[beams] - shift
        gain = covariance[:, beams] @ np.linalg.inv(among)
        lower = np.linalg.cholesky(among)
        likelihood = np.prod(stats.t.pdf(np.linalg.solve(lower, residuals), 4) / np.diag(lower))
        return likelihood, mean + shift + gain @ residuals, np.diag(covariance - gain @ covariance[beams])

    cases = {(k, state): belief[k] * (worlds @ odds)[state] for k in range(3) for state in range(3)}
    cases |= {(3 + k, 3): pattern_odds[k] * (worlds @ odds)[3] for k in range(2)}
    likelihoods, means, variances = map(np.array, zip(*(conditioned(*case) for case in cases), strict=True))
    weights = likelihoods * list(cases.values())
    mean = np.average(means, axis=0, weights=weights)
    found = inference.estimate(built, levels[None], belief[None], 64)
    np.testing.assert_allclose(found[0][0], mean, atol=2e-3)
    np.testing.assert_allclose(found[1][0], np.average(variances + (means - mean) ** 2, 0, weights), atol=5e-3)


def test_clusters_start_from_rows_drawn_by_their_squared_distance():
    features = np.array([[0.0, 0], [1, 0], [0, 2], [3, 1]])
    squared_distances = np.square(features[:, None] - features).sum(axis=2)
    expected = squared_distances / squared_distances.sum(axis=1, keepdims=True) / 4
    rng = np.random.default_rng(0)
    drawn = np.zeros((4, 4))
    for _ in range(20_000):
        first, second = clusters.spread_rows(features, 2, rng)
        drawn[first, second] += 1
    np.testing.assert_allclose(drawn / drawn.sum(), expected, atol=0.008)
    assert sorted(clusters.spread_rows(features, 4, rng)) == [0, 1, 2, 3]


@pytest.mark.parametrize("seed", range(3))
def test_rounding_does_not_change_the_clusters(seed):
    rng = np.random.default_rng(seed)
    sweeps_db = rng.normal(0, 10, (8000, 8)).astype(np.float32)
    rounded_db = sweeps_db.round(3)
    exact, rounded = (
        clusters.cluster(sweeps_db, features, 1000, 1, 1.0, np.random.default_rng(seed))
        for features in (sweeps_db, rounded_db)
    )
    assert (exact.labels == rounded.labels).mean() > 0.95


def test_thinning_keeps_the_means_of_the_weights():
    weights = np.random.default_rng(0).dirichlet(np.full(2000, 0.2))
    values = np.linspace(0, 1, 2000)
    picked, shares = hypotheses._thin(weights, 100)
    assert len(picked) <= 101
    assert shares @ values[picked] / shares.sum() == pytest.approx(weights @ values, abs=0.03)


@pytest.mark.parametrize("z", [-3, -1, 0, 1, 2.5])
def test_closed_forms_match_scipy(z):
    likelihood, pull, _ = posterior._censored(np.float32(2 * z), np.float32(4))
    assert likelihood == pytest.approx(stats.t.cdf(z, 4), rel=1e-3)
    assert 2 * pull == pytest.approx(stats.truncnorm.mean(-np.inf, z), abs=0.1)
    expected = integrate.quad(lambda x: x * stats.t.pdf(x, 4, z, 2**0.5), 0, np.inf)[
        0
    ]  # that scale gives a variance of 4
    assert planning._improvement(np.float32(z), np.float32(4)) == pytest.approx(expected, rel=1e-3)


def test_the_estimate_sharpens_and_names_a_beam_that_was_not_probed(bumps_db):
    agent = beamgym.fit("bayes", "measured", data=bumps_db)
    env = gym.make("beamgym/Measured-v0", data=bumps_db, split="test")
    obs, _ = env.reset(seed=0)
    before_db = agent.posterior(obs)[1]
    for beam in range(1, 24, 4):
        obs = env.step(beam)[0]
    mean_db, deviation_db = agent.posterior(obs)
    assert abs(mean_db - env.true_sweep_db).max() < 2
    assert deviation_db.mean() < 0.3 * before_db.mean()
    strongest, chosen = (
        beamgym.evaluate(agent, "measured", data=bumps_db, probes=3, serve=serve, episodes=120)
        for serve in ("strongest", "chosen")
    )
    assert chosen.mean_gap_db < 0.7 * strongest.mean_gap_db


@pytest.mark.parametrize("scale", [0.1, 2])
def test_it_needs_no_tuning_for_the_spread(bumps_db, scale):
    assert (
        beamgym.evaluate("bayes", "measured", data=bumps_db * scale, probes=6, episodes=120).mean_gap_db < 0.1 * scale
    )


@pytest.mark.parametrize("sweeps_db", [np.full((12, 3), -70.0), np.tile([-70.0, -60], (400, 1)), -70 - np.eye(5, 40)])
def test_a_degenerate_survey_still_gives_a_posterior_near_its_levels(sweeps_db):
    beams = sweeps_db.shape[1]
    game = {"data": sweeps_db, "columns": ":", "probes": beams}
    agent = beamgym.fit("bayes", "measured", **game)
    result = beamgym.evaluate(agent, "measured", episodes=5, **game)
    assert {len(set(probes)) for probes in result.episodes["probes"]} == {beams}
    obs, _ = gym.make("beamgym/Measured-v0", **game).reset(seed=0)
    mean_db, deviation_db = agent.posterior(obs)
    assert np.isfinite(deviation_db).all()
    np.testing.assert_allclose(mean_db, sweeps_db.mean(axis=0), atol=2)


def test_it_repeats_probes_only_to_average_errors_away(bumps_db):
    noisy, exact = (
        beamgym.evaluate("bayes", "measured", data=bumps_db, noise_db=noise_db, probes=24, episodes=500)
        for noise_db in (2, 0)
    )
    assert noisy.mean_gap_db < 0.6 * noisy.references[0].mean_gap_db
    assert {len(set(beams)) for beams in exact.episodes["probes"]} == {24}


def test_it_holds_up_on_the_city_when_the_street_changes():
    agent = beamgym.fit("bayes", "dmimo")
    common = {"episodes": 200, "split": "val"}
    assert beamgym.evaluate(agent, probes=8, **common).mean_gap_db < 0.8
    assert beamgym.evaluate(agent, probes=16, blockage=True, **common).mean_gap_db < 0.8
    long = beamgym.evaluate(agent, probes=24, **common)
    assert long.mean_gap_db < long.references[0].mean_gap_db + 0.1
    stopping = beamgym.evaluate(agent, probes=16, stop=True, probe_cost_db=0.1, **common)
    assert stopping.score_db < 1
    foreign = {"probes": 16, "ap_azimuth_deg": 36 * np.arange(10), **common}
    assert beamgym.evaluate(agent, **foreign).mean_gap_db < beamgym.evaluate("coarse-to-fine", **foreign).mean_gap_db


@pytest.mark.parametrize(
    ("rules", "bounds_db"), [({"reported": 2}, [-75, -90]), ({"reports": "nr"}, [-100, -110]), ({}, None)]
)
def test_an_unreported_beam_is_bounded_by_its_own_round(rules, bounds_db):
    game = beamgym.Task("dmimo", beam_grid=(1, 1)).game
    reports_db = np.array([[-70, -75, np.nan, -80, -90, np.nan, -113, *[np.nan] * 3]], np.float32)
    view = game.decode(np.zeros((1, 13)))._replace(reports_db=reports_db)
    if bounds_db:
        view.unreported[0, [2, 5]] = True
    levels = ReportModel.of(Rules(**rules), -113).levels_in(view, [np.array([[0, 1, 2]]), np.array([[3, 4, 5]])])
    first, second = -113 - np.array(bounds_db or [-113, -113])
    assert levels[0].tolist() == [43, 38, first, 33, 23, second, -0.5, 0, 0, 0]


def test_the_last_code_of_nr_is_a_bound():
    game = beamgym.Task("dmimo", beam_grid=(1, 1)).game
    reports_db = np.array([[-60, -88, -90, -90, *[np.nan] * 6]], np.float32)
    view = game.decode(np.zeros((1, 13)))._replace(reports_db=reports_db)
    levels = ReportModel.of(Rules(reports="nr"), -113).levels_in(view, [np.array([[0, 1, 2]]), np.array([[3]])])
    assert levels[0, :4].tolist() == [53, 25, -23, 23]


def test_a_noise_that_the_survey_lacked_is_not_taken_for_signal():
    agent = beamgym.fit("bayes", "cell", survey_size=500, samples=None)
    noisy = {"snr_db": 0, "split": "val"}
    env = gym.make("beamgym/ImbalancedCell-v0", **noisy)
    obs, _ = env.reset(seed=0)
    agent.reset([0], env.unwrapped.game)
    weakest = env.true_sweep_db.argsort()[:6]
    for beam in weakest:
        obs = env.step(beam)[0]
    assert agent.posterior(obs)[0][weakest].max() < -3 < np.nanmin(env.unwrapped.game.decode(obs).reports_db)


@pytest.mark.parametrize(
    ("probe_cost_db", "round_cost_db", "made"), [(0, 0, 4), (0.1, 0, 3), (0.1, 3, 3), (0.1, 6, 0), (2, 0, 1)]
)
def test_a_round_is_cut_where_it_gains_the_most(probe_cost_db, round_cost_db, made):
    rules = Rules(probe_cost_db=probe_cost_db, round_cost_db=round_cost_db)
    assert _worth_its_price(np.array([[5, 0.1, 1, 1e-30]]), rules)[0].tolist() == (np.arange(4) < made).tolist()


def test_it_spends_less_as_prices_rise(bumps_db):
    agent = beamgym.fit("bayes", "measured", data=bumps_db)
    game = {"data": bumps_db, "probes": [3] * 4, "stop": True}
    spent = [
        beamgym.evaluate(agent, "measured", episodes=60, probe_cost_db=probe, round_cost_db=each_round, **game)
        for probe, each_round in ((0, 0), (0.001, 0), (0.001, 0.5))
    ]
    assert spent[0].mean_probes == 12 > spent[1].mean_probes > spent[2].mean_probes
    assert spent[2].mean_gap_db < 0.5


def test_probe_only_beams_join_the_ap_that_sends_them():
    probes = np.zeros((3, 10, 32))
    probes[0, 1, 0] = probes[2, 1, 1] = 1
    probes[1, :2, 0] = 0.5
    groups = columns.grouped_beams(beamgym.Task("dmimo", beam_grid=(1, 2), probing_beams=probes).game, 10)
    assert groups[[0, 1, 10]].tolist() == [[0, 1, -1, -1], [2, 3, 20, 22], [21, -1, -1, -1]]


def test_aps_that_show_one_pattern_are_one_group(bumps_db):
    assert columns.independent_aps(np.hstack([bumps_db, bumps_db - 9]), 2) == 1
    assert columns.independent_aps(np.hstack([bumps_db, bumps_db[::-1]]), 2) == 2


@pytest.mark.parametrize("rules", [{"probes": [1, 1]}, {"probes": [1], "serve": "chosen"}])
def test_it_opens_with_a_probe_only_beam_that_tells_where_to_look(rules, tmp_path):
    best = np.random.default_rng(0).integers(12, size=(400, 1))
    data = {"data": np.where(np.arange(12) == best, -60.0, -90), "probing_data": np.hstack([0 * best, 3 * best]) - 89.0}
    beamgym.save_agent(beamgym.fit("bayes", "measured", **data, **rules), tmp_path / "a.npz")
    result = beamgym.evaluate(str(tmp_path / "a.npz"), "measured", episodes=40, **data, **rules)
    assert set(result.records["probes"][:, 0]) == {13}
    assert result.mean_gap_db == 0


def test_places_are_free_of_the_errors_variance():
    rng = np.random.default_rng(0)
    labels = np.arange(4).repeat(2000)
    positions_m = 100.0 * labels[:, None] + rng.normal(0, 2, (8000, 2)) + rng.normal(0, 3, (8000, 2))
    expected = [[100 * label, 100 * label, 4] for label in range(4)]
    np.testing.assert_allclose(places.learn_places(positions_m, labels, 3), expected, atol=0.6)


def test_a_position_helps_and_a_useless_one_changes_nothing():
    game = {"beam_grid": (1, 8), "probes": [2], "survey_size": 2000, "episodes": 200, "split": "val"}
    none, useless = (beamgym.evaluate("bayes", position_error_m=error_m, **game) for error_m in (None, 1000))
    np.testing.assert_array_equal(useless.records["probes"], none.records["probes"])
    for name in ("bayes", "position"):
        assert beamgym.evaluate(name, position_error_m=3, **game).mean_gap_db < 0.2 * none.mean_gap_db
    with pytest.raises(beamgym.AgentError, match="set position_error_m"):
        beamgym.evaluate("position", **game)


def test_without_a_survey_it_starts_well_and_learns():
    game = {"beam_grid": (1, 8), "probes": 10, "split": "train", "online": True}
    gaps_db = beamgym.evaluate("bayes", episodes=600, **game).episodes.gap_db
    assert gaps_db[:100].mean() < beamgym.evaluate("coarse-to-fine", episodes=100, **game).mean_gap_db
    assert gaps_db[-300:].mean() < 0.7 * gaps_db[:50].mean()


@pytest.mark.parametrize(
    ("env", "fit", "game"),
    [
        ("dmimo", {"online": True}, {"beam_grid": (1, 2), "position_error_m": 3, "probing_beams": "wide"}),
        ("dmimo", {"survey_size": 200}, {"beam_grid": (1, 2), "position_error_m": 3, "reported": 1, "stop": True}),
        ("measured", {"online": True}, {"data": UNLIKE_DB[:, :9], "probing_data": UNLIKE_DB[:, 9:]}),
    ],
)
def test_a_saved_agent_carries_on_online(env, fit, game, tmp_path):
    game = game | {"probes": [2, 2], "split": "train"}
    agent = beamgym.fit("bayes", env, **fit, **game)
    game |= {"split": "val" if "online" in fit else "test", "online": True, "episodes": 24}
    beamgym.evaluate(agent, env, **game)
    beamgym.save_agent(agent, tmp_path / "a.npz")
    loaded = beamgym.load_agent(tmp_path / "a.npz")
    kept, reopened = (beamgym.evaluate(each, env, seed=1, **game).records["probes"] for each in (agent, loaded))
    np.testing.assert_array_equal(kept, reopened)
    assert loaded.prior.remembered == 48


def test_it_predicts_ahead_better_than_it_holds(tmp_path):
    game = {"beam_grid": (1, 4), "horizon": 8, "speed_kmh": 90, "serve": "chosen", "slots": 20, "blockage": False}
    agent = beamgym.fit("bayes", "tracking", survey_size=8000, **game)
    beamgym.save_agent(agent, tmp_path / "a.npz")
    agent.prior.forecaster = None
    # So far ahead, predicting halves the gap, and a few routes show it.
    ahead, held = (
        beamgym.evaluate(each, "tracking", episodes=40, split="val", **game)
        for each in (str(tmp_path / "a.npz"), agent)
    )
    assert ahead.mean_gap_db < 0.75 * held.mean_gap_db
