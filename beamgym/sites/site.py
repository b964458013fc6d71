"""A site: the propagation paths between access points (APs) and points on the street, and its file format."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamgym.storage import FilePath, read_archive, write_archive

BUNDLED_FOLDER = Path(__file__).with_name("bundled")
_ANGLE_STEP_RAD = np.pi / 3600  # 0.05°, under 1% of a beam's width
_STEPS = {  # files hold whole multiples of these steps, as int16
    "gain_db": 0.02,
    "phase_rad": np.pi / 128,
    "departure_azimuth_rad": _ANGLE_STEP_RAD,
    "departure_zenith_rad": _ANGLE_STEP_RAD,
    "arrival_azimuth_rad": _ANGLE_STEP_RAD,
    "arrival_zenith_rad": _ANGLE_STEP_RAD,
}


class Paths(NamedTuple):
    """Paths between isotropic antennas, ordered by point and then by AP.

    Azimuths run from +x towards +y, zeniths from +z. An arrival direction points from the user back along the path.
    """

    counts: NDArray  # (points, aps)
    gain_db: NDArray  # (paths,), as are the rest
    phase_rad: NDArray
    departure_azimuth_rad: NDArray
    departure_zenith_rad: NDArray
    arrival_azimuth_rad: NDArray
    arrival_zenith_rad: NDArray
    line_of_sight: NDArray


@dataclass(frozen=True, eq=False)
class Site:
    paths: Paths
    points_m: NDArray  # (points, 3), those without coverage too
    ap_positions_m: NDArray  # (aps, 3)
    ap_azimuths_rad: NDArray  # (aps,): where each panel faces
    frequency_hz: float
    street: NDArray  # (y, x) bool raster; empty where the map is unknown
    street_extent_m: NDArray  # the raster's left, right, bottom and top edges
    settings: dict[str, Any] = field(default_factory=dict)  # how it was traced
    credit: str = ""

    def save(self, path: FilePath) -> None:
        arrays = self.paths._asdict()
        for name, step in _STEPS.items():
            arrays[name] = np.rint(arrays[name] / step).clip(-32767, 32767).astype(np.int16)
        for name in ("points_m", "ap_positions_m", "ap_azimuths_rad", "street", "street_extent_m"):
            arrays[name] = getattr(self, name)
        header = {"frequency_hz": self.frequency_hz, "settings": self.settings, "credit": self.credit, "steps": _STEPS}
        write_archive(path, "site", header, arrays)


def read_site(path: FilePath) -> Site:
    header, arrays = read_archive(path, "site")
    for name, step in header["steps"].items():
        arrays[name] = arrays[name] * np.float32(step)
    paths = Paths(*(arrays.pop(name) for name in Paths._fields))
    if paths.counts.min() < 0 or any(len(column) != paths.counts.sum() for column in paths[1:]):
        raise ValueError(f"{path} is damaged: its path counts do not match its paths")
    return Site(
        paths, frequency_hz=header["frequency_hz"], settings=header["settings"], credit=header["credit"], **arrays
    )


def bundled_sites() -> dict[str, Path]:
    return {path.stem: path for path in sorted(BUNDLED_FOLDER.glob("*.npz"))}


def paths_from_padded(columns: list[NDArray]) -> Paths:
    """Pack (points, aps, slots) arrays, in the order of `Paths` without `counts`. A non-finite gain is padding."""
    present = np.isfinite(columns[0])
    values = [column[present].astype(np.float32) for column in columns[:-1]]
    return Paths._make([present.sum(axis=2, dtype=np.int32), *values, columns[-1][present].astype(bool)])
