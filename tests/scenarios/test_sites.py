import json
import subprocess
import sys
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from scipy.io import savemat

from beamgym.games.setting import load_setting
from beamgym.scenarios.deployment import open_site
from beamgym.sites.routes import find_streets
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


@pytest.mark.parametrize("grid", [(4, 8), (1, 1), (3, 5), (9, 19)])
def test_a_level_is_the_sum_over_the_links_paths(grid):
    rng = np.random.default_rng(0)
    gain_db = np.where(np.arange(12) < np.array([[12], [0], [1]]), rng.uniform(-110, -90, (3, 12)), -np.inf)
    azimuth_rad = rng.uniform(-1, 1, (3, 12))
    zenith_rad = rng.uniform(1.6, 2, (3, 12))
    zeros = np.zeros((3, 12))
    columns = [gain_db, zeros, azimuth_rad, zenith_rad, zeros, zeros, zeros]
    paths = paths_from_padded([np.tile(column, (20, 1, 1)) for column in columns])
    site = replace(
        one_path_site(0, 90, points=20), paths=paths, ap_positions_m=np.zeros((3, 3)), ap_azimuths_rad=np.zeros(3)
    )
    env = gym.make("beamgym/DMIMO-v0", site=site, beam_grid=grid, power_dbm=0, floor_db=-250)
    env.reset(seed=0)

    row, column = np.indices((4, 8)).reshape(2, -1)
    v = np.cos(zenith_rad)[..., None]
    u = (np.sin(zenith_rad) * np.sin(azimuth_rad))[..., None]
    array_gain = abs(np.exp(1j * np.pi * (row * v + column * u)) @ env.game.codebook.conj().T) ** 2
    element_db = 8 - 12 * (azimuth_rad**2 + (zenith_rad - np.pi / 2) ** 2) / np.radians(65) ** 2
    expected_mw = np.einsum("ap,apb->ab", 10 ** ((gain_db + element_db) / 10), array_gain)
    np.testing.assert_allclose(10 ** (env.true_sweep_db / 10), expected_mw.ravel(), rtol=1e-3, atol=1e-13)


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
    assert bundled_sites()[name].stat().st_size <= {"munich": 12e6, "florence": 10e6}.get(name, 3e6)
    assert "OpenStreetMap" in site.credit
    assert site.paths.counts.shape[0] >= 4_000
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
    np.testing.assert_allclose(site.paths.delay_s[site.paths.line_of_sight], distances_m / 299_792_458, atol=1.1e-11)


@pytest.mark.parametrize("name", bundled_sites())
def test_a_bundled_paths_delay_is_that_of_its_two_directions(name):
    """A path with one bend runs along its departure and its arrival to where they meet."""
    site = open_site(name)
    paths = site.paths
    point, ap = np.divmod(np.repeat(np.arange(paths.counts.size), paths.counts.ravel()), 10)
    offsets_m = site.points_m[point] - site.ap_positions_m[ap]
    lengths_m = paths.delay_s * 299_792_458.0
    assert (lengths_m > np.linalg.norm(offsets_m, axis=1) - 0.004).all()

    departure = unit_vectors(paths.departure_azimuth_rad, paths.departure_zenith_rad)
    arrival = unit_vectors(paths.arrival_azimuth_rad, paths.arrival_zenith_rad)
    normal = np.cross(departure, arrival)
    sine = np.linalg.norm(normal, axis=1)
    do_meet = (sine > 0.5) & (abs(np.vecdot(offsets_m, normal)) < 0.005)
    legs_m = np.array([np.vecdot(np.cross(offsets_m, each), normal) for each in (arrival, departure)])
    errors_m = legs_m[:, do_meet].sum(axis=0) / sine[do_meet] ** 2 - lengths_m[do_meet]
    assert do_meet.sum() > 5000
    assert np.median(abs(errors_m)) < 0.05


@pytest.mark.parametrize(("name", "covered"), [("etoile", 4325), ("san-francisco", 5413)])
def test_the_small_cities_have_users_who_stand_and_users_who_move(name, covered):
    assert load_setting("dmimo", site=name).table.sweeps_db.shape == (covered, 320)
    site = open_site(name)
    streets = find_streets(site.points_m, site.paths.counts.any(axis=1))
    assert streets.spacing_m == 2.5
    assert len(streets.starts) > covered / 2


def unit_vectors(azimuth_rad, zenith_rad):
    across = np.sin(zenith_rad)
    return np.column_stack([across * np.cos(azimuth_rad), across * np.sin(azimuth_rad), np.cos(zenith_rad)])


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
    paths = read_site(tmp_path / f"site{suffix}").paths
    assert paths.delay_s is None
    for before, after in zip(site.paths[:-1], paths[:-1], strict=True):
        np.testing.assert_allclose(after, before, atol=0.011)


@pytest.mark.parametrize("suffix", [".npz", ".mat"])
def test_a_site_file_keeps_short_and_long_delays(tmp_path, suffix):
    site = one_path_site(100, 110, points=500)
    delay_s = np.geomspace(1e-9, 50e-6, 500)
    replace(site, paths=site.paths._replace(delay_s=delay_s)).save(tmp_path / f"site{suffix}")
    np.testing.assert_allclose(read_site(tmp_path / f"site{suffix}").paths.delay_s, delay_s, rtol=0, atol=1.3e-11)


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
        ({"transmitters": [0]}, "not one: leave it out"),
        ({"user_share": 1}, "not one: leave it out"),
        ({"floor_db": 0}, "no point hears"),
    ],
)
def test_bad_sites_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        load_setting("dmimo", **options)


def write_city(folder, orientations=None, change=lambda key, station, matrix: matrix, tracer=None):
    """Three stations (sets 2 to 4), and users in sets 0 and 1 with up to four paths each. Returns the matrices."""
    folder.mkdir(parents=True)
    rng, users, written = np.random.default_rng(0), {0: 40, 1: 20}, {}
    sets = {i: {"id": i, "is_tx": i > 1, "is_rx": True, "num_points": users.get(i, 1)} for i in range(5)}
    for station, angles in enumerate(orientations or [], 2):
        sets[station]["array_orientation"] = angles
    (folder / "params.json").write_text(
        json.dumps({"txrx_sets": sets, "rt_params": {"frequency": 28e9, **(tracer or {})}})
    )
    ranges = {"power": (-110, -90), "phase": (-180, 180), "aod_az": (0, 360), "aod_el": (90, 130)}
    ranges |= {"aoa_az": (-180, 180), "aoa_el": (0, 180), "inter": (0, 2)}
    for user_set, count in users.items():
        points_m = rng.uniform(0, 99, (count, 3))
        for station in (2, 3, 4):
            absent = rng.random((count, station)) < 0.3
            matrices = {
                key: np.where(absent, np.nan, rng.uniform(*span, absent.shape) // 1) for key, span in ranges.items()
            }
            for key, matrix in (matrices | {"rx_pos": points_m, "tx_pos": np.full((1, 3), station)}).items():
                written[key, station, user_set] = matrix
                np.savez(folder / f"{key}_t{station:03}_tx000_r{user_set:03}", **{key: change(key, station, matrix)})
    return written


def test_a_part_of_a_deepmimo_folder_is_that_part_of_the_whole(tmp_path):
    matrices = write_city(tmp_path / "city")
    whole, part = open_site(tmp_path / "city"), open_site(tmp_path / "city", [2, 0], [1], 0.5)
    assert (whole.paths.counts.shape, part.paths.counts.shape) == ((60, 3), (10, 2))
    np.testing.assert_array_equal(part.ap_positions_m[:, 0], [4, 2])
    rows = [np.abs(matrices["rx_pos", 2, 1] - point_m).sum(axis=1).argmin() for point_m in part.points_m]
    keys = ("power", "phase", "aod_az", "aod_el", "aoa_az", "aoa_el", "inter")
    expected = {key: np.hstack([matrices[key, 4, 1], matrices[key, 2, 1]])[rows] for key in keys}
    present = np.isfinite(expected["power"])
    np.testing.assert_array_equal(part.paths.gain_db, expected["power"][present])
    np.testing.assert_array_equal(part.paths.line_of_sight, expected["inter"][present] == 0)
    for key, found_rad in zip(keys[1:-1], part.paths[2:7], strict=True):
        np.testing.assert_allclose(np.exp(1j * found_rad), np.exp(1j * np.radians(expected[key][present])), atol=2e-3)
    assert load_setting("dmimo", site=tmp_path / "city", transmitters=1, user_sets=[0], floor_db=-200).table.beams == 32
    (tmp_path / "city" / "power_t003_tx000_r000.npz").unlink()  # what is not chosen is not read
    assert len(open_site(tmp_path / "city", user_sets=[1]).points_m) == 20


@pytest.mark.parametrize(
    ("tracer", "has_whole_phase"), [("Remcom Wireless Insite", True), ("Sionna Ray Tracing", False)]
)
def test_deepmimo_gives_delays_and_the_whole_phase_at_the_carrier(tmp_path, tracer, has_whole_phase):
    folder = tmp_path / "city"
    matrices = write_city(folder, tracer={"raytracer_name": tracer})
    assert open_site(folder).paths.delay_s is None
    power_db = matrices["power", 3, 1]
    present = np.isfinite(power_db)
    delay_s = np.where(present, np.random.default_rng(1).uniform(1e-8, 2e-6, present.shape), np.nan).astype(np.float32)
    np.savez(folder / "delay_t003_tx000_r001", delay=delay_s)

    paths = open_site(folder, [1], [1]).paths
    np.testing.assert_array_equal(paths.delay_s, delay_s[present])
    expected = np.exp(1j * np.radians(matrices["phase", 3, 1][present]))
    if not has_whole_phase:
        expected *= np.exp(-2j * np.pi * 28e9 * delay_s[present].astype(float))
    np.testing.assert_allclose(np.exp(1j * paths.phase_rad.astype(float)), expected, atol=1e-3)
    with pytest.raises(ValueError, match="lacks delay_t002"):
        open_site(folder)


@pytest.mark.parametrize(
    ("orientations", "tracer"),
    [
        ([[0, 0, 0], [120, 10, 0], [240, 5, 45]], None),
        ([[0, 90, 0], [120, 100, 0], [240, 95, 0]], {"raytracer_name": "Wireless Insite", "raytracer_version": "4.0"}),
    ],
)
def test_panels_face_as_the_folder_says(tmp_path, orientations, tracer):
    write_city(tmp_path / "given", orientations, tracer=tracer)
    write_city(tmp_path / "zeros", [[0, 0, 0]] * 3)
    open_site(tmp_path / "given").save(tmp_path / "site.npz")
    expected = load_setting("dmimo", site=tmp_path / "zeros", ap_azimuth_deg=[0, 120, 240], ap_downtilt_deg=[0, 10, 5])
    np.testing.assert_allclose(load_setting("dmimo", site=tmp_path / "given").table.sweeps_db, expected.table.sweeps_db)
    np.testing.assert_allclose(np.degrees(read_site(tmp_path / "site.npz").ap_downtilts_rad), [0, 10, 5])
    np.testing.assert_allclose(np.degrees(open_site(tmp_path / "zeros").ap_azimuths_rad), 45, atol=10)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda key, station, m: m - 100 * (key == "aod_el"), {}, "zenith is from 0° to 180°"),
        (lambda key, station, m: m + 90 * (key == "aoa_el"), {}, "zenith is from 0° to 180°"),
        (lambda key, station, m: m[::-1] if (key, station) == ("rx_pos", 3) else m, {}, r"transmitters=\[0,2\]"),
        (lambda key, station, m: m[1:] if station == 4 else m, {}, r"transmitters=\[0,1\]"),
        (lambda key, station, m: m[:, :1] if key == "phase" else m, {}, "do not match"),
        (lambda key, station, m: m, {"transmitters": [3]}, "from 0 to 2"),
        (lambda key, station, m: m, {"transmitters": [1, 1]}, "twice"),
        (lambda key, station, m: m, {"user_sets": [2]}, "0 has 40 users, 1 has 20 users"),
        (lambda key, station, m: m, {"user_share": 0}, "raise user_share"),
    ],
)
def test_unsound_deepmimo_folders_and_choices_are_refused(tmp_path, change, options, message):
    write_city(tmp_path / "city", change=change)
    with pytest.raises(ValueError, match=message) as caught:
        load_setting("dmimo", site=tmp_path / "city", **options)
    if advice := str(caught.value).partition("set transmitters=")[2]:
        assert load_setting("dmimo", site=tmp_path / "city", transmitters=json.loads(advice)).table.beams == 64


@pytest.mark.parametrize("shared_parameters", [False, True])
def test_a_dynamic_scenario_is_taken_a_scene_at_a_time(tmp_path, shared_parameters):
    for scene in (10, 2):
        write_city(tmp_path / f"scene_{scene}")
        if shared_parameters:
            (tmp_path / f"scene_{scene}" / "params.json").replace(tmp_path / "params.json")
    with pytest.raises(ValueError, match=r"dynamic scenario of 2 scenes.*scene_2$") as caught:
        open_site(tmp_path)
    assert len(open_site(str(caught.value).split("site=")[1]).points_m) == 60


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("points_m", lambda a: np.r_[a, a], "points_m has the shape"),
        ("points_m", lambda a: a * np.nan, "NaN"),
        ("ap_azimuths_rad", lambda a: a[:0], "ap_azimuths_rad"),
        ("counts", lambda a: a + 1, "add up"),
        ("counts", lambda a: a * 1.0, "right type"),
        ("counts", lambda a: a.astype(np.int64) * 2**62, "outside"),
        ("arrival_zenith_rad", lambda a: a * np.nan, "arrival_zenith_rad"),
        ("gain_db", lambda a: a[1:], "gain_db has the shape"),
        ("street", None, "has no 'street'"),
        ("beamgym_header", lambda a: str(a).replace("28000000000.0", "0"), "frequency_hz"),
        ("beamgym_header", lambda a: str(a).replace(": 0.02,", ": NaN,"), "step of gain_db"),
        ("beamgym_header", lambda a: str(a).replace("steps", "stops"), "has no 'steps'"),
    ],
)
def test_a_damaged_site_file_is_refused(tmp_path, name, change, message):
    one_path_site(100, 110, points=9).save(path := tmp_path / "site.npz")
    with np.load(path) as archive:
        arrays = dict(archive)
    before = arrays.pop(name)
    np.savez(path, **arrays, **({name: change(before)} if change else {}))
    with pytest.raises(ValueError, match=f"damaged.*{message}"):
        read_site(path)


def test_a_site_that_is_built_by_hand_is_checked_too():
    site = one_path_site(100, 110, points=9)
    with pytest.raises(ValueError, match="points_m has the shape"):
        replace(site, points_m=np.zeros((10, 3)))
    with pytest.raises(ValueError, match="departure_zenith_rad runs from 110"):
        replace(site, paths=site.paths._replace(departure_zenith_rad=np.full(9, 110.0)))
    with pytest.raises(ValueError, match="delay_s runs from 35"):
        replace(site, paths=site.paths._replace(delay_s=np.full(9, 35.0)))


def test_a_deepmimo_folder_needs_no_table_library(tmp_path):
    write_city(tmp_path / "city")
    code = "import sys, beamgym, gymnasium as gym; gym.make('beamgym/DMIMO-v0', site=sys.argv[1]); print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code, tmp_path / "city"], text=True).split()
    assert {"pandas", "pyarrow", "torch"}.isdisjoint(imported)
