import itertools

import gymnasium as gym
import numpy as np
import pytest
from scipy.special import modfresnelm

import beamgym
from beamgym.games.setting import load_setting
from beamgym.radio import surfaces
from beamgym.sites.generated.city import city_plan
from beamgym.sites.generated.plan import Plan, sides
from beamgym.sites.generated.tracer import trace_plan
from beamgym.sites.generated.walls import lit_by, walls_of
from beamgym.sites.site import read_site

LIGHT = 299_792_458
FEW = {"cities": 6, "users": 30, "aps": 3}


def field_at(plan, ap, place):
    paths = trace_plan(plan, np.array([ap]), np.array([place]), 1.5, 28e9)
    return (10 ** (paths.gain_db / 20) * np.exp(1j * paths.phase_rad))[paths.arrival_zenith_rad < np.pi / 2].sum()


def test_open_ground_is_the_two_ray_model():
    paths = trace_plan(Plan(200, [], [], "concrete"), np.array([[0, 0, 8.0]]), np.array([30 + 40j]), 1.5, 28e9)
    lengths_m = np.hypot(50, [6.5, 9.5])
    sine = 9.5 / lengths_m[1]
    root = np.sqrt(5.24 - 1 + sine**2)
    fields = [1, (5.24 * sine - root) / (5.24 * sine + root)] * np.exp(-2j * np.pi * 28e9 * lengths_m / LIGHT)
    fields *= LIGHT / 28e9 / (4 * np.pi * lengths_m)
    np.testing.assert_allclose(10 ** (paths.gain_db / 20) * np.exp(1j * paths.phase_rad), fields, rtol=1e-4)
    np.testing.assert_allclose(paths.delay_s, lengths_m / LIGHT, rtol=1e-6)
    np.testing.assert_allclose(paths.departure_azimuth_rad, np.arctan2(40, 30), rtol=1e-6)
    np.testing.assert_allclose(paths.arrival_azimuth_rad, np.arctan2(-40, -30), rtol=1e-6)
    np.testing.assert_allclose(np.cos(paths.departure_zenith_rad), [-6.5, -9.5] / lengths_m, atol=1e-6)
    np.testing.assert_allclose(np.cos(paths.arrival_zenith_rad), [6.5, -9.5] / lengths_m, atol=1e-6)
    assert paths.line_of_sight.tolist() == [True, False]


@pytest.mark.parametrize("edge", [40 + 20j, 40 - 20j], ids=["the shadow", "the reflection"])
def test_diffraction_makes_the_field_continuous_where_a_ray_ends(edge):
    plan = Plan(400, [[0j, 90j, -90 + 90j, -90 + 0j]], ["brick"], "concrete")
    one_side, other_side = (field_at(plan, [-40, -20, 3.0], edge + aside) for aside in (1e-6j, -1e-6j))
    free = LIGHT / 28e9 / (4 * np.pi * 2 * abs(edge))
    assert abs(one_side - other_side) < 0.01 * free
    assert abs(one_side) > 0.3 * free


def test_the_transition_function_is_the_fresnel_integral():
    for x in np.geomspace(1e-3, 100, 30):
        exact = 2j * np.sqrt(x) * np.exp(1j * x) * modfresnelm(np.sqrt(x))[0]
        term = surfaces._boundary_term(0.01, np.pi, 2 * x / 0.01**2)
        assert abs(term * np.tan(0.005) / exact - 1) < 0.03


def crossing(start, end, wall):
    """How far along the segment and along the wall they cross, as shares."""
    step, span, offset = end - start, wall[1] - wall[0], wall[0] - start
    with np.errstate(all="ignore"):
        return np.array([(offset.conjugate() * span).imag, (offset.conjugate() * step).imag]) / (
            (step.conjugate() * span).imag
        )


def images_by_brute_force(walls, ap, user):
    """The lengths of the rays with up to three reflections, by trying every sequence of walls."""
    every = np.array(walls).T
    for order in range(4):
        for sequence in itertools.product(walls, repeat=order):
            images = [ap]
            for start, end in sequence:
                images.append(start + ((images[-1] - start) / (end - start)).conjugate() * (end - start))
            points = [user]
            for wall, image in zip(sequence[::-1], images[::-1], strict=False):
                along, on_wall = crossing(points[-1], image, wall)
                if not (1e-9 < along < 1 and 0 < on_wall < 1):
                    break
                points.append(points[-1] + along * (image - points[-1]))
            else:
                shares = [crossing(a, b, every) for a, b in itertools.pairwise([*points, ap])]
                if not any(((abs(both - 0.5) < 0.5 - 1e-9).all(axis=0)).any() for both in shares):
                    yield abs(images[-1] - user)


def test_the_wedges_hold_exactly_the_rays_of_the_method_of_images():
    site = beamgym.generate_site(0, aps=1, users=8, size_m=100)
    plan = city_plan(0, 100)
    walls = [
        side for block in plan.blocks for side in sides(block) if max(abs(sum(side).real), abs(sum(side).imag)) < 99.9
    ]
    ap = complex(*site.ap_positions_m[0, :2])
    lit = lit_by(walls_of(plan), np.array([ap]))
    orders = set()
    for x_m, y_m, _ in site.points_m:
        found = lit.wedges[(np.einsum("skw,k->sw", lit.borders, [x_m, y_m, 1]) > 0).all(axis=0)]
        expected_m = sorted(images_by_brute_force(walls, ap, complex(x_m, y_m)))
        np.testing.assert_allclose(np.sort(abs(found["source_m"] - complex(x_m, y_m))), expected_m)
        orders |= set(found["reflections"])
    assert orders == {0, 1, 2, 3}


@pytest.mark.parametrize("size_m", [None, 100])
def test_every_seed_gives_a_city_with_its_aps_and_users_on_the_street(size_m):
    for seed in range(60):
        site = beamgym.generate_site(seed, aps=None, users=20, size_m=size_m)
        places = np.vstack([site.points_m, site.ap_positions_m]) @ [1, 1j, 0]
        assert len(set(places)) == len(places)
        for block in city_plan(seed, size_m).blocks:
            outside_m = np.max([((places - a) * abs(b - a) / (a - b)).imag for a, b in sides(block)], axis=0)
            assert outside_m.min() > 0.49


def test_a_seed_keeps_its_city_and_fewer_users_are_a_part_of_it(tmp_path):
    whole, part = beamgym.generate_site(7), beamgym.generate_site(7, users=50)
    assert whole.paths.counts.shape == (9393, 10)
    assert whole.paths.gain_db.mean() == pytest.approx(-141.165, abs=0.001)
    rows = np.flatnonzero(np.isin(whole.points_m @ [1, 1j, 0], part.points_m @ [1, 1j, 0]))
    of_point = np.repeat(np.arange(len(whole.points_m)), whole.paths.counts.sum(axis=1))
    np.testing.assert_allclose(whole.paths.gain_db[np.isin(of_point, rows)], part.paths.gain_db, atol=1e-4)
    np.testing.assert_array_equal(beamgym.generate_site(7, aps=3, users=1).street, whole.street)
    assert load_setting("dmimo", site="generated-7").table.digest == load_setting("dmimo", site=whole).table.digest
    part.save(tmp_path / "city.npz")
    np.testing.assert_allclose(read_site(tmp_path / "city.npz").paths.delay_s, part.paths.delay_s, atol=2e-11)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"seed": -1}, "seed"),
        ({"aps": 0}, "aps"),
        ({"users": 0}, "users"),
        ({"size_m": 5000}, "size_m"),
        ({"ap_height_m": np.nan}, "ap_height_m"),
        ({"spacing_m": 0.25, "aps": 64}, "links"),
    ],
)
def test_bad_arguments_are_named(arguments, named):
    with pytest.raises(ValueError, match=named):
        beamgym.generate_site(**{"seed": 7} | arguments)


@pytest.mark.parametrize(
    ("env", "options"),
    [("Tracking", {"site": "generated-8"}), ("DMIMO", {"site": "generated-8", "blockage": True}), ("Cities", FEW)],
)
def test_a_generated_city_is_played_and_drawn(env, options):
    env = gym.make(f"beamgym/{env}-v0", render_mode="rgb_array", position_error_m=2, **options)
    env.reset(seed=0)
    env.step(3)
    assert (env.render()[:, :300] == 204).all(axis=2).mean() > 0.05  # the grey of buildings


def test_a_city_lies_in_one_split_and_held_out_cities_do_not_move():
    few, more = (load_setting("cities", **FEW | {"cities": cities}).table for cities in (3, 6))
    assert [len(np.unique(more.blocks[more.users(split)])) for split in ("train", "val", "test")] == [6, 25, 50]
    assert len({site.settings["seed"] for site in more.block_sites}) == 81
    for name, column in few.per_user().items():
        np.testing.assert_array_equal(column, more.per_user()[name][: len(column)])
    small, large = (beamgym.evaluate("random", "cities", **FEW | {"cities": n}, episodes=200) for n in (3, 6))
    np.testing.assert_array_equal(small.records["gap_db"], large.records["gap_db"])
    assert "position" not in small.records


@pytest.mark.parametrize("options", [{}, {"bandwidth_mhz": 100, "phase_error_deg": 20, "blockage": True}])
def test_each_users_covariance_is_that_of_its_own_city(options):
    table = load_setting("cities", **FEW, **options).table
    rows = np.random.default_rng(0).integers(len(table.sweeps_db), size=200)
    powers = table.spatial[rows].loaded().beam_powers(table.codebook)
    truth = 10 ** (table.sweeps_db[rows] / 10)
    assert (abs(powers - truth) < 1e-4 * truth.max(axis=1, keepdims=True)).all()


def test_a_fit_on_cities_plays_a_real_one_and_none_that_it_has_seen():
    agent = beamgym.fit("knn", "cities", cities=4, users=40)
    assert beamgym.evaluate(agent, "dmimo", episodes=20).mean_gap_db > 0
    trained_on = load_setting("cities", cities=4, users=40).table.block_sites[-1].settings["seed"]
    with pytest.raises(ValueError, match="fitted on"):
        beamgym.evaluate(agent, "dmimo", site=f"generated-{trained_on}", episodes=20)


def test_real_cities_take_the_place_of_the_test_cities_alone():
    options = {"cities": 2, "users": 10}
    generated, real = (load_setting("cities", test=test, **options).table for test in ("generated", "real"))
    for split in ("train", "val"):
        np.testing.assert_array_equal(real.sweeps_db[real.users(split)], generated.sweeps_db[generated.users(split)])
    sites = ["etoile", "florence", "munich", "san-francisco"]
    assert np.flatnonzero(sum(real.groups[site] for site in sites)).tolist() == real.users("test").tolist()
    assert len(set(real.blocks[real.users("test")])) == len(real.users("test"))
    whole = load_setting("dmimo", site="florence").table
    of_place = dict(zip(whole.identities[:, 0], whole.sweeps_db, strict=True))
    rows = np.flatnonzero(real.groups["florence"])
    np.testing.assert_array_equal(real.sweeps_db[rows], [of_place[place] for place in real.identities[rows, 0]])
    np.testing.assert_array_equal(real.site_of(rows[0]).ap_positions_m, whole.site.ap_positions_m)
    with pytest.raises(ValueError, match="aps, beside the real cities"):
        load_setting("cities", test="real", aps=4)
