"""Probe-only beams and covariances, against direct sums over paths."""

import gymnasium as gym
import numpy as np
import pytest

import beamgym
from beamgym.games.setting import load_setting
from beamgym.radio import panel
from beamgym.radio.covariances import Factors, Lags
from beamgym.radio.probes import random_probes
from beamgym.scenarios.deployment import open_site

DMIMO, TRACKING, CELL = (beamgym.ENV_IDS[name] for name in ("dmimo", "tracking", "cell"))


def some_probes(aps=10, antennas=32, count=5):
    rng = np.random.default_rng(0)
    on = rng.random((count, aps, antennas)) < 0.7
    probes = np.exp(2j * np.pi * rng.random(on.shape)) * on * rng.random((count, aps, 1))
    return probes / np.linalg.norm(probes, axis=(1, 2), keepdims=True)


def direct_db(position_m, probes):
    site = open_site("munich")
    (point,) = np.flatnonzero(np.isclose(site.points_m[:, :2], position_m[:2]).all(axis=1))
    paths, power_mw = site.paths, np.zeros(len(probes))
    first = paths.counts[:point].sum(dtype=int)
    for path, ap in enumerate(np.repeat(np.arange(10), paths.counts[point]), first):
        angles_rad = (
            np.array([float(each[path])]) for each in (paths.departure_azimuth_rad, paths.departure_zenith_rad)
        )
        x, u, v = panel.to_panel_frame(*angles_rad, site.ap_azimuths_rad[ap], 0.0)
        response = np.array([np.exp(1j * np.pi * (n * u[0] + m * v[0])) for m in range(4) for n in range(8)])
        gain_db = 1 + float(paths.gain_db[path]) + panel.element_gain_db(x, u, v)[0]
        power_mw += 10 ** (gain_db / 10) * abs(probes[:, ap].conj() @ response) ** 2
    return 10 * np.log10(power_mw + 1e-25)


@pytest.mark.parametrize(("env_id", "options"), [(DMIMO, {}), (TRACKING, {"speed_kmh": 0, "blockage": False})])
def test_probes_and_own_serving_beams_are_sums_over_paths(env_id, options):
    probes, serving = some_probes(), some_probes(1, count=3)[:, 0]
    env = gym.make(env_id, probing_beams=probes, codebook=serving, floor_db=-150, **options)
    assert env.action_space.n == 35
    from_each_ap = np.kron(np.eye(10), serving).reshape(30, 10, 32)
    for seed in range(4):
        env.reset(seed=seed)
        expected_db = direct_db(env.position_m, np.vstack([from_each_ap, probes])).clip(-150)
        np.testing.assert_allclose(env.true_sweep_db, expected_db, atol=0.01)


@pytest.mark.parametrize("env_id", [DMIMO, TRACKING])
def test_a_serving_beam_sent_as_a_probe_meets_the_same_blockers(env_id):
    options = {"blockage": True, "ue_antenna": "directional"}
    serving = beamgym.Task(env_id).codebook
    env = gym.make(env_id, probing_beams=np.kron(np.eye(10), serving[[3, 12]]).reshape(20, 10, 32), **options)
    env.reset(seed=1)
    for _ in range(4):
        env.step(0)
    np.testing.assert_allclose(
        env.true_sweep_db[320:], env.true_sweep_db[:320].reshape(10, 32)[:, [3, 12]].ravel(), atol=0.02
    )


def test_the_cell_s_probes_are_gains_of_its_channels():
    probes = some_probes(1, 64)
    table = load_setting("cell", probing_beams=probes[:, 0]).table
    np.testing.assert_allclose(
        10 ** (table.sweeps_db[:, 64:] / 10), abs(table.channels @ probes[:, 0].conj().T) ** 2, atol=1e-3
    )


def test_a_wide_beam_is_strongest_over_its_own_narrow_beams():
    for env, wide in (("dmimo", 4), ("cell", 8)):
        game = beamgym.Task(env, probing_beams="wide")
        gains = abs(game.codebook @ game.probing_codebook[:wide, 0].conj().T) ** 2
        assert game.beams - game.serving_beams == wide * game.aps
        assert (np.bincount(gains.argmax(axis=1)) == 8).all()
        assert gains.max(axis=1).min() > 0.3 / 8  # an ideal one would have an eighth of a narrow beam's gain


@pytest.mark.parametrize("serve", ["strongest", "chosen"])
def test_a_probe_only_beam_never_serves(serve):
    env = gym.make(DMIMO, probing_beams="random", probes=1, serve=serve)
    env.reset(seed=0)
    *_, info = env.step(330)
    if serve == "chosen":
        np.testing.assert_array_equal(info["action_mask"], np.arange(352) < 320)
        *_, info = env.step(330)
    assert info["served_beam"] == -1
    assert info["gap_db"] == pytest.approx(env.true_sweep_db[:320].max() + 113)


@pytest.mark.parametrize(
    ("probes", "message"),
    [
        (random_probes(10, 32) * 10**0.5, "10 times the power of one AP"),
        (random_probes(10, 32) * np.linspace(0.5, 1, 32), "not phase-only"),
        (random_probes(9, 32), "10 APs × 32 antennas"),
        (random_probes(10, 32) * np.nan, "NaN"),
        ("wdie", "must be one of 'wide', 'random'"),
        ("nowhere.npy", "no codebook file"),
    ],
)
def test_bad_probes_are_refused_from_options_and_from_agents(probes, message):
    with pytest.raises(ValueError, match=message):
        gym.make(DMIMO, probing_beams=probes)
    if not isinstance(probes, str):
        agent = type("Shouting", (), {"probing_codebook": probes, "act": lambda self, obs: np.zeros(len(obs), int)})
        with pytest.raises(beamgym.AgentError, match=message):
            beamgym.evaluate(agent, episodes=20)


def test_probes_come_from_a_file_and_go_into_an_export(tmp_path):
    from beamgym.tables.export import write_export

    np.save(tmp_path / "probes.npy", some_probes(1, 64))
    table = load_setting("cell", probing_beams=tmp_path / "probes.npy").table
    write_export(table, tmp_path / "cell.npz")
    again = load_setting("measured", data=tmp_path / "cell.npz").table
    assert (again.beams, again.serving_beams) == (69, 64)
    np.testing.assert_array_equal(again.sweeps_db, table.sweeps_db)


def test_an_outside_agent_brings_probes_and_is_said_to_learn_from_channels():
    class Own:
        probing_codebook = some_probes()

        def fit(self, task):
            self.decode, self.powers = task.decode, task.covariances().powers(self.probing_codebook)

        def act(self, obs):
            return np.where(self.decode(obs).probed[:, 324], 0, 324)

    result = beamgym.evaluate(Own, probes=2, episodes=20, survey_size=30, probing_beams="wide", noise_db=0, step_db=0)
    episode = result.episodes.iloc[0]
    assert result.learned_from == "channels"
    assert episode.reports[0] == pytest.approx(max(direct_db(episode.position, some_probes())[4], -113), abs=0.01)


@pytest.mark.parametrize("env", ["dmimo", "tracking", "cell"])
def test_a_task_s_covariances_are_its_survey_s_with_noise(env):
    exact = {"noise_db": 0, "step_db": 0} | ({"estimate_snr_db": None} if env == "cell" else {})
    ideal, noisy = (beamgym.Task(env, survey_size=200, **options) for options in (exact, {}))
    ideal_db, noisy_db = (10 * np.log10(t.covariances().beam_powers(t.codebook) + 1e-30) for t in (ideal, noisy))
    strong = ideal.train.sweeps_db > ideal.train.sweeps_db.max(axis=1, keepdims=True) - 6
    np.testing.assert_allclose(ideal_db[strong], ideal.train.sweeps_db[strong], atol=0.01)
    assert 0.1 < (noisy_db - ideal_db)[strong].std() < 1.5


def test_covariances_agree_with_their_matrices():
    rng, probes = np.random.default_rng(0), some_probes()
    factors = Factors(rng.normal(size=(6, 10, 2, 64)).astype(np.float32).view(np.complex64), (4, 8))
    lags = beamgym.Task("dmimo", survey_size=6).covariances()
    gain, shift_v, shift_u = rng.random((3, 6, 10))
    row, column = np.indices((4, 8)).reshape(2, -1)
    ramp = np.sqrt(gain)[..., None] * np.exp(1j * np.pi * (shift_v[..., None] * row + shift_u[..., None] * column))
    for covariances in (factors, lags):
        changed = covariances.matrices() * ramp[..., None] * ramp[..., None, :].conj()
        expected = np.einsum("pai,uaik,pak->up", probes.conj(), changed, probes).real
        np.testing.assert_allclose(covariances.changed(gain, shift_v, shift_u).powers(probes), expected, rtol=1e-3)


def test_an_estimate_errs_as_a_report_of_as_many_samples_would():
    silent = Lags.zeros(4000, 1, (4, 8)).estimated(np.random.default_rng(0), 2.0, 100)
    beam = panel.steering(np.array([0.3]), np.array([-0.6]), (4, 8))[0]
    assert np.einsum("i,uik,k->u", beam.conj(), silent.matrices()[:, 0], beam).real.std() == pytest.approx(
        0.2, rel=0.05
    )
