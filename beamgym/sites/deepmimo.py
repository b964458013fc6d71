"""Reads a DeepMIMO v4 scenario folder as a site."""

import json
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from beamgym.files.arrays import list_arrays, pick_array
from beamgym.files.sources import DataError, reading
from beamgym.sites.site import Site, paths_from_padded

_ANGLES = ("phase", "aod_az", "aod_el", "aoa_az", "aoa_el")  # in degrees; "el" is the zenith angle


def read_deepmimo(folder: Path) -> Site:
    """Every transmitter is an AP, and the points of every set that only receives are users."""
    if not (folder / "params.json").is_file():
        raise ValueError(f"{folder} is not a DeepMIMO v4 folder: it has no params.json")
    with reading(folder / "params.json"):
        parameters = json.loads((folder / "params.json").read_bytes())
        sets = sorted(parameters["txrx_sets"].values(), key=lambda each: each["id"])
        aps = [(each["id"], index) for each in sets if each["is_tx"] for index in range(each["num_points"])]
        user_sets = [each["id"] for each in sets if each["is_rx"] and not each["is_tx"]]
        frequency_hz = float(parameters["rt_params"]["frequency"])
        if not aps or not user_sets:
            raise DataError("it lists no transmitter, or no set of users")
        if any(each.get("num_ant", 1) > 1 for each in sets):
            raise DataError(
                "its paths are for several antennas, and beamgym applies its own panel: convert with one antenna"
            )

    def matrices(key: str, ap: tuple[int, int]) -> list[NDArray]:
        return [_matrix(folder, key, f"{key}_t{ap[0]:03}_tx{ap[1]:03}_r{users:03}") for users in user_sets]

    def padded(key: str) -> NDArray:
        """(points, aps, slots). The number of slots differs between files."""
        parts = [matrices(key, ap) for ap in aps]
        slots = max(part.shape[1] for each in parts for part in each)
        return np.stack(
            [
                np.vstack([np.pad(p, ((0, 0), (0, slots - p.shape[1])), constant_values=np.nan) for p in each])
                for each in parts
            ],
            axis=1,
        )

    points_m = np.vstack(matrices("rx_pos", aps[0]))
    aps_m = np.array([matrices("tx_pos", ap)[0].reshape(3) for ap in aps])
    gain_db = padded("power")
    angles_rad = [np.radians(padded(key)) for key in _ANGLES]
    if len(points_m) != len(gain_db) or any(
        a.shape != gain_db.shape or np.isnan(a[np.isfinite(gain_db)]).any() for a in angles_rad
    ):
        raise ValueError(f"the matrices in {folder} do not match each other: convert or download the scenario again")
    paths = paths_from_padded([gain_db, *angles_rad, padded("inter") == 0])
    # The folder does not say where panels face, so each faces the mean direction of the users that it reaches.
    offsets_m = (points_m[:, None, 0] - aps_m[:, 0]) + 1j * (points_m[:, None, 1] - aps_m[:, 1])
    azimuths_rad = np.angle((np.exp(1j * np.angle(offsets_m)) * (paths.counts > 0)).sum(axis=0))
    return Site(paths, points_m, aps_m, azimuths_rad, frequency_hz, np.zeros((0, 0), bool), np.zeros(4))


def _matrix(folder: Path, key: str, stem: str) -> NDArray:
    path = next((path for suffix in (".npz", ".mat") if (path := folder / f"{stem}{suffix}").is_file()), None)
    if path is None:
        raise ValueError(f"{folder} lacks {stem}.npz (or .mat): the DeepMIMO folder is incomplete")
    with reading(path):
        return np.atleast_2d(pick_array(list_arrays(path), key).load().astype(np.float32))
