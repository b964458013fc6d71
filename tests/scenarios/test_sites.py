import json

import numpy as np
import pytest
from scipy.io import savemat

from beamgym.envs.setting import load_setting
from beamgym.scenarios.deployment import open_site
from beamgym.sites.site import Site, bundled_sites, paths_from_padded, read_site


def one_path_site(azimuth_deg, zenith_deg, points=2000):
    """An AP that faces +y, and the same single path to every point."""
    values = [-100, 0, *np.radians([azimuth_deg, zenith_deg, 0, 90]), 1]
    paths = paths_from_padded([np.full((points, 1, 1), value, float) for value in values])
    return Site(
        paths,
        np.arange(3.0 * points).reshape(-1, 3),
        np.zeros((1, 3)),
        np.radians([90]),
        28e9,
        np.zeros((0, 0), bool),
        np.zeros(4),
    )


def test_a_beam_that_points_along_a_path_has_the_full_gain():
    layout = load_setting("dmimo").table.layout
    azimuth_deg, zenith_deg = layout.azimuth_deg[13], layout.zenith_deg[13]
    table = load_setting("dmimo", site=one_path_site(90 + azimuth_deg, zenith_deg)).table
    element_db = 8 - 12 * (azimuth_deg**2 + (zenith_deg - 90) ** 2) / 65**2
    assert table.best_beam[0] == 13
    assert table.best_db[0] == pytest.approx(1 - 100 + 10 * np.log10(32) + element_db, abs=1e-3)


def test_the_device_adds_its_own_gains_and_losses():
    site = one_path_site(90, 100)
    omni_db, directional_db, blocked_db = (
        load_setting("dmimo", site=site, floor_db=-200, **options).table.best_db
        for options in ({}, {"ue_antenna": "directional"}, {"blockage": True})
    )
    assert ((directional_db - omni_db).max(), (directional_db - omni_db).min()) == pytest.approx((9, -21), abs=0.01)
    assert np.mean(omni_db - blocked_db > 29.9) == pytest.approx(120 / 360, abs=0.03)


@pytest.mark.parametrize("name", bundled_sites())
def test_bundled_sites(name):
    site = open_site(name)
    assert bundled_sites()[name].stat().st_size <= 10_000_000
    assert "OpenStreetMap" in site.credit
    assert site.paths.counts.shape[0] >= 12_000
    assert site.paths.counts.shape[1] == 10
    # Each line of sight has the free-space loss and the direction of its own link.
    point, ap = np.divmod(
        np.repeat(np.arange(site.paths.counts.size), site.paths.counts.ravel())[site.paths.line_of_sight], 10
    )
    offsets_m = site.points_m[point] - site.ap_positions_m[ap]
    distances_m = np.linalg.norm(offsets_m, axis=1)
    np.testing.assert_allclose(
        site.paths.gain_db[site.paths.line_of_sight], 20 * np.log10(0.0107069 / (4 * np.pi * distances_m)), atol=0.02
    )
    np.testing.assert_allclose(
        np.cos(site.paths.departure_zenith_rad[site.paths.line_of_sight]), offsets_m[:, 2] / distances_m, atol=1e-3
    )


@pytest.mark.parametrize("holdout", ["positions", "blocks"])
def test_no_training_position_is_tested_under_any_other_options(holdout):
    def places(split, **options):
        table = load_setting("dmimo", holdout=holdout, **options).table
        return {tuple(p) for p in table.positions_m[table.users(split)] // (20 if holdout == "blocks" else 0.1)}

    train, test = places("train"), places("test", ue_antenna="directional", blockage=True)
    assert not train & test
    assert not (train | test) & places("val")
    assert places("test", split_seed=1) & train


@pytest.mark.parametrize("suffix", [".npz", ".mat"])
def test_a_site_file_round_trips(tmp_path, suffix):
    site = one_path_site(100, 110, points=9)
    site.save(tmp_path / f"site{suffix}")
    for before, after in zip(site.paths, read_site(tmp_path / f"site{suffix}").paths, strict=True):
        np.testing.assert_allclose(after, before, atol=0.011)


def write_deepmimo(folder, suffix):
    """Two stations, whose set ids are not their numbers and whose path counts differ; one user has no path."""
    folder.mkdir()
    sets = {f"set{i}": {"id": i, "is_tx": i != 3, "is_rx": True, "num_points": 12 if i == 3 else 1} for i in (1, 3, 4)}
    (folder / "params.json").write_text(json.dumps({"txrx_sets": sets, "rt_params": {"frequency": 28e9}}))
    for station, slots in ((1, 1), (4, 3)):
        values = {
            "power": -100 - station,
            "phase": 10,
            "aod_az": 110,
            "aod_el": 105,
            "aoa_az": 0,
            "aoa_el": 90,
            "inter": 0,
        }
        matrices = {
            key: np.where((np.arange(12)[:, None] < 11) & (np.arange(slots) == 0), value, np.nan)
            for key, value in values.items()
        }
        matrices |= {"rx_pos": np.arange(36.0).reshape(12, 3), "tx_pos": np.zeros((1, 3))}
        for key, matrix in matrices.items():
            path = folder / f"{key}_t{station:03}_tx000_r003{suffix}"
            np.savez(path, **{key: matrix}) if suffix == ".npz" else savemat(path, {key: matrix})


@pytest.mark.parametrize("suffix", [".npz", ".mat"])
def test_a_deepmimo_folder_is_a_site(tmp_path, suffix):
    write_deepmimo(tmp_path / "city", suffix)
    options = {"panel": [2, 4], "beam_grid": [1, 6], "ap_azimuth_deg": 90, "ap_downtilt_deg": 5}
    table = load_setting("dmimo", site=tmp_path / "city", **options).table
    expected_db = load_setting("dmimo", site=one_path_site(110, 105), **options).table.sweeps_db[0]
    assert table.sweeps_db.shape == (11, 12)
    np.testing.assert_allclose(table.sweeps_db[0], np.r_[expected_db - 1, expected_db - 4], atol=1e-3)
    next((tmp_path / "city").glob("phase*")).unlink()
    with pytest.raises(ValueError, match="lacks phase"):
        load_setting("dmimo", site=tmp_path / "city")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"site": "paris"}, "munich"),
        ({"site": __file__}, "not a beamgym site"),
        ({"site": "."}, "params.json"),
        ({"panel": 8}, "panel"),
        ({"beam_grid": [100, 100]}, "limit is 16,384"),
        ({"ap_azimuth_deg": [1, 2]}, "each of the 10 APs"),
        ({"floor_db": 0}, "no point hears"),
    ],
)
def test_bad_sites_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        load_setting("dmimo", **options)
