"""A site's paths seen through the APs' panels, and the power that a user's device collects from them."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamgym import checks
from beamgym.compiled import fast_lean_kernel, inlined
from beamgym.keys import uniform
from beamgym.radio import panel as panels
from beamgym.radio.blockage import BLOCKERS, WIDTH_RANGE_RAD, blocker_gain, body_gain, edge_table
from beamgym.radio.panel import element_loss_db
from beamgym.scenarios.site import Site, bundled_sites, read_site
from beamgym.scenarios.table import BeamLayout
from beamgym.storage import FilePath

NOISE_DBM = -113.0  # in one 120 kHz resource element, with a noise figure of 10 dB
DIRECTIONAL_GAIN_DBI = 9.0
# The columns of a device: its heading, then the centre and the width of each blocker, all in radians.
HEADING, CENTRES, WIDTHS, DEVICE_SIZE = 0, 1, 1 + BLOCKERS, 1 + 2 * BLOCKERS


class Links(NamedTuple):
    """What the kernels need. A path's power in beam (z, a) of its AP is zenith_mw[z] · azimuth_gain[a]."""

    first_path: NDArray  # (points + 1,)
    ap: NDArray  # (paths,)
    zenith_mw: NDArray  # (paths, zenith beams)
    azimuth_gain: NDArray  # (paths, azimuth beams)
    arrival_azimuth_rad: NDArray
    arrival_zenith_rad: NDArray
    edges: NDArray  # of blockers, at this wavelength
    directional: bool
    blockage: bool


@dataclass(frozen=True, eq=False)
class Deployment:
    """The options that D-MIMO and tracking share."""

    site: Site | FilePath = "munich"
    ue_antenna: str = "omni"
    panel: ArrayLike = (4, 8)
    beam_grid: ArrayLike | None = None
    ap_azimuth_deg: ArrayLike | None = None
    ap_downtilt_deg: ArrayLike = 0.0
    power_dbm: float = 1.0

    def build(self, blockage: bool) -> tuple[Site, Links, BeamLayout]:
        directional = checks.one_of("ue_antenna", self.ue_antenna, ("omni", "directional")) == "directional"
        checks.one_of("blockage", blockage, (False, True))
        power_dbm = checks.number("power_dbm", self.power_dbm, -100, 100)
        rows, columns = checks.integers("panel (rows, columns)", self.panel, length=2)
        grid = (rows, columns) if self.beam_grid is None else checks.integers("beam_grid", self.beam_grid, length=2)
        site = open_site(self.site)
        points, aps = site.paths.counts.shape
        checks.table_size("this site's sweep table", points, max(aps * math.prod(grid), rows * columns))
        if self.ap_azimuth_deg is not None:
            site = replace(site, ap_azimuths_rad=_per_ap_rad("ap_azimuth_deg", self.ap_azimuth_deg, aps))
        downtilts_rad = _per_ap_rad("ap_downtilt_deg", self.ap_downtilt_deg, aps)

        paths = site.paths
        ap = np.repeat(np.tile(np.arange(aps, dtype=np.int32), points), paths.counts.ravel())
        x, u, v = panels.to_panel_frame(
            paths.departure_azimuth_rad,
            paths.departure_zenith_rad,
            site.ap_azimuths_rad.astype(np.float32)[ap],
            downtilts_rad.astype(np.float32)[ap],
        )
        gain_db = power_dbm + paths.gain_db + panels.element_gain_db(x, u, v)
        beam_v, beam_u = panels.beam_cosines(*grid)
        zenith_mw = panels.line_gain(v, beam_v, rows)
        zenith_mw *= np.exp(gain_db * (math.log(10) / 10))[:, None]
        links = Links(
            first_path=np.r_[0, paths.counts.sum(axis=1).cumsum()],
            ap=ap,
            zenith_mw=zenith_mw,
            azimuth_gain=panels.line_gain(u, beam_u, columns),
            arrival_azimuth_rad=paths.arrival_azimuth_rad,
            arrival_zenith_rad=paths.arrival_zenith_rad,
            edges=edge_table(299_792_458 / site.frequency_hz),
            directional=directional,
            blockage=blockage,
        )
        azimuth_deg, zenith_deg = panels.beam_angles_deg(*grid)
        return site, links, BeamLayout((aps, *grid), np.tile(azimuth_deg, aps), np.tile(zenith_deg, aps))


def open_site(site: Any) -> Site:
    """A `Site`, the name of a bundled one, a site file or a DeepMIMO folder."""
    if isinstance(site, Site):
        return site
    bundled = bundled_sites()
    path = bundled.get(str(site), Path(str(site)).expanduser())
    if not path.exists():
        raise ValueError(
            f"there is no site {site!r}: give one of {', '.join(bundled)}, a site file or a DeepMIMO folder"
        )
    if path.is_dir():
        from beamgym.scenarios.deepmimo import read_deepmimo

        return read_deepmimo(path)
    return read_site(path)


@inlined
def draw_device(key: int, device: NDArray) -> None:
    for column in range(WIDTHS):
        device[column] = 2 * math.pi * uniform(key, column)
    for column in range(WIDTHS, DEVICE_SIZE):
        device[column] = WIDTH_RANGE_RAD[0] + (WIDTH_RANGE_RAD[1] - WIDTH_RANGE_RAD[0]) * uniform(key, column)


@fast_lean_kernel
def collect_power(links: Links, point: int, weight: float, device: NDArray, power_mw: NDArray) -> None:
    """Add `weight` times each beam's power at `point` to `power_mw`. RSRP is wideband, so path powers add."""
    zenith_beams, azimuth_beams = links.zenith_mw.shape[1], links.azimuth_gain.shape[1]
    for path in range(np.uint64(links.first_path[point]), np.uint64(links.first_path[point + 1])):
        azimuth_rad, zenith_rad = links.arrival_azimuth_rad[path], links.arrival_zenith_rad[path]
        gain = weight
        if links.directional:
            gain_db = DIRECTIONAL_GAIN_DBI - element_loss_db(azimuth_rad - device[HEADING], zenith_rad)
            gain *= math.exp(np.float32(math.log(10) / 10 * gain_db))
        if links.blockage:
            gain *= body_gain(azimuth_rad - device[HEADING], zenith_rad)
            for blocker in range(BLOCKERS):
                aside_rad = azimuth_rad - device[CENTRES + blocker]
                gain *= blocker_gain(aside_rad, zenith_rad, device[WIDTHS + blocker], links.edges)
        for zenith in range(zenith_beams):
            first_beam = np.uint64((links.ap[path] * zenith_beams + zenith) * azimuth_beams)
            row_mw = np.float32(gain) * links.zenith_mw[path, zenith]
            for azimuth in range(np.uint64(azimuth_beams)):
                power_mw[first_beam + azimuth] += row_mw * links.azimuth_gain[path, azimuth]


def _per_ap_rad(name: str, degrees: Any, aps: int) -> NDArray:
    values = [checks.number(name, value) for value in np.array(degrees, dtype=object).ravel()]
    if len(values) not in (1, aps):
        raise ValueError(f"{name} needs one angle, or one for each of the {aps} APs, not {len(values)}")
    return np.radians(np.broadcast_to(values, aps))
