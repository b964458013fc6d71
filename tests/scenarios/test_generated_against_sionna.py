"""Sionna RT traces the buildings of generated cities. This needs the `trace` extra, and LLVM 16 or newer.

Run as a script, it prints the agreement over a dozen cities.
"""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import beamgym
from beamgym.scenarios.dmimo import DMIMO
from beamgym.sites import tracing
from beamgym.sites.generated.city import city_plan
from beamgym.sites.generated.plan import MATERIALS, frame

pytestmark = pytest.mark.xdist_group("sionna")


def write_scene(plan, folder):
    """Each block as walls 100 m high, of Sionna's own ITU material, 1 m thick."""
    ground = [(corner.real, corner.imag, 0) for corner in frame(2 * plan.size_m)]
    meshes = [(plan.ground, ground, [(0, 1, 2), (0, 2, 3)])]
    for block, material in zip(plan.blocks, plan.materials, strict=True):
        vertices = [(corner.real, corner.imag, z_m) for corner in block for z_m in (-1, 100)]
        quads = (2 * np.arange(len(block))[:, None] + [0, 2, 3, 1]) % len(vertices)
        meshes.append((material, vertices, [*quads[:, [0, 1, 2]], *quads[:, [0, 2, 3]]]))
    lines = ['<scene version="2.1.0">']
    for name in MATERIALS:
        lines.append(f'<bsdf type="itu-radio-material" id="{name}">')
        lines.append(f'<string name="type" value="{name}"/><float name="thickness" value="1"/></bsdf>')
    for i, (material, vertices, faces) in enumerate(meshes):
        text = [f"v {x} {y} {z}" for x, y, z in vertices] + [f"f {a + 1} {b + 1} {c + 1}" for a, b, c in faces]
        (folder / f"{i}.obj").write_text("\n".join(text) + "\n")
        lines.append(f'<shape type="obj" id="mesh-{i}"><string name="filename" value="{i}.obj"/>')
        lines.append(f'<boolean name="face_normals" value="true"/><ref id="{material}" name="bsdf"/></shape>')
    (folder / "city.xml").write_text("\n".join([*lines, "</scene>"]))
    return folder / "city.xml"


def traced_twice(seed, aps, users):
    ours = beamgym.generate_site(seed, aps, users=users)
    with tempfile.TemporaryDirectory() as folder:
        scene = tracing.load_scene(str(write_scene(city_plan(seed), Path(folder))), 28)
        return ours, replace(ours, paths=tracing.trace_paths(scene, ours.ap_positions_m, ours.points_m))


def link_of_path(site):
    return np.repeat(np.arange(site.paths.counts.size), site.paths.counts.ravel())


def compared(ours, theirs):
    """Arrays over links, over the users whom Sionna covers, and over its paths within 10 dB of a user's strongest."""
    in_sight = [
        np.bincount(link_of_path(site), site.paths.line_of_sight, site.paths.counts.size) for site in (ours, theirs)
    ]
    our_db, their_db = (DMIMO(site, floor_db=-1000).table(0).sweeps_db for site in (ours, theirs))
    covered = their_db.max(axis=1) > -113
    user = link_of_path(theirs) // len(theirs.ap_positions_m)
    strongest_db = np.full(len(theirs.points_m), -np.inf)
    np.maximum.at(strongest_db, user, theirs.paths.gain_db)
    strong = np.flatnonzero(theirs.paths.gain_db > np.maximum(strongest_db[user] - 10, -125))
    apart_ns = 1e9 * abs(theirs.paths.delay_s[strong, None] - ours.paths.delay_s)
    for name in ours.paths._fields[3:7]:
        turn_rad = getattr(theirs.paths, name)[strong, None] - getattr(ours.paths, name)
        apart_ns += abs(np.sin(turn_rad / 2))
    apart_ns[link_of_path(theirs)[strong, None] != link_of_path(ours)] = np.inf
    is_found = apart_ns.min(axis=1) < 0.005
    twins = apart_ns.argmin(axis=1)[is_found]
    turn_rad = ours.paths.phase_rad[twins] - theirs.paths.phase_rad[strong[is_found]]
    return {
        "same line of sight": in_sight[0] == in_sight[1],
        "same best beam": (our_db.argmax(axis=1) == their_db.argmax(axis=1))[covered],
        "best level error (dB)": abs(our_db.max(axis=1) - their_db.max(axis=1))[covered],
        "path found": is_found,
        "path gain error (dB)": abs(ours.paths.gain_db[twins] - theirs.paths.gain_db[strong[is_found]]),
        "path phase error (°)": abs(np.angle(np.exp(1j * turn_rad), deg=True)),
    }


def agreement(seeds, aps, users):
    cities = [compared(*traced_twice(seed, aps, users)) for seed in seeds]
    return {name: np.concatenate([city[name] for city in cities]) for name in cities[0]}


def test_the_same_buildings_give_the_same_paths_and_beams():
    try:
        tracing._import_sionna()
    except ValueError as error:
        pytest.skip(str(error))
    found = agreement([0], 4, 100)
    assert found["same line of sight"].mean() >= 0.995
    assert found["same best beam"].mean() >= 0.95
    assert np.median(found["best level error (dB)"]) < 0.1
    assert found["path found"].mean() > 0.9
    assert np.quantile(found["path gain error (dB)"], 0.9) < 0.3
    assert np.quantile(found["path phase error (°)"], 0.9) < 5


if __name__ == "__main__":
    for name, values in agreement(range(100, 112), 10, 100).items():
        figures = values.mean() if values.dtype == bool else np.quantile(values, [0.5, 0.95])
        print(f"{name}, of {len(values):,}: {np.round(figures, 4)}")
