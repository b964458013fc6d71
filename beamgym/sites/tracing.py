"""Traces a Sionna RT scene into a site. Needs the `trace` extra."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamgym import checks
from beamgym.compiled import chunks
from beamgym.files.options import FileOptions
from beamgym.files.positions import read_positions
from beamgym.sites.height_maps import outdoor_map, room_map
from beamgym.sites.placement import (
    PIXEL_M,
    HeightMap,
    check_under_the_ceiling,
    face_the_street,
    place_aps,
    place_users,
    stand_users,
)
from beamgym.sites.site import Paths, Site, paths_from_padded
from beamgym.storage import FilePath

if TYPE_CHECKING:
    import mitsuba as mi
    from sionna import rt as sionna_rt

_OPENSTREETMAP_SCENES = ("munich", "etoile", "florence", "san_francisco")
_OPENSTREETMAP_CREDIT = "Map data © OpenStreetMap contributors, under the Open Database License (ODbL) 1.0"
_OLDEST_LLVM = 16  # older ones abort the process inside the solver
# The solver is called for one AP and some points at a time. These bound the memory of a call.
_TRIALS_PER_CALL = 15_000_000  # a trial joins one bounce of one ray to one point
_FEWEST_TRIALS_PER_POINT = 60_000  # the result is padded to the link with most paths, so few rays allow no more points
_CANDIDATES_PER_CALL = 1_000_000  # the solver drops any more in silence
_HASH_SLOTS = 2**26 - 5  # a prime, just under a size that Dr.Jit allocates; 8 bytes each


def trace_site(
    scene: str,
    *,
    aps: int | ArrayLike = 10,
    points: ArrayLike | FilePath | None = None,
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

    `points` is an array or a file with a row for each user: x, y and, optionally, z in metres. Without it, users go on
    a grid over the open ground or, where there is none, over the floor of the largest room.
    """
    if checks.number("spacing_m", spacing_m, PIXEL_M) % PIXEL_M:
        raise ValueError(f"spacing_m must be a multiple of {PIXEL_M}, not {spacing_m}")
    checks.number("size_m", size_m, spacing_m, 2000)
    checks.number("ap_height_m", ap_height_m, 0)
    checks.number("user_height_m", user_height_m, 0)
    given = None if isinstance(aps, int) else _given_aps(aps)
    points_m = None if points is None else _given_points(points)
    loaded = load_scene(scene, frequency_ghz)
    if points_m is not None and centre_m is None:
        centre_m = ((points_m.min(axis=0) + points_m.max(axis=0))[:2] / 2).tolist()
    elif centre_m is None:
        centre_m = list(loaded.mi_scene.bbox().center())[:2]
    heights = _height_map(loaded, centre_m, size_m, points_m)
    if points_m is None:
        points_m = place_users(heights, spacing_m, user_height_m)
    elif points_m.shape[1] == 2:
        points_m = stand_users(heights, points_m, user_height_m)
    if given is None:
        given = place_aps(heights, points_m, checks.integer("aps", aps, 1, len(points_m)), ap_height_m)
    aps_m = given[:, :3]
    check_under_the_ceiling(heights, aps_m)
    settings = {
        "scene": Path(scene).name,
        "centre_m": list(centre_m),
        "size_m": size_m,
        "spacing_m": spacing_m if points is None else None,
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
        street=heights.street,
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
        "max_num_paths_per_src": _CANDIDATES_PER_CALL,
        "diffraction": True,
        "refraction": False,  # a building is a hollow shell here, and would let too much through
    }
    points_per_call = max(_TRIALS_PER_CALL // max(depth * rays, _FEWEST_TRIALS_PER_POINT), 1)
    solver = rt.PathSolver(deterministic=True)
    transmitter = rt.Transmitter("beamgym-ap", position=[0, 0, 0])
    parts = []
    for part in progress(chunks(len(points_m), points_per_call)):
        for name in [*scene.transmitters, *scene.receivers]:
            scene.remove(name)
        scene.add(transmitter)
        scene.add([rt.Receiver(f"beamgym-user-{i}", position=_opaque(p)) for i, p in enumerate(points_m[part])])
        of_each_ap = []
        for ap_m in aps_m:
            transmitter.position = _opaque(ap_m)
            with _few_hash_collisions():
                solved = solver(scene, **settings)
            of_each_ap.append(_strongest(solved, float(scene.frequency[0]), paths))
        parts.append(paths_from_padded(list(np.concatenate(of_each_ap, axis=2))))
    return Paths(*map(np.concatenate, zip(*parts, strict=True)))


def _opaque(position_m: NDArray) -> mi.Point3f:
    """Plain numbers become constants of a kernel, and Dr.Jit would compile and store one for each position."""
    import drjit
    import mitsuba as mi

    position = mi.Point3f(position_m.tolist())
    drjit.make_opaque(position)
    return position


@contextmanager
def _few_hash_collisions() -> Iterator[None]:
    """Enlarge the table by which the solver tells its candidates apart.

    It drops every candidate whose hash collides, so the points of a call take paths from each other. At its usual size,
    250 points in Munich lose one path in seven. No argument enlarges it without the far larger buffer of candidates.
    """
    from sionna.rt.path_solvers.sb_candidate_generator import SBCandidateGenerator

    usual = SBCandidateGenerator.MIN_SPEC_COUNT_SIZE
    SBCandidateGenerator.MIN_SPEC_COUNT_SIZE = _HASH_SLOTS
    try:
        yield
    finally:
        SBCandidateGenerator.MIN_SPEC_COUNT_SIZE = usual


def _strongest(solved: sionna_rt.Paths, frequency_hz: float, keep: int) -> NDArray:
    """The columns of `paths_from_padded`, as (columns, points, aps, keep)."""
    amplitude = (solved.a[0].numpy() + 1j * solved.a[1].numpy())[:, 0, :, 0]  # (points, aps, slots)
    delay_s = solved.tau.numpy().astype(float)
    amplitude = amplitude * solved.valid.numpy() * np.exp(-2j * np.pi * frequency_hz * delay_s)
    with np.errstate(divide="ignore"):
        gain_db = 20 * np.log10(abs(amplitude))
    angles = [a.numpy() for a in (solved.phi_t, solved.theta_t, solved.phi_r, solved.theta_r)]
    columns = [gain_db, np.angle(amplitude), *angles, ~solved.interactions.numpy().any(axis=0), delay_s]
    order = np.argsort(-gain_db, axis=2, kind="stable")[..., :keep]
    strongest = np.full((len(columns), *gain_db.shape[:2], keep), np.nan)
    strongest[..., : order.shape[2]] = [np.take_along_axis(column, order, axis=2) for column in columns]
    return strongest


def _height_map(
    scene: sionna_rt.Scene, centre_m: Sequence[float], size_m: float, points_m: NDArray | None
) -> HeightMap:
    """That of a room if all the given points are under a roof, or if there is no open ground."""
    outdoors = outdoor_map(scene.mi_scene, centre_m, size_m)
    is_indoors = not outdoors.clear.any()
    if points_m is not None:
        needed_m = 2 * abs(points_m[:, :2] - centre_m).max()
        if needed_m > size_m:
            raise ValueError(f"some points lie outside the square: raise size_m to {math.ceil(needed_m)} or more")
        pixels = outdoors.pixels(points_m)
        is_under_a_roof = outdoors.is_roofed()[pixels]
        if points_m.shape[1] == 3:
            is_under_a_roof &= points_m[:, 2] < outdoors.top_m[pixels]
        is_indoors |= bool(is_under_a_roof.all())
    return room_map(scene.mi_scene, outdoors) if is_indoors else outdoors


def _given_points(points: ArrayLike | FilePath) -> NDArray:
    points_m = read_positions(points, FileOptions())
    if len(points_m) < 3:
        raise ValueError(f"a site needs at least 3 points, one for each split, not {len(points_m)}")
    if not np.isfinite(points_m).all():
        row = np.isfinite(points_m).all(axis=1).argmin()
        raise ValueError(f"point {row + 1} has a coordinate that is blank or infinite: give each as x,y or x,y,z")
    return points_m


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
