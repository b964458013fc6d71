import gymnasium as gym
import numpy as np
import pytest
from scipy import integrate, stats

import beamgym
from beamgym.agents.bayes import planning, posterior


def test_conditioning_and_likelihood_match_dense_algebra():
    rng = np.random.default_rng(0)
    components = rng.uniform(0.5, 2, (3, 4, 6)).astype(np.float32)
    components[:, 0] += 20
    shared = rng.uniform(-0.6, 0.6, (2, 6)).astype(np.float32)
    states = np.array([[0, 1, 0.5], [0, 9, 2], [-8, 4, 3]], np.float32)
    odds = np.array([[0.8, 0.1, 0.1], [0.3, 0.3, 0.4]])
    model = posterior.Model(
        components, components.T.copy(), shared, states, odds, np.array([0.7, 0.3]), 6, *np.float32([0.4, 0.3, 0.5])
    )
    beams, levels = [1, 4, 2], np.array([-1, 24, 18, -1, 21, -1], np.float32)  # strongest first
    evidence = posterior.gather(model, levels)
    correlation = np.where(np.eye(6), 1, shared.T @ shared)
    likelihoods = np.empty((3, 3))
    for k, (mean, spread, *factors) in enumerate(components):
        for state, (shift, offset_var, extra_var) in enumerate(states):
            covariance = (
                np.transpose(factors) @ factors + (np.outer(spread, spread) + extra_var) * correlation + offset_var
            )
            among = covariance[np.ix_(beams, beams)] + 0.4 * np.eye(3)
            residuals, gain = levels[beams] - mean[beams] - shift, covariance[:, beams] @ np.linalg.inv(among)
            found = np.empty((2, 6), np.float32)
            posterior.predict(model, evidence, k, 0, state, found[0], found[1], np.empty((3, 7), np.float32))
            np.testing.assert_allclose(
                found, [mean + shift + gain @ residuals, np.diag(covariance - gain @ covariance[beams])], atol=1e-3
            )
            lower = np.linalg.cholesky(among)
            likelihoods[k, state] = np.prod(stats.t.pdf(np.linalg.solve(lower, residuals), 4) / np.diag(lower))
    belief = np.array([0.5, 0.3, 0.2])
    expected = belief * (likelihoods @ odds.T @ [0.7, 0.3])
    np.testing.assert_allclose(posterior.weigh(model, evidence, belief)[0], expected / expected.sum(), rtol=1e-3)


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
def test_degenerate_surveys_still_work(sweeps_db):
    assert beamgym.evaluate("bayes", "measured", data=sweeps_db, probes=sweeps_db.shape[1], episodes=5).mean_gap_db == 0


def test_it_repeats_probes_only_to_average_errors_away(bumps_db):
    noisy, exact = (
        beamgym.evaluate("bayes", "measured", data=bumps_db, noise_db=noise_db, probes=24, episodes=500)
        for noise_db in (2, 0)
    )
    assert noisy.mean_gap_db < 0.6 * noisy.references[0].mean_gap_db
    assert {len(set(beams)) for beams in exact.episodes["probes"]} == {24}


def test_it_holds_up_on_the_city_when_the_street_changes():
    agent = beamgym.fit("bayes", "dmimo")
    common = {"episodes": 500, "split": "val"}
    assert beamgym.evaluate(agent, probes=8, **common).mean_gap_db < 0.8
    assert beamgym.evaluate(agent, probes=16, blockage=True, **common).mean_gap_db < 0.8
    long = beamgym.evaluate(agent, probes=24, **common)
    assert long.mean_gap_db < long.references[0].mean_gap_db + 0.1
