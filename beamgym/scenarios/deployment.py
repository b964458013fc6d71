"""A site with panels on its APs: the options that the scenarios on sites share."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamgym import checks
from beamgym.options import Options, option
from beamgym.radio import panel as panels
from beamgym.radio.blockage import edge_table
from beamgym.radio.layout import BeamLayout
from beamgym.sites.links import NOISE_DBM, Links
from beamgym.sites.site import Site, bundled_sites, read_site
from beamgym.storage import FilePath


@dataclass(frozen=True, eq=False)
class Deployment(Options):
    """APs with rectangular panels on a site, and the user's device."""

    site: Site | FilePath = option("munich", "A bundled site's name, a site file, or a DeepMIMO v4 folder.")
    ue_antenna: str = option(
        "omni", 'The user\'s antenna: "omni", or "directional" with 9 dBi.', checks.one_of, ("omni", "directional")
    )
    panel: tuple[int, int] = option((4, 8), "Each AP's rows and columns of elements.", checks.integers, 1, 2)
    beam_grid: tuple[int, int] | None = option(
        None, "Each AP's zenith and azimuth beams; by default as many as `panel`.", checks.integers, 1, 2
    )
    ap_azimuth_deg: ArrayLike | None = option(
        None, "Where the panels face, as one angle or one for each AP; by default as the site says."
    )
    ap_downtilt_deg: ArrayLike = option(0.0, "The panels' mechanical tilt, as one angle or one for each AP.")
    power_dbm: float = option(1.0, "The transmit power in one resource element.", checks.number, -100, 100)
    blockage: bool = option(
        False, "TR 38.901 model A, with a body and four blockers around the user.", checks.one_of, (False, True)
    )
    floor_db: float | None = option(None, "The weakest level in dBm; by default the noise power.", checks.number)

    @property
    def floor_dbm(self) -> float:
        return NOISE_DBM if self.floor_db is None else self.floor_db

    @property
    def cacheable(self) -> bool:
        return str(self.site) in bundled_sites()

    def build(self) -> tuple[Site, Links, BeamLayout]:
        (rows, columns), grid = self.panel, self.beam_grid or self.panel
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
        gain_db = self.power_dbm + paths.gain_db + panels.element_gain_db(x, u, v)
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
            directional=self.ue_antenna == "directional",
            blockage=self.blockage,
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
        from beamgym.sites.deepmimo import read_deepmimo

        return read_deepmimo(path)
    return read_site(path)


def _per_ap_rad(name: str, degrees: Any, aps: int) -> NDArray:
    values = [checks.number(name, value) for value in np.array(degrees, dtype=object).ravel()]
    if len(values) not in (1, aps):
        raise ValueError(f"{name} needs one angle, or one for each of the {aps} APs, not {len(values)}")
    return np.radians(np.broadcast_to(values, aps))
