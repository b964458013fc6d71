"""A whole sweep table as one .npz or .mat file."""

from pathlib import Path
from typing import Any

import numpy as np

from beamgym.files.arrays import has_array
from beamgym.files.sources import reading
from beamgym.radio.layout import BeamLayout
from beamgym.storage import HEADER, FilePath, read_archive, undamaged, write_archive
from beamgym.tables.splits import SPLITS
from beamgym.tables.table import PER_USER, SweepTable

_ARRAYS = (*PER_USER, "codebook", "probing_codebook")
_FACTS = ("noise_power_db", "estimate_snr_db", "credit", "oversampled", "level_unit")  # in the header


def write_export(table: SweepTable, path: FilePath) -> None:
    arrays = {name: vars(table)[name] for name in _ARRAYS} | {
        "floor_db": np.array(table.floor_db),
        "groups": np.array(list(table.groups.values()), bool).reshape(-1, len(table.splits)).T,
        "beam_azimuth_deg": table.layout.azimuth_deg,
        "beam_zenith_deg": table.layout.zenith_deg,
    }
    header = {name: vars(table)[name] for name in _FACTS} | {
        "split_names": SPLITS,
        "group_names": list(table.groups),
        "beam_shape": table.layout.shape,
        "beam_ids": table.layout.ids,
    }
    write_archive(path, "table", header, {name: array for name, array in arrays.items() if array is not None})


def is_export(path: Path) -> bool:
    if path.suffix not in (".npz", ".mat"):
        return False
    with reading(path):
        return has_array(path, HEADER)


def read_export(path: FilePath) -> SweepTable:
    header, arrays = read_archive(path, "table")
    with undamaged(path):
        if header["version"] < 3:
            header |= _added_in_version_3(arrays)
        table = _table(header, arrays, Path(path).name)
        table.check()
    return table


def _added_in_version_3(arrays: dict[str, Any]) -> dict[str, Any]:
    """Of the built-in scenarios, only the cell has both weights and channels."""
    return {"beam_ids": None, "oversampled": "weights" in arrays and "channels" in arrays, "level_unit": "dB"}


def _table(header: dict[str, Any], arrays: dict[str, Any], name: str) -> SweepTable:
    columns: dict[str, Any] = {each: arrays[each] for each in _ARRAYS if each in arrays}
    facts = {each: header[each] for each in _FACTS}
    rows, beams = arrays["sweeps_db"].shape
    ids = None if header["beam_ids"] is None else tuple(header["beam_ids"])
    layout = BeamLayout(tuple(header["beam_shape"]), arrays.get("beam_azimuth_deg"), arrays.get("beam_zenith_deg"), ids)
    return SweepTable(
        floor_db=float(arrays["floor_db"]),
        layout=layout,
        groups=dict(zip(header["group_names"], arrays["groups"].T, strict=True)),
        notes=(f"{name}: an exported table of {rows:,} rows × {beams:,} beams, with its own splits",),
        **columns,
        **facts,
    )
