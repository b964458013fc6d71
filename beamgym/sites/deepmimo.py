"""Reads a DeepMIMO v4 scenario folder as a site. Its matrices are padded, so they are read and packed one by one."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamgym import keys
from beamgym.describing import printable
from beamgym.files.arrays import list_arrays
from beamgym.files.sources import DataError, listing, natural, reading
from beamgym.sites.site import Paths, Site

# In the order of `Paths`. Angles are in degrees, and "el" is the zenith angle. Half precision is good to 0.06°, which
# is plenty for the phase, and for directions that do not pass through the panel.
_MATRICES = {
    "power": np.float32,
    "phase": np.float16,
    "aod_az": np.float32,
    "aod_el": np.float32,
    "aoa_az": np.float16,
    "aoa_el": np.float16,
    "inter": np.bool_,
}


class _Transmitter(NamedTuple):
    number: int
    set_id: int
    point: int
    orientation_deg: tuple[float, float]  # its azimuth and downtilt


class _Users(NamedTuple):
    set_id: int
    total: int
    rows: NDArray  # those that are taken
    points: slice  # where they go in the site


def read_deepmimo(
    folder: Path,
    transmitters: Sequence[int] | None = None,
    user_sets: Sequence[int] | None = None,
    user_share: float | None = None,
) -> Site:
    """By default every transmitter is an AP, and the points of every set that only receives are users."""
    path = _parameters_file(folder)
    with reading(path):
        parameters = json.loads(path.read_bytes())
        every_ap, aps, set_ids = _chosen(parameters, transmitters, user_sets)
        frequency_hz = float(parameters["rt_params"]["frequency"])
        is_sionna = "sionna" in parameters["rt_params"].get("raytracer_name", "").lower()
    sets, points_m = _choose_users(folder, aps, set_ids, user_share)
    aps_m = np.array([_matrix(folder, "tx_pos", ap, set_ids[0]).reshape(3) for ap in aps])
    paths = _read_paths(folder, aps, sets, frequency_hz if is_sionna else None)
    if any(any(ap.orientation_deg) for ap in every_ap):  # converters write zeros where nothing was set
        azimuths_rad, downtilts_rad = np.radians([ap.orientation_deg for ap in aps]).T
    else:  # each panel faces the mean direction of the users that it reaches
        offsets_m = (points_m[paths.counts[:, ap] > 0] - aps_m[ap] for ap in range(len(aps)))
        azimuths_rad = np.angle([np.exp(1j * np.arctan2(each[:, 1], each[:, 0])).sum() for each in offsets_m])
        downtilts_rad = None
    return Site(
        paths,
        points_m,
        aps_m,
        azimuths_rad,
        frequency_hz,
        street=np.zeros((0, 0), bool),
        street_extent_m=np.zeros(4),
        ap_downtilts_rad=downtilts_rad,
    )


def _chosen(
    parameters: dict, transmitters: Sequence[int] | None, user_sets: Sequence[int] | None
) -> tuple[list[_Transmitter], list[_Transmitter], list[int]]:
    """All the transmitters, the chosen ones, and the ids of the chosen sets of users."""
    sets = {each["id"]: each for each in sorted(parameters["txrx_sets"].values(), key=lambda each: each["id"])}
    every_ap: list[_Transmitter] = []
    for i, each in sets.items():
        for point in range(each["num_points"] if each["is_tx"] else 0):
            orientation_deg = _orientation_deg(each.get("array_orientation"), parameters["rt_params"])
            every_ap.append(_Transmitter(len(every_ap), i, point, orientation_deg))
    receivers = [i for i, each in sets.items() if each["is_rx"] and not each["is_tx"]]
    if not every_ap or not receivers:
        raise DataError("it lists no transmitter, or no set of users")
    if max(transmitters or [0]) >= len(every_ap):
        named = listing([f"{ap.number} is {sets[ap.set_id].get('name', f'set {ap.set_id}')}" for ap in every_ap])
        raise DataError(f"transmitters must be from 0 to {len(every_ap) - 1}: {named}")
    if not set(user_sets or ()) <= set(receivers):
        named = listing([f"{i} has {sets[i]['num_points']:,} users" for i in receivers])
        raise DataError(f"user_sets must be ids of its sets of users: {named}")
    aps = [every_ap[number] for number in transmitters] if transmitters else every_ap
    set_ids = list(user_sets or receivers)
    if any(sets[i].get("num_ant", 1) > 1 for i in (*set_ids, *(ap.set_id for ap in aps))):
        raise DataError(
            "its paths are for several antennas, and beamgym applies its own panel: convert with one antenna"
        )
    return every_ap, aps, set_ids


def _parameters_file(folder: Path) -> Path:
    path = folder / "params.json"
    if not _has_paths(folder):
        scenes = [str(scene) for scene in folder.iterdir() if _has_paths(scene)]
        if scenes:
            raise ValueError(
                f"{printable(folder)} is a dynamic scenario of {len(scenes):,} scenes, and a site is one scene: "
                f"set site={printable(min(scenes, key=natural))}"
            )
    elif not path.is_file():
        path = folder.resolve().parent / "params.json"  # the scenes of a dynamic scenario may share their parent's
    if not path.is_file():
        raise ValueError(f"{printable(folder)} is not a DeepMIMO v4 folder: it has no params.json")
    return path


def _orientation_deg(angles: list[float] | None, tracer: dict) -> tuple[float, float]:
    azimuth_deg, tilt_deg = map(float, (angles or [0, 0])[:2])
    # From Wireless InSite 4 the second angle is the boresight's zenith; from the other tracers it is the tilt.
    is_zenith = "insite" in tracer.get("raytracer_name", "").lower() and str(tracer.get("raytracer_version"))[0] == "4"
    if is_zenith and tilt_deg != 0:
        tilt_deg -= 90
    return azimuth_deg, tilt_deg


def _has_paths(folder: Path) -> bool:
    return folder.is_dir() and any(folder.glob("power_t*"))


def _choose_users(
    folder: Path, aps: list[_Transmitter], set_ids: list[int], share: float | None
) -> tuple[list[_Users], NDArray]:
    sets = []
    positions_m = []
    start = 0
    for set_id in set_ids:
        first_m = _matrix(folder, "rx_pos", aps[0], set_id)
        others_m = (_matrix(folder, "rx_pos", ap, set_id) for ap in aps[1:])
        same = [True, *(_are_same_places(each, first_m) for each in others_m)]
        if not all(same):
            alike = ",".join(str(ap.number) for ap, is_same in zip(aps, same, strict=True) if is_same)
            raise ValueError(
                f"in {printable(folder)}, transmitters {aps[0].number} and {aps[same.index(False)].number} have "
                f"different users in set {set_id}, so their beams form no sweep: set transmitters=[{alike}]"
            )
        # The draw depends on the set alone, so a smaller share is a part of a larger one.
        order = keys.key_sequence(set_id, keys.USER, len(first_m)).argsort()
        if share is not None:
            order = order[: math.ceil(round(share * len(order), 6))]
        rows = np.sort(order)
        sets.append(_Users(set_id, len(first_m), rows, slice(start, start + len(rows))))
        start += len(rows)
        positions_m.append(first_m[rows])
    if not start:
        raise ValueError("no user is chosen: raise user_share")
    return sets, np.vstack(positions_m)


def _are_same_places(some_m: NDArray, others_m: NDArray) -> bool:
    return some_m.shape == others_m.shape and np.allclose(some_m, others_m, rtol=0, atol=0.01, equal_nan=True)


def _read_paths(folder: Path, aps: list[_Transmitter], sets: list[_Users], carrier_hz: float | None) -> Paths:
    """Sionna's phases are those of the interactions alone. With `carrier_hz`, its turn over the delay is added."""

    def taken(key: str, ap: _Transmitter, users: _Users, slots: int | None = None) -> NDArray:
        matrix = _matrix(folder, key, ap, users.set_id)
        if matrix.ndim != 2 or len(matrix) != users.total or slots not in (None, matrix.shape[1]):
            raise mismatch
        return matrix[users.rows]

    mismatch = ValueError(f"the matrices in {printable(folder)} do not match each other: convert or download it again")
    links = [(index, ap, users) for index, ap in enumerate(aps) for users in sets]
    counts = np.zeros((sets[-1].points.stop, len(aps)), np.int32)
    for index, ap, users in links:
        counts[users.points, index] = np.isfinite(taken("power", ap, users)).sum(axis=1)
    first_path = counts.cumsum().reshape(counts.shape) - counts
    columns: dict[str, NDArray] = {key: np.empty(counts.sum(), kind) for key, kind in _MATRICES.items()}
    if any(folder.glob("delay_t*")):
        columns["delay"] = np.empty(counts.sum(), np.float32)
    for index, ap, users in links:
        power_db = taken("power", ap, users)
        present = np.isfinite(power_db)
        places = (first_path[users.points, index, None] + present.cumsum(axis=1) - 1)[present]
        columns["power"][places] = power_db[present]
        columns["inter"][places] = taken("inter", ap, users, present.shape[1])[present] == 0
        if "delay" in columns:
            columns["delay"][places] = taken("delay", ap, users, present.shape[1])[present]
        for key in ("phase", "aod_az", "aod_el", "aoa_az", "aoa_el"):
            degrees = taken(key, ap, users, present.shape[1])[present]
            if not np.isfinite(degrees).all():
                raise mismatch
            if key == "phase" and carrier_hz and "delay" in columns:
                degrees = degrees - 360 * carrier_hz * columns["delay"][places].astype(float)
            if not key.endswith("el"):
                degrees = degrees - 360 * np.rint(degrees / 360)
            elif (np.abs(degrees - 90) > 90.01).any():
                raise ValueError(
                    f"in {printable(folder)}, {key} of transmitter {ap.number} runs from {degrees.min():.1f}° to "
                    f"{degrees.max():.1f}°, and a zenith is from 0° to 180°: correct the conversion, which may have "
                    "written elevations or azimuths"
                )
            columns[key][places] = np.radians(degrees)
    return Paths(counts, *columns.values())


def _matrix(folder: Path, key: str, ap: _Transmitter, set_id: int) -> NDArray:
    stem = f"{key}_t{ap.set_id:03}_tx{ap.point:03}_r{set_id:03}"
    path = folder / f"{stem}.npz"
    if not path.is_file():
        path = folder / f"{stem}.mat"
    if not path.is_file():
        raise ValueError(f"{printable(folder)} lacks {stem}.npz (or .mat): the DeepMIMO folder is incomplete")
    with reading(path):
        arrays = list_arrays(path)
        if key not in arrays:
            raise DataError(f"it has no array {key!r}")
        return np.atleast_2d(arrays[key].load().astype(np.float32, copy=False))
