"""These need the `trace` extra, and LLVM 16 or newer."""

import numpy as np
import pytest

from beamgym.cli.main import main
from beamgym.games.setting import load_setting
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
