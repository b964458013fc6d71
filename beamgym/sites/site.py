"""A site: the propagation paths between access points (APs) and points on the street, and its file format."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamgym import checks
from beamgym.storage import FilePath, read_archive, undamaged, write_archive

LIGHT_M_PER_S = 299_792_458
_ANGLE_STEP_RAD = np.pi / 3600  # 0.05°, under 1% of a beam's width
_STEPS = {  # files hold whole multiples of these steps, as int16
    "gain_db": 0.02,
    "phase_rad": np.pi / 128,
    "departure_azimuth_rad": _ANGLE_STEP_RAD,
    "departure_zenith_rad": _ANGLE_STEP_RAD,
    "arrival_azimuth_rad": _ANGLE_STEP_RAD,
    "arrival_zenith_rad": _ANGLE_STEP_RAD,
}
_DELAY_STEP_S = 2e-11  # as int32, which reaches 43 ms
_PLACES = ("points_m", "ap_positions_m", "ap_azimuths_rad", "street", "street_extent_m")
_FACTS = ("frequency_hz", "settings", "credit")  # in the header
_RANGES = {  # wide enough for rounding, and narrow enough to catch degrees and nanoseconds
    "gain_db": (-np.inf, 100),
    "departure_azimuth_rad": (-13, 13),
    "arrival_azimuth_rad": (-13, 13),
    "departure_zenith_rad": (-0.01, 3.15),
    "arrival_zenith_rad": (-0.01, 3.15),
    "delay_s": (0, 0.04),
}


class Paths(NamedTuple):
    """Paths between isotropic antennas, ordered by point and then by AP.

    Azimuths run from +x towards +y, zeniths from +z. An arrival direction points from the user back along the path.
    A phase is the whole phase at the carrier, so a path's response at the frequency f is
    10^(gain_db / 20) · exp(j · phase_rad) · exp(−j2π · (f − carrier) · delay_s).
    """

    counts: NDArray  # (points, aps)
    gain_db: NDArray  # (paths,), as are the rest
    phase_rad: NDArray
    departure_azimuth_rad: NDArray
    departure_zenith_rad: NDArray
    arrival_azimuth_rad: NDArray
    arrival_zenith_rad: NDArray
    line_of_sight: NDArray
    delay_s: NDArray | None = None  # the time of flight; None where the site has no delays


@dataclass(frozen=True, eq=False)
class Site:
    """The paths from each AP to each point, and where those are. Give one as the `site` of a scenario.

    The arrays are checked here, because compiled code trusts them. Do not change them afterwards.

    Args:
        paths: The paths of every link, with `counts` of the shape (points, aps). Gains are in dB.
        points_m: (points, 3), the x, y and z of each point in metres, of those without coverage too.
        ap_positions_m: (aps, 3), likewise.
        ap_azimuths_rad: (aps,), where each panel faces, from +x towards +y.
        frequency_hz: The carrier frequency.
        street: (y, x) bool, a raster of open ground for drawing; of the shape (0, 0) where the map is unknown.
        street_extent_m: (4,), the raster's left, right, bottom and top edges.
        settings: How the site was traced, as JSON values.
        credit: Who made the map.
        ap_downtilts_rad: (aps,), how far each panel is tilted down; None for level panels.

    Raises:
        ValueError: If the arrays do not fit each other, or hold NaN or infinity.
    """

    paths: Paths
    points_m: NDArray
    ap_positions_m: NDArray
    ap_azimuths_rad: NDArray
    frequency_hz: float
    street: NDArray
    street_extent_m: NDArray
    settings: dict[str, Any] = field(default_factory=dict)
    credit: str = ""
    ap_downtilts_rad: NDArray | None = None

    def __post_init__(self) -> None:
        points, aps = _check_paths(self.paths)
        checks.stored_array("points_m", self.points_m, (points, 3), "fi")
        checks.stored_array("ap_positions_m", self.ap_positions_m, (aps, 3), "fi")
        checks.stored_array("ap_azimuths_rad", self.ap_azimuths_rad, (aps,), "fi")
        if self.ap_downtilts_rad is not None:
            checks.stored_array("ap_downtilts_rad", self.ap_downtilts_rad, (aps,), "fi")
        checks.stored_array("street", self.street, (None, None), "b")
        checks.stored_array("street_extent_m", self.street_extent_m, (4,), "fi")
        checks.number("frequency_hz", self.frequency_hz, 10**6, 10**13)
        if not isinstance(self.settings, dict) or not isinstance(self.credit, str):
            raise ValueError("settings must be a dict, and credit a text")

    def sketch(self) -> dict[str, NDArray]:
        """What a result keeps to draw its map on: the APs, and the streets in at most 500 × 500 cells."""
        stride = max(self.street.shape) // 500 + 1
        street = self.street[::stride, ::stride].copy()
        return {"street": street, "street_extent_m": self.street_extent_m, "ap_positions_m": self.ap_positions_m}

    def save(self, path: FilePath) -> None:
        """Write the site as .npz or .mat, with gains, directions and delays in steps of 0.02 dB, 0.05° and 0.02 ns."""
        arrays = self.paths._asdict()
        if (delay_s := arrays.pop("delay_s")) is not None:
            arrays["delay_bytes"] = _split_bytes(np.rint(delay_s.astype(float) / _DELAY_STEP_S))
        for name, step in _STEPS.items():
            arrays[name] = np.rint(arrays[name] / np.float32(step)).clip(-32767, 32767).astype(np.int16)
        arrays |= {name: vars(self)[name] for name in _PLACES}
        if self.ap_downtilts_rad is not None:
            arrays["ap_downtilts_rad"] = self.ap_downtilts_rad
        header = {name: vars(self)[name] for name in _FACTS}
        header["steps"] = _STEPS | {"delay_s": _DELAY_STEP_S}
        write_archive(path, "site", header, arrays)


def read_site(path: FilePath) -> Site:
    """Read a site file.

    Args:
        path: A .npz or .mat file that `beamgym trace` or `Site.save` wrote.

    Returns:
        The site, with gains in dB, angles in radians, delays in seconds and positions in metres. Its `paths.delay_s` is
        None if the file has no delays, as none from beamgym 0.2 or earlier has.

    Raises:
        ValueError: If the file is not a site, or is damaged.
    """
    header, arrays = read_archive(path, "site")
    with undamaged(path):
        columns = {name: _from_steps(name, arrays[name], header["steps"]) for name in _STEPS}
        if "delay_bytes" in arrays:
            delay_bytes = checks.stored_array("delay_bytes", arrays["delay_bytes"], (4, None), "u", below=256)
            columns["delay_s"] = _from_steps("delay_s", 256 ** np.arange(4) @ delay_bytes, header["steps"])
        paths = Paths(counts=arrays["counts"], line_of_sight=arrays["line_of_sight"], **columns)
        places: dict[str, Any] = {name: arrays[name] for name in _PLACES}
        facts = {name: header[name] for name in _FACTS}
        return Site(paths, **places, **facts, ap_downtilts_rad=arrays.get("ap_downtilts_rad"))


def _split_bytes(multiples: NDArray) -> NDArray:
    """A row for each of the four bytes, the lowest first. They compress to a quarter less than whole numbers do."""
    return multiples.astype("<i4").view(np.uint8).reshape(-1, 4).T.copy()


def _from_steps(name: str, multiples: NDArray, steps: dict[str, float]) -> NDArray:
    step = checks.number(f"the step of {name}", steps[name], 1e-15, 1)
    return checks.stored_array(name, multiples, (None,), "i").astype(np.float32) * np.float32(step)


def _check_paths(paths: Paths) -> tuple[int, int]:
    """How many points and APs there are."""
    if not isinstance(paths, Paths):
        raise ValueError(f"paths must be a Paths, not {type(paths).__name__}")
    total = len(checks.stored_array("line_of_sight", paths.line_of_sight, (None,), "b"))
    counts = checks.stored_array("counts", paths.counts, (None, None), "iu", below=total + 1)
    if not counts.size:
        raise ValueError("a site needs at least one point and one AP")
    if counts.sum() != total:
        raise ValueError(f"counts add up to {counts.sum():,} paths, and there are {total:,}")
    checks.stored_array("phase_rad", paths.phase_rad, (total,))
    columns = paths._asdict()
    for name, (low, high) in _RANGES.items():
        if name == "delay_s" and paths.delay_s is None:
            continue
        values = checks.stored_array(name, columns[name], (total,))
        if total and not low <= values.min() <= values.max() <= high:
            raise ValueError(f"{name} runs from {values.min():g} to {values.max():g}, outside {low:g} to {high:g}")
    return counts.shape


def bundled_sites() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("bundled/*.npz"))}


def paths_from_padded(columns: list[NDArray]) -> Paths:
    """Pack (points, aps, slots) arrays, in the order of `Paths` without `counts`, and with or without delays.

    A non-finite gain is padding.
    """
    present = np.isfinite(columns[0])
    values = [column[present].astype(np.float32) for column in columns]
    paths = Paths(present.sum(axis=2, dtype=np.int32), *values)
    return paths._replace(line_of_sight=paths.line_of_sight.astype(bool))
