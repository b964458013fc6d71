"""Traces a Sionna RT scene into a site. Needs the `trace` extra."""

from collections.abc import Callable, Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamgym import checks
from beamgym.compiled import chunks
from beamgym.sites.placement import PIXEL_M, HeightMap, face_the_street, place_aps, place_users
from beamgym.sites.site import Paths, Site, paths_from_padded

if TYPE_CHECKING:
    from sionna import rt as sionna_rt

_OPENSTREETMAP_SCENES = ("munich", "etoile", "florence", "san_francisco")
_OPENSTREETMAP_CREDIT = "Map data © OpenStreetMap contributors, under the Open Database License (ODbL) 1.0"
_OLDEST_LLVM = 16  # older ones abort the process inside the solver
_POINTS_PER_CALL = 250


def trace_site(
    scene: str,
    *,
    aps: int | ArrayLike = 10,
    centre_m: Sequence[float] | None = None,
    size_m: float = 260.0,
    spacing_m: float = 1.25,
    frequency_ghz: float = 28.0,
    ap_height_m: float = 8.0,
    user_height_m: float = 1.5,
    depth: int = 3,
    rays: int = 20_000,
    paths: int = 12,
    progress: Callable[[Sequence[slice]], Iterable[slice]] = iter,
) -> Site:
    """Trace a square of `scene`, the name of one of Sionna's scenes or the path of a Mitsuba XML file.

    `aps` is a count to place automatically, or a row for each AP: x, y, z in metres and, optionally, the azimuth that
    it faces in degrees. `rays` start from each AP, and the `paths` strongest of each link are kept.
    """
    if checks.number("spacing_m", spacing_m, PIXEL_M) % PIXEL_M:
        raise ValueError(f"spacing_m must be a multiple of {PIXEL_M}, not {spacing_m}")
    checks.number("size_m", size_m, spacing_m, 2000)
    checks.number("ap_height_m", ap_height_m, 0)
    checks.number("user_height_m", user_height_m, 0)
    given = None if isinstance(aps, int) else _given_aps(aps)
    loaded = load_scene(scene, frequency_ghz)
    if centre_m is None:
        centre_m = list(loaded.mi_scene.bbox().center())[:2]
    heights = _height_map(loaded, centre_m, size_m)
    street = heights.street()
    points_m = place_users(heights, street, spacing_m, user_height_m)
    if not len(points_m):
        raise ValueError("no grid point falls on the street: lower spacing_m, or choose another area")
    if given is None:
        given = place_aps(heights, street, points_m, checks.integer("aps", aps, 1, len(points_m)), ap_height_m)
    aps_m = given[:, :3]
    settings = {
        "scene": Path(scene).name,
        "centre_m": list(centre_m),
        "size_m": size_m,
        "spacing_m": spacing_m,
        "depth": depth,
        "rays": rays,
        "paths": paths,
        "sionna_rt": version("sionna-rt"),
    }
    return Site(
        paths=trace_paths(loaded, aps_m, points_m, depth, rays, paths, progress),
        points_m=points_m,
        ap_positions_m=aps_m,
        ap_azimuths_rad=np.radians(given[:, 3]) if given.shape[1] == 4 else face_the_street(aps_m, points_m),
        frequency_hz=frequency_ghz * 1e9,
        street=street,
        street_extent_m=np.r_[heights.x_m[[0, -1]], heights.y_m[[0, -1]]] + np.array([-1, 1, -1, 1]) * PIXEL_M / 2,
        settings=settings,
        credit=_OPENSTREETMAP_CREDIT if scene in _OPENSTREETMAP_SCENES else "",
    )


def load_scene(scene: str, frequency_ghz: float) -> sionna_rt.Scene:
    """The scene at this frequency, with one vertically polarised isotropic antenna at each end."""
    rt = _import_sionna()
    built_in = {path.stem: path for path in sorted(Path(rt.__path__[0]).glob("scenes/*/*.xml"))}
    if not Path(scene).is_file():
        checks.known("scene (nor is it a file)", [scene], built_in)
    try:
        loaded = rt.load_scene(str(built_in.get(scene, scene)))
        loaded.frequency = checks.number("frequency_ghz", frequency_ghz, 0.1) * 1e9
    except Exception as error:  # Mitsuba, the XML parser and the material models each raise their own
        raise ValueError(f"Sionna cannot load {scene} at {frequency_ghz} GHz: {error}") from error
    antenna = rt.PlanarArray(num_rows=1, num_cols=1, pattern="iso", polarization="V")
    loaded.tx_array = antenna
    loaded.rx_array = antenna
    return loaded


def trace_paths(
    scene: sionna_rt.Scene,
    aps_m: NDArray,
    points_m: NDArray,
    depth: int = 3,
    rays: int = 20_000,
    paths: int = 12,
    progress: Callable[[Sequence[slice]], Iterable[slice]] = iter,
) -> Paths:
    """The strongest paths of each link: line of sight, specular reflection and diffraction."""
    rt = _import_sionna()
    checks.integer("paths", paths)
    settings = {
        "max_depth": checks.integer("depth", depth, 0),
        "samples_per_src": checks.integer("rays", rays),
        # The solver drops candidates in silence once this buffer is full, so it grows with the rays.
        "max_num_paths_per_src": max(1_000_000, 50 * rays),
        "diffraction": True,
        "refraction": False,  # a building is a hollow shell here, and would let too much through
    }
    solver = rt.PathSolver(deterministic=True)
    parts = []
    for part in progress(chunks(len(points_m), _POINTS_PER_CALL)):
        for name in [*scene.transmitters, *scene.receivers]:
            scene.remove(name)
        scene.add([rt.Transmitter(f"beamgym-ap-{i}", position=p.tolist()) for i, p in enumerate(aps_m)])
        scene.add([rt.Receiver(f"beamgym-user-{i}", position=p.tolist()) for i, p in enumerate(points_m[part])])
        parts.append(_strongest(solver(scene, **settings), float(scene.frequency[0]), paths))
    return Paths(*map(np.concatenate, zip(*parts, strict=True)))


def _strongest(solved: sionna_rt.Paths, frequency_hz: float, keep: int) -> Paths:
    amplitude = (solved.a[0].numpy() + 1j * solved.a[1].numpy())[:, 0, :, 0]  # (points, aps, slots)
    delay_s = solved.tau.numpy().astype(float)
    amplitude = amplitude * solved.valid.numpy() * np.exp(-2j * np.pi * frequency_hz * delay_s)
    with np.errstate(divide="ignore"):
        gain_db = 20 * np.log10(abs(amplitude))
    angles = [a.numpy() for a in (solved.phi_t, solved.theta_t, solved.phi_r, solved.theta_r)]
    columns = [gain_db, np.angle(amplitude), *angles, ~solved.interactions.numpy().any(axis=0), delay_s]
    order = np.argsort(-gain_db, axis=2, kind="stable")[..., :keep]
    return paths_from_padded([np.take_along_axis(column, order, axis=2) for column in columns])


def _height_map(scene: sionna_rt.Scene, centre_m: Sequence[float], size_m: float) -> HeightMap:
    import mitsuba as mi

    x_m, y_m = (centre + np.arange(-size_m / 2, size_m / 2 + PIXEL_M / 2, PIXEL_M) for centre in centre_m)
    # The nudge keeps rays from slipping between two triangles that meet on a round coordinate.
    grid_x_m, grid_y_m = np.meshgrid(x_m, y_m)
    x = mi.Float(grid_x_m.ravel() + 1e-3)
    y = mi.Float(grid_y_m.ravel() + 3e-3)
    box = scene.mi_scene.bbox()
    surfaces = []
    for start_m, direction in ((box.max.z + 1, -1), (box.min.z - 1, 1)):
        rays = mi.Ray3f(mi.Point3f(x, y, start_m), mi.Vector3f(0, 0, direction))
        distance_m = scene.mi_scene.ray_intersect(rays).t
        height_m = start_m + direction * distance_m.numpy().reshape(len(y_m), len(x_m))
        surfaces.append(np.where(np.isfinite(height_m), height_m, np.nan))
    return HeightMap(x_m, y_m, *surfaces)


def _given_aps(aps: Any) -> NDArray:
    if not len(aps) or {np.shape(ap) for ap in aps} not in ({(3,)}, {(4,)}) or not np.isfinite(aps).all():
        raise ValueError("give every AP as x,y,z in metres, or every AP as x,y,z,azimuth with the azimuth in degrees")
    return np.array(aps, float)


def _import_sionna() -> ModuleType:
    llvm_advice = (
        f"tracing on a CPU needs LLVM {_OLDEST_LLVM} or newer: install it (Debian: apt-get install libllvm19) and "
        "set DRJIT_LIBLLVM_PATH to its libLLVM library"
    )
    try:
        import drjit

        on_gpu = drjit.has_backend(drjit.JitBackend.CUDA)
        if not on_gpu:
            has_llvm = drjit.has_backend(drjit.JitBackend.LLVM)
            if not has_llvm or drjit.detail.llvm_version()[0] < _OLDEST_LLVM:
                raise ValueError(llvm_advice)
        from sionna import rt
    except ImportError as error:
        raise ValueError('tracing needs Sionna RT: run pip install ".[trace]" in your clone of beamgym') from error
    return rt
