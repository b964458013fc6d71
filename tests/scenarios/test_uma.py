"""The urban macro scenario, against TR 38.901's formulas and Sionna's own full computation."""

import os
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
import torch

import beamgym
from beamgym.games.setting import load_setting
from beamgym.scenarios import uma_channels
from beamgym.scenarios.uma import UMa
from beamgym.scenarios.uma_drop import Drop

USERS = 200


def table(**options):
    return load_setting("uma", users=USERS, **options).table


@pytest.fixture(scope="module")
def all_links():
    """Of each user to each of the seven sites, before any is chosen."""
    columns = []
    uma_channels.config.seed = 0
    for _ in range(40):
        sites, _ = uma_channels.draw_sites(0.8, 200.0)
        draw = uma_channels.tr38901.LSPGenerator(sites)
        draw.topology_updated_callback()
        by_user = sites.h_ut[:, None], sites.indoor[:, None]
        by_link = sites.distance_2d, sites.distance_2d_in, sites.outdoor_los, draw().pathloss
        columns.append([each.flatten().numpy() for each in torch.broadcast_tensors(*by_user, *by_link)])
    return [np.concatenate(column) for column in zip(*columns, strict=True)]


def test_the_shares_indoors_and_in_sight_are_tr_38901s(all_links):
    height_m, indoor, distance_m, depth_m, los, _ = all_links
    outside_m = distance_m - depth_m
    raised = (np.maximum(height_m - 13, 0) / 10) ** 1.5 * 1.25 * (outside_m / 100) ** 3 * np.exp(-outside_m / 150)
    chance = (18 / outside_m + np.exp(-outside_m / 63) * (1 - 18 / outside_m)) * (1 + raised)  # table 7.4.2-1
    assert indoor.mean() == pytest.approx(0.8, abs=0.03)
    assert distance_m.min() >= 35
    for among in (outside_m < 120, outside_m >= 120):
        assert los[among].mean() == pytest.approx(chance[among].mean(), abs=0.03)


def test_the_path_loss_is_tr_38901s(all_links):
    height_m, indoor, distance_m, depth_m, los, loss_db = all_links
    log_distance, carrier_db = np.log10(np.hypot(distance_m, 25 - height_m)), 20 * np.log10(30)
    in_sight_db = 28 + 22 * log_distance + carrier_db  # table 7.4.1-1; the breakpoint is kilometres away
    hidden_db = np.maximum(in_sight_db, 13.54 + 39.08 * log_distance + carrier_db - 0.6 * (height_m - 1.5))
    excess_db = loss_db - np.where(los, in_sight_db, hidden_db)
    wall_db = 5 - 10 * np.log10(0.3 * 10 ** (-(2 + 0.2 * 30) / 10) + 0.7 * 10 ** (-(5 + 4 * 30) / 10))  # 7.4.3-2
    np.testing.assert_allclose(excess_db[~indoor], 0, atol=0.01)
    assert (excess_db - 0.5 * depth_m)[indoor].mean() == pytest.approx(wall_db, abs=0.4)
    assert (excess_db - 0.5 * depth_m)[indoor].std() == pytest.approx(4.4, abs=0.4)


def test_the_fading_is_sionnas_own_at_every_antenna():
    links, tr38901 = uma_channels.draw_links(0, 0.5, 200.0), uma_channels.tr38901
    assert {(False, True), (False, False), (True, True)} <= set(zip(links.indoor, links.los, strict=True))
    full = tr38901.ChannelCoefficientsGenerator(30e9, *uma_channels.arrays((2, 3), 2), True, **uma_channels.ON_CPU)
    paths, delays_s = full(1, 1.0, links.k_factor, links.rays, links.topology, links.cluster_spread_s)
    turns = torch.exp(-2j * np.pi * uma_channels.FREQUENCIES_HZ[:, None] * delays_s[:, 0, :, None])
    # Sionna numbers elements by polarisation, then by column, then by row from the top.
    response = (turns @ paths[:, 0].flatten(3)).unflatten(3, (2, 2, 2, 3, 2)).flip(-1)
    expected = response.permute(0, 1, 4, 2, 3, 5, 7, 6).flatten(3, 5).flatten(-2)
    np.testing.assert_allclose(uma_channels.fading(links, (2, 3), 2), expected, atol=2e-3)


def test_an_outdoor_user_in_sight_hears_the_beam_that_points_at_it_as_the_link_budget_says():
    users, drop = table(indoor=0), Drop(USERS, 0.0, 200.0, 32, "best").arrays()
    x, y, z = users.positions_m[users.groups["los"]].T
    best = users.best_beam[users.groups["los"]]
    assert np.mean(best % 8 == (y / np.linalg.norm([x, y, 25 - z], axis=0) / 0.866 + 1) * 4 // 1) > 0.85
    assert np.mean(abs(np.degrees(np.arctan2(y, x))) < 65) > 0.95
    # The peak gains: 32 elements of 8 dBi, and 4 of 5.3 dBi. Users are off both boresights, and between beams.
    peak_dbm = 40 - 10 * np.log10(660) + 23.05 + 11.32 - drop["path_loss_db"]
    short_db = (peak_dbm - users.best_db)[users.groups["los"]]
    assert 0 < short_db.min() < 3 < np.median(short_db) < 10


def test_the_receive_beams_are_those_of_the_pairs():
    pairs_db = table(ue_beams="pairs").sweeps_db.reshape(USERS, 8, 32)
    best, random = table(), table(ue_beams="random")
    errors_db = abs(pairs_db - random.sweeps_db[:, None]).mean(axis=2)
    assert abs(best.sweeps_db - pairs_db[np.arange(USERS), pairs_db.max(axis=2).argmax(axis=1)]).mean() < 0.02
    np.testing.assert_allclose(best.best_db, pairs_db.max(axis=(1, 2)), atol=0.01)
    assert errors_db.min(axis=1).mean() < 0.02
    assert np.bincount(errors_db.argmin(axis=1), minlength=8).min() > 10


def test_a_serving_beam_has_the_same_level_as_a_probe_only_one():
    usual = table()
    np.testing.assert_allclose(
        table(probing_beams=usual.codebook[:, None]).sweeps_db[:, 32:], usual.sweeps_db, atol=0.01
    )


def test_users_keep_their_identity_under_other_beams_and_noise_but_not_in_another_setting():
    usual, quiet = table(), table(noise_figure_db=3)
    assert (usual.noise_power_db, quiet.noise_power_db, quiet.floor_db) == (-113, -120, usual.floor_db)
    np.testing.assert_array_equal(quiet.sweeps_db, usual.sweeps_db)
    np.testing.assert_array_equal(table(beams=64).identities, usual.identities)
    assert not np.isin(table(indoor=0).positions_m[:, 0], usual.positions_m[:, 0]).any()
    with pytest.raises(ValueError, match="test users"):
        beamgym.evaluate("fixed", "uma", users=USERS, fit_options={"split_seed": 1, "ue_beams": "random"})


def generator_states():
    return [state.tolist() for state in (torch.get_rng_state(), *torch.cuda.get_rng_state_all())]


def test_a_damaged_or_deleted_cache_is_made_again_alike_and_torchs_generator_is_left_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("BEAMGYM_CACHE", str(tmp_path / "new"))
    states, digest = generator_states(), UMa(users=20).table(0).digest
    (path,) = tmp_path.glob("new/*.npz")
    path.write_bytes(path.read_bytes()[:2000])
    assert UMa(users=20).table(0).digest == digest
    assert generator_states() == states
    monkeypatch.setenv("BEAMGYM_CACHE", str(path))
    with pytest.raises(ValueError, match="set BEAMGYM_CACHE"):
        gym.make("beamgym/UMa-v0", users=21)


def test_a_cached_drop_needs_neither_torch_nor_sionna():
    UMa(users=USERS).table(0)
    program = (
        f"import sys, gymnasium; gymnasium.make('beamgym:beamgym/UMa-v0', users={USERS}).reset(); "
        "assert not {'torch', 'sionna'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True, env=os.environ)
