"""These need the `trace` extra, and LLVM 16 or newer."""

import itertools
from pathlib import Path

import numpy as np
import pytest

from beamgym.cli.main import main
from beamgym.games.setting import load_setting
from beamgym.scenarios.deployment import open_site
from beamgym.sites import tracing
from beamgym.sites.site import read_site

pytestmark = pytest.mark.xdist_group("sionna")  # one process compiles Sionna's kernels once


@pytest.fixture
def rt():
    try:
        return tracing._import_sionna()
    except ValueError as error:
        pytest.skip(str(error))


def test_without_sionna_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(__import__("sys").modules, "drjit", None)
    with pytest.raises(ValueError, match=r"\.\[trace\]"):
        tracing.trace_site("munich")


def test_an_old_llvm_is_named(rt, monkeypatch):
    import drjit

    monkeypatch.setattr(tracing, "_OLDEST_LLVM", 999)
    monkeypatch.setattr(drjit, "has_backend", lambda backend: backend == drjit.JitBackend.LLVM)
    with pytest.raises(ValueError, match="DRJIT_LIBLLVM_PATH"):
        tracing.trace_site("munich")


def test_a_traced_street_has_free_space_loss_and_sionnas_own_beam_powers(rt, in_tmp):
    arguments = "trace simple_street_canyon --aps 2 --size 60 --spacing 6 --rays 3000 --depth 1 --paths 50 --out s.npz"
    assert main(arguments.split()) == 0
    assert (in_tmp / "s.map.png").exists()
    site = read_site("s.npz")
    point, ap = np.divmod(
        np.repeat(np.arange(site.paths.counts.size), site.paths.counts.ravel())[site.paths.line_of_sight], 2
    )
    distances_m = np.linalg.norm(site.points_m[point] - site.ap_positions_m[ap], axis=1)
    assert len(distances_m) > 20
    np.testing.assert_allclose(
        site.paths.gain_db[site.paths.line_of_sight], 20 * np.log10(0.0107069 / (4 * np.pi * distances_m)), atol=0.02
    )
    np.testing.assert_allclose(site.paths.delay_s[site.paths.line_of_sight], distances_m / 299_792_458, atol=1.1e-11)

    table = load_setting("dmimo", site=site).table
    user = table.sweeps_db[:, :32].max(axis=1).argsort()[-10]
    scene = tracing.load_scene("simple_street_canyon", 28)
    scene.tx_array = rt.PlanarArray(num_rows=4, num_cols=8, pattern="tr38901", polarization="V")
    scene.add(
        rt.Transmitter(
            "ap", position=site.ap_positions_m[0].tolist(), orientation=[float(site.ap_azimuths_rad[0]), 0, 0]
        )
    )
    scene.add(rt.Receiver("user", position=table.positions_m[user].tolist()))
    solved = rt.PathSolver(deterministic=True)(
        scene, max_depth=1, samples_per_src=3000, diffraction=True, refraction=False
    )
    amplitudes = (solved.a[0].numpy() + 1j * solved.a[1].numpy())[0, 0, 0]  # (elements, paths)
    _, y, z = scene.tx_array.normalized_positions.numpy()
    v, u = np.repeat([-1 / 8, -3 / 8, -5 / 8, -7 / 8], 8), np.tile(np.arange(-7, 8, 2) / 8, 4)
    beams = np.exp(-2j * np.pi * (np.outer(u, y) + np.outer(v, z))) / np.sqrt(32)
    expected_db = 1 + 10 * np.log10((abs(beams @ amplitudes) ** 2).sum(axis=1))
    strong = expected_db > expected_db.max() - 25
    np.testing.assert_allclose(table.sweeps_db[user, :32][strong], expected_db[strong], atol=0.15)


@pytest.mark.parametrize(
    ("scene", "options", "message"),
    [
        ("munch", {}, "did you mean 'munich'"),
        (__file__, {}, "cannot load"),
        ("box", {"spacing_m": 0.3}, "multiple"),
        ("box", {"aps": [[1, 2]]}, "x,y,z"),
    ],
)
def test_bad_scenes_are_named(rt, scene, options, message):
    with pytest.raises(ValueError, match=message):
        tracing.trace_site(scene, **options)


def write_scene(boxes):
    """Concrete boxes, each as its lowest and its highest corner. Returns the name of the scene's file."""
    sides = [(0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)]
    lines = []
    for number, (low, high) in enumerate(boxes):
        lines += [f"v {x} {y} {z}" for x, y, z in itertools.product(*zip(low, high, strict=True))]
        for a, b, c, d in np.add(sides, 8 * number + 1):
            lines += [f"f {a} {b} {c}", f"f {a} {c} {d}"]
    Path("boxes.obj").write_text("\n".join(lines) + "\n")
    Path("scene.xml").write_text("""<scene version="2.1.0">
        <bsdf type="itu-radio-material" id="concrete"><string name="type" value="concrete"/></bsdf>
        <shape type="obj" id="boxes">
            <string name="filename" value="boxes.obj"/><boolean name="face_normals" value="true"/>
            <ref id="concrete" name="bsdf"/>
        </shape>
    </scene>""")
    return "scene.xml"


HALL = ((0, 0, 2), (20, 12, 6))
GROUND = ((-30, -30, 1.5), (50, 40, 1.9))
QUICK = {"rays": 3000, "depth": 1}


def test_a_closed_hall_has_the_paths_of_its_seven_images(rt, in_tmp):
    scene = write_scene([HALL])
    assert main(f"trace {scene} --aps 2 --spacing 2 --rays 3000 --depth 1 --paths 50 --out hall.npz".split()) == 0
    site = read_site("hall.npz")
    np.testing.assert_allclose(site.points_m[:, 2], 3.5, atol=1e-3)
    np.testing.assert_allclose(site.ap_positions_m[:, 2], 5.5, atol=1e-3)
    assert len(site.points_m) == 9 * 5
    to_walls_m = abs(site.ap_positions_m[:, None, :2] - np.array(HALL)[:, :2]).min(axis=(1, 2))
    assert (to_walls_m <= 1).all()
    for (point, ap), delay_s in zip(np.ndindex(45, 2), of_each_link(site.paths, site.paths.delay_s), strict=True):
        images_m = np.tile(site.ap_positions_m[ap], (7, 1))
        for image, (corner, axis) in enumerate(itertools.product(HALL, range(3)), 1):
            images_m[image, axis] = 2 * corner[axis] - images_m[image, axis]
        expected_s = np.linalg.norm(images_m - site.points_m[point], axis=1) / 299_792_458
        assert abs(delay_s - expected_s[:, None]).min(axis=1).max() < 1.1e-11


def of_each_link(paths, column):
    return np.split(column, paths.counts.cumsum()[:-1])


def test_users_keep_off_the_slabs_the_walls_and_the_furniture(rt, in_tmp):
    shell = ((-0.3, -0.3, 1.7), (20.3, 12.3, 6.3))
    table = ((2, 2, 2.7), (6, 6, 2.75))
    cupboard = ((12, 4, 2), (17, 9, 4.5))
    site = tracing.trace_site(write_scene([HALL, shell, table, cupboard]), aps=6, spacing_m=2, **QUICK)
    np.testing.assert_allclose(site.points_m[:, 2], 3.5, atol=1e-3)
    assert site.street.sum() / 16 == pytest.approx(20 * 12 - 4 * 4 - 5 * 5, rel=0.15)
    for low, high in (table, cupboard):
        assert not ((site.points_m[:, :2] > low[:2]) & (site.points_m[:, :2] < high[:2])).all(axis=1).any()
    assert (abs(site.ap_positions_m[:, None, :2] - np.array(HALL)[:, :2]).min(axis=(1, 2)) <= 1).all()


@pytest.mark.parametrize(
    ("text", "expected_m", "ap_z_m"),
    [
        ("x,y\n3.1,4\n15,9.3\n8,8\n", [[3.1, 4, 3.5], [15, 9.3, 3.5], [8, 8, 3.5]], 5.5),
        ("3.1 4 2.5\n15 9.3 5\n8 8 3\n", [[3.1, 4, 2.5], [15, 9.3, 5], [8, 8, 3]], 5.5),
        ("-5,4,3\n-9,20,12\n-9,0,3\n", [[-5, 4, 3], [-9, 20, 12], [-9, 0, 3]], 9.5),
    ],
    ids=["on the floor", "with heights", "outdoors"],
)
def test_given_points_are_traced_where_they_are(rt, in_tmp, text, expected_m, ap_z_m):
    Path("points.csv").write_text(text)
    scene = write_scene([HALL, GROUND])
    assert main(f"trace {scene} --points points.csv --aps 1 --size 60 --rays 3000 --depth 1 --out s.npz".split()) == 0
    site = read_site("s.npz")
    np.testing.assert_allclose(site.points_m, expected_m, atol=1e-3)
    assert site.ap_positions_m[0, 2] == pytest.approx(ap_z_m, abs=1e-3)
    distances_m = np.linalg.norm(expected_m - site.ap_positions_m, axis=1)
    np.testing.assert_allclose(site.paths.delay_s[site.paths.line_of_sight], distances_m / 299_792_458, atol=1.1e-11)


def test_given_points_and_aps_need_no_ground(rt):
    site = tracing.trace_site("simple_wedge", aps=[[-5, 0, 0]], points=[[-5, 3, 4], [-5, 0, 2], [-6, 0, 0]], **QUICK)
    assert site.paths.delay_s[site.paths.line_of_sight] * 299_792_458 == pytest.approx([5, 2, 1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"aps": [[5, 5, 8]]}, "5,5,8 is not under the ceiling at 6.00 m"),
        ({"centre_m": (500, 0)}, "no open ground"),
        ({"points": [[5, 5], [25, 5], [6, 6]]}, "no ground under the point 25,5"),
        ({"points": [[5, 5], [np.nan, 5], [6, 6]]}, "point 2 has a coordinate that is blank"),
        ({"points": [[5, 5], [305, 5], [6, 6]]}, "raise size_m to 300"),
        ({"points": [[5, 5], [6, 6]]}, "at least 3 points"),
        ({"points": np.ones((5, 4))}, "two or three"),
        ({"points": "absent.csv"}, "absent.csv"),
    ],
)
def test_bad_places_are_named(rt, in_tmp, options, message):
    with pytest.raises(ValueError, match=message):
        tracing.trace_site(write_scene([HALL]), **options)


def test_a_points_paths_do_not_depend_on_the_points_traced_with_it(rt):
    site = open_site("munich")
    scene = tracing.load_scene("munich", 28)
    points_m = site.points_m[8000:8250]
    ap_m = site.ap_positions_m[[np.linalg.norm(site.ap_positions_m - points_m[0], axis=1).argmin()]]
    among_others = tracing.trace_paths(scene, ap_m, points_m, rays=5000, paths=500)
    alone = tracing.trace_paths(scene, ap_m, points_m[:10], rays=5000, paths=500)
    assert alone.counts.sum() > 300
    assert among_others.counts[:10].sum() == pytest.approx(alone.counts.sum(), rel=0.005)
