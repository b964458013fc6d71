import pickle
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

import beamgym
from beamgym.games.setting import load_setting
from beamgym.radio import panel
from beamgym.scenarios.dmimo import DMIMO

FAULTS = {"phase_error_deg": 20, "gain_error_db": 1}


@pytest.fixture(scope="module")
def site():
    return beamgym.generate_site(2, aps=3, users=25)


def table_of(site, **options):
    return load_setting("dmimo", site=site, floor_db=-250, **options).table


def channels_on_subcarriers(site, offsets_hz):
    """(points, aps, subcarriers, antennas), written out path by path."""
    paths = site.paths
    channels = np.zeros((*paths.counts.shape, len(offsets_hz), 32), complex)
    row, column = np.divmod(np.arange(32), 8)
    for path, link in enumerate(np.repeat(np.arange(paths.counts.size), paths.counts.ravel())):
        point, ap = divmod(link, paths.counts.shape[1])
        aside, zenith = paths.departure_azimuth_rad[path] - site.ap_azimuths_rad[ap], paths.departure_zenith_rad[path]
        gain_db = 1 + paths.gain_db[path] + 8 - panel.element_loss_db(aside, zenith)
        wave = np.exp(1j * np.pi * (row * np.cos(zenith) + column * np.sin(zenith) * np.sin(aside)))
        turns = np.exp(1j * paths.phase_rad[path] - 2j * np.pi * offsets_hz * float(paths.delay_s[path]))
        channels[point, ap] += 10 ** (gain_db / 20) * np.outer(turns, wave)
    return channels


def assert_same_powers(found_db, expected):
    assert (abs(10 ** (found_db / 10) - expected) < 2e-4 * expected.max(axis=1, keepdims=True)).all()


@pytest.mark.parametrize(("bandwidth_mhz", "faults"), [(0, {}), (0, FAULTS), (15, {}), (100, FAULTS), (400, {})])
def test_beams_probes_and_covariances_are_the_mean_over_subcarriers(site, bandwidth_mhz, faults):
    table = table_of(site, bandwidth_mhz=bandwidth_mhz, probing_beams="random", **faults)
    subcarriers = 1 + 15 * bandwidth_mhz
    offsets_hz = ((np.arange(subcarriers) + 0.5) / subcarriers - 0.5) * bandwidth_mhz * 1e6
    channels = channels_on_subcarriers(site, offsets_hz)
    channels *= DMIMO(site, **faults).element_errors(site, 0)[:, None]
    serving = np.mean(abs(channels @ table.codebook.conj().T) ** 2, axis=2).reshape(25, -1)
    probes = np.mean(abs(channels @ table.probing_codebook.conj().transpose(1, 2, 0)) ** 2, axis=2).sum(axis=1)
    assert_same_powers(table.sweeps_db, np.hstack([serving, probes]))
    expected = channels.swapaxes(2, 3) @ channels.conj() / subcarriers
    errors = abs(table.spatial.loaded().matrices() - expected)
    assert (errors.max(axis=(2, 3)) <= 1e-3 * abs(expected).max(axis=(2, 3))).all()


@pytest.mark.parametrize("change", [{"bandwidth_mhz": 1000}, {"gain_error_db": 1e-9}])
def test_paths_far_apart_and_no_faults_give_the_sum_of_powers_through_any_device(site, change):
    apart = replace(site, paths=site.paths._replace(delay_s=np.arange(len(site.paths.gain_db)) * 1e-6))
    device = {"blockage": True, "ue_antenna": "directional", "ap_downtilt_deg": 10, "beam_grid": (3, 5)}
    assert_same_powers(table_of(apart, **device, **change).sweeps_db, 10 ** (table_of(site, **device).sweeps_db / 10))


def test_fading_is_refused_where_it_would_be_wrong(site):
    with pytest.raises(ValueError, match="needs each path's delay"):
        table_of(replace(site, paths=site.paths._replace(delay_s=None)), bandwidth_mhz=100)
    with pytest.raises(ValueError, match="tracking cannot fade"):
        load_setting("tracking", bandwidth_mhz=100)


def test_errors_have_their_deviations_and_belong_to_one_ap_of_one_site(site):
    radios = DMIMO(site, panel=(32, 32), **FAULTS)
    errors = radios.element_errors(site, 0)
    assert np.angle(errors, deg=True).std() == pytest.approx(20, rel=0.04)
    assert (20 * np.log10(abs(errors))).std() == pytest.approx(1, rel=0.04)
    others = radios.element_errors(beamgym.generate_site(3, aps=3, users=1), 0)
    assert abs(np.corrcoef(np.angle([*errors, *others])) - np.eye(6)).max() < 0.12


def test_phase_errors_cost_the_cell_what_theory_says_and_the_rate_shows_it():
    options = {"antennas": 1024, "paths": 1, "spread_deg": 0, "users": [50], "mean_angle": "region", "snr_db": -20}
    exact, faulty = (load_setting("cell", phase_error_deg=deg, **options).table for deg in (0, 40))
    assert (exact.best_db - faulty.best_db).mean() == pytest.approx(10 * np.log10(np.e) * np.radians(40) ** 2, abs=0.2)
    np.testing.assert_array_equal(faulty.codebook, exact.codebook)
    rates = [beamgym.evaluate("dft", "cell", phase_error_deg=deg, episodes=500).rate_bps_hz for deg in (0, 40)]
    assert rates[1] < rates[0] - 0.3


def test_faults_do_not_hide_that_a_fit_has_seen_a_cells_users():
    channels = np.random.default_rng(0).normal(size=(400, 8, 2)) @ [1, 1j]
    agent = beamgym.fit("lookup", "cell", channels=channels, probes=[2, 2])
    with pytest.raises(ValueError, match="fitted on"):
        beamgym.evaluate(agent, "cell", channels=channels, probes=[2, 2], split_seed=1, **FAULTS)


def test_a_moving_user_meets_the_same_faults_on_serving_beams_and_on_probes():
    site = beamgym.generate_site(8, aps=2, size_m=100, spacing_m=4)
    serving = DMIMO().serving
    probes = np.stack([serving, 0 * serving], axis=1)
    sweeps_db = []
    for faults in ({}, FAULTS):
        env = gym.make("beamgym/Tracking-v0", site=site, probing_beams=probes, **faults)
        env.reset(seed=0)
        sweeps_db.append(env.true_sweep_db[None])
    exact_db, faulty_db = sweeps_db
    assert_same_powers(faulty_db[:, 64:], 10 ** (faulty_db[:, :32] / 10))
    assert abs(faulty_db - exact_db).mean() > 1


@pytest.mark.parametrize("env", ["dmimo", "cell"])
def test_the_game_tells_an_agent_only_the_nominal_array(site, env):
    options = {"site": site} if env == "dmimo" else {}
    exact, faulty = (beamgym.Task(env, **options, **faults).game for faults in ({}, FAULTS))
    assert pickle.dumps(exact) == pickle.dumps(faulty)
