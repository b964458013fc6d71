"""A site with panels on its APs: the options that the scenarios on sites share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Integral
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamgym import checks
from beamgym.compiled import chunks
from beamgym.options import Options, option
from beamgym.radio import panel as panels
from beamgym.radio import ula
from beamgym.radio.blockage import edge_table
from beamgym.radio.covariances import Deferred, Lags
from beamgym.radio.decibels import to_db
from beamgym.radio.layout import BeamLayout
from beamgym.radio.probes import checked_beams, cosines_of
from beamgym.sites.generated.city import generate_site, seed_named
from beamgym.sites.links import THERMAL_NOISE_DBM, Links, static_lags, static_power_mw
from beamgym.sites.site import LIGHT_M_PER_S, Paths, Site, bundled_sites, read_site
from beamgym.storage import FilePath

_LINKS_AT_ONCE = 2**12
_BLOCK_M = 20.0
_FLOOR_DBM = -113.0  # the noise power at the default noise figure


def _distinct_numbers(name: str, value: object) -> tuple[int, ...]:
    numbers = checks.integers(name, [value] if isinstance(value, Integral) else value, low=0)
    if len(set(numbers)) < len(numbers):
        raise ValueError(f"{name} has a number twice: give each once")
    return numbers


@dataclass(frozen=True, eq=False)
class Deployment(Options):
    """APs with rectangular panels on a site, and the user's device."""

    site: Site | FilePath = option("munich", "A bundled site's name, \"generated-SEED\", a site file, or a DeepMIMO v4 folder.")
    ue_antenna: str = option(
        "omni", 'The user\'s antenna: "omni", or "directional" with 9 dBi.', checks.one_of, ("omni", "directional")
    )
    panel: tuple[int, int] = option((4, 8), "Each AP's rows and columns of elements.", checks.integers, 1, 2)
    beam_grid: tuple[int, int] | None = option(
        None, "Each AP's zenith and azimuth beams; by default as many as `panel`.", checks.integers, 1, 2
    )
    codebook: ArrayLike | FilePath | None = option(
        None, "Each AP's serving beams, in place of the grid: a complex array of beams × antennas, or a file."
    )
    antenna_axis: int | None = option(
        None,
        "Which axis of your codebook, or file of probing beams, holds the antennas; by default the last.",
        checks.integer,
        -64,
    )
    ap_azimuth_deg: ArrayLike | None = option(
        None, "Where the panels face, as one angle or one for each AP; by default as the site says."
    )
    ap_downtilt_deg: ArrayLike | None = option(
        None, "The panels' mechanical tilt, as one angle or one for each AP; by default as the site says, or level."
    )
    power_dbm: float = option(1.0, "The transmit power in one resource element.", checks.number, -100, 100)
    blockage: bool = option(
        False, "TR 38.901 model A, with a body and four blockers around the user.", checks.one_of, (False, True)
    )
    noise_figure_db: float = option(
        10.0, "The receiver's. It moves the noise, and neither the floor nor the users.", checks.number, -100, 100
    )
    floor_db: float | None = option(None, "The weakest level; by default −113 dBm.", checks.number)
    transmitters: tuple[int, ...] | None = option(
        None, "DeepMIMO: which transmitters are APs, counted from 0; by default all.", _distinct_numbers
    )
    user_sets: tuple[int, ...] | None = option(
        None, "DeepMIMO: the ids of the sets of users, as in its files' names; by default all.", _distinct_numbers
    )
    user_share: float | None = option(
        None, "DeepMIMO: the share of each set's users to take at random; by default all.", checks.number, 0, 1
    )

    @property
    def floor_dbm(self) -> float:
        return _FLOOR_DBM if self.floor_db is None else self.floor_db

    @property
    def noise_dbm(self) -> float:
        return THERMAL_NOISE_DBM + self.noise_figure_db

    @cached_property
    def serving(self) -> NDArray:
        """One AP's serving beams, as (beams, antennas)."""
        if self.codebook is None:
            grid = self.beam_grid or self.panel
            checks.table_size("an AP's codebook", math.prod(grid), math.prod(self.panel))
            return panels.steering(*panels.grid_cosines(grid), self.panel)
        if self.beam_grid:
            raise ValueError("a codebook takes the place of beam_grid: leave one of them out")
        from beamgym.files.codebooks import read_codebook

        antennas = math.prod(self.panel)
        codebook = read_codebook(self.codebook, "codebook", antennas, self.antenna_axis)
        return checked_beams("codebook", codebook, 1, antennas)[:, 0]

    @property
    def cacheable(self) -> bool:
        is_named = str(self.site) in bundled_sites() or seed_named(self.site) is not None
        return is_named and self.codebook is None

    def build(self) -> tuple[Site, Links, BeamLayout]:
        site, layout = self.placed()
        return site, self.links(site, site.paths), layout

    def placed(self) -> tuple[Site, BeamLayout]:
        """The site with its panels turned as the options say, and the layout of their beams."""
        grid = self.beam_grid or self.panel
        if self.codebook is not None:
            grid = (1, len(self.serving))
        site = open_site(self.site, self.transmitters, self.user_sets, self.user_share)
        points, aps = site.paths.counts.shape
        checks.table_size("this site's sweep table", points, max(aps * math.prod(grid), math.prod(self.panel)))
        if self.ap_azimuth_deg is not None:
            site = replace(site, ap_azimuths_rad=_per_ap_rad("ap_azimuth_deg", self.ap_azimuth_deg, aps))
        if self.ap_downtilt_deg is not None:
            site = replace(site, ap_downtilts_rad=_per_ap_rad("ap_downtilt_deg", self.ap_downtilt_deg, aps))
        cosines = panels.grid_cosines(grid) if self.codebook is None else cosines_of(self.serving, self.panel)
        azimuth_deg, zenith_deg = panels.angles_deg(*cosines)
        return site, BeamLayout((aps, *grid), np.tile(azimuth_deg, aps), np.tile(zenith_deg, aps))

    def covered_sweeps(self, site: Site, device_keys: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """The points that hear a beam above the floor, their levels in dBm, and whether each has a line of sight.

        Links take twice the memory of their paths, so they are made for a few points at a time.
        """
        points, aps = site.paths.counts.shape
        beams = aps * len(self.serving)
        sweeps_db = np.empty((points, beams), np.float32)
        filled = 0
        is_covered = np.empty(points, bool)
        in_sight = np.empty(points, bool)
        first_path = _first_paths(site.paths)
        for part in chunks(points, max(_LINKS_AT_ONCE // aps, 1)):
            paths = _paths_of(site, part, slice(first_path[part.start], first_path[part.stop]))
            links = self.links(site, paths)
            direct_paths_before = np.r_[0, paths.line_of_sight.cumsum()][_first_paths(paths)]
            in_sight[part] = np.diff(direct_paths_before) > 0
            part_db = to_db(static_power_mw(links, device_keys[part], beams))
            is_covered[part] = part_db.max(axis=1) > self.floor_dbm
            part_db = part_db[is_covered[part]]
            sweeps_db[filled : filled + len(part_db)] = part_db
            filled += len(part_db)
        if not filled:
            raise ValueError(f"no point hears a beam above {self.floor_dbm} dBm: lower floor_db or raise power_dbm")
        return np.flatnonzero(is_covered), sweeps_db[:filled], in_sight[is_covered]

    def covariances(self, site: Site, points: NDArray, device_keys: NDArray) -> Deferred:
        """Those of these points. There is a device key for each point of the site."""
        make = partial(self._lags, site, _first_paths(site.paths), device_keys)
        return Deferred(make, points, len(site.ap_positions_m), self.panel)

    def _lags(self, site: Site, first_path: NDArray, device_keys: NDArray, points: NDArray) -> Lags:
        counts = first_path[points + 1] - first_path[points]
        within = np.repeat(first_path[points + 1] - counts.cumsum(), counts) + np.arange(counts.sum())
        lags = Lags.zeros(len(points), len(site.ap_positions_m), self.panel)
        static_lags(self.links(site, _paths_of(site, points, within)), device_keys[points], lags.values)
        return lags

    def links(self, site: Site, paths: Paths) -> Links:
        """These paths of the site, as its panels send them."""
        counts = paths.counts.astype(np.int64)
        points, aps = counts.shape
        ap = np.repeat(np.tile(np.arange(aps, dtype=np.int32), points), counts.ravel())
        downtilts_rad = np.zeros(aps) if site.ap_downtilts_rad is None else site.ap_downtilts_rad
        as_float32 = partial(np.ascontiguousarray, dtype=np.float32)
        x, u, v = panels.to_panel_frame(
            as_float32(paths.departure_azimuth_rad),
            as_float32(paths.departure_zenith_rad),
            as_float32(site.ap_azimuths_rad)[ap],
            as_float32(downtilts_rad)[ap],
        )
        gain_db = self.power_dbm + as_float32(paths.gain_db) + panels.element_gain_db(x, u, v)
        element_mw = np.exp(gain_db * (math.log(10) / 10))
        zenith_mw, azimuth_gain = self._array_gains(v, u)
        zenith_mw *= element_mw[:, None]
        phases_rad = np.float32(np.pi) * np.column_stack([v, u])
        ends = counts.cumsum().reshape(points, aps)
        most_paths = int(counts.sum(axis=1).max(initial=0))
        return Links(
            first_path=np.column_stack([ends - counts, ends[:, -1]]),
            zenith_mw=zenith_mw,
            azimuth_gain=azimuth_gain,
            element_mw=element_mw,
            steps=np.cos(phases_rad) + 1j * np.sin(phases_rad),
            arrival_azimuth_rad=as_float32(paths.arrival_azimuth_rad),
            arrival_zenith_rad=as_float32(paths.arrival_zenith_rad),
            edges=edge_table(LIGHT_M_PER_S / site.frequency_hz),
            directional=self.ue_antenna == "directional",
            blockage=self.blockage,
            work_shape=(3, max(most_paths, len(self.serving))),
        )

    def _array_gains(self, v: NDArray, u: NDArray) -> tuple[NDArray, NDArray]:
        """Each path's gain in each row of beams, and in each beam of a row. A user's codebook is one row."""
        if self.codebook is None:
            beam_v, beam_u = panels.beam_cosines(*(self.beam_grid or self.panel))
            return panels.line_gain(v, beam_v, self.panel[0]), panels.line_gain(u, beam_u, self.panel[1])
        gains = np.empty((len(v), len(self.serving)), np.float32)
        for part in chunks(len(v), _LINKS_AT_ONCE):
            gains[part] = ula.gains(panels.steering(v[part], u[part], self.panel), self.serving)
        return np.full((len(v), 1), math.prod(self.panel), np.float32), gains


def open_site(
    site: Site | FilePath,
    transmitters: Sequence[int] | None = None,
    user_sets: Sequence[int] | None = None,
    user_share: float | None = None,
) -> Site:
    """A `Site`, a bundled or generated one's name, a site file, or a DeepMIMO folder, of which the rest choose a part."""
    bundled = bundled_sites()
    if (seed := seed_named(site)) is not None:
        site = generate_site(seed)
    if not isinstance(site, Site):
        path = bundled.get(str(site), Path(str(site)).expanduser())
        if not path.exists():
            raise ValueError(
                f"there is no site {site!r}: give one of {', '.join(bundled)}, generated-7 with any seed, a site file "
                "or a DeepMIMO folder"
            )
        if path.is_dir():
            from beamgym.sites.deepmimo import read_deepmimo

            return read_deepmimo(path, transmitters, user_sets, user_share)
    for name, value in {"transmitters": transmitters, "user_sets": user_sets, "user_share": user_share}.items():
        if value is not None:
            raise ValueError(f"{name} chooses a part of a DeepMIMO folder, and this site is not one: leave it out")
    return site if isinstance(site, Site) else read_site(path)


def street_blocks(site: Site) -> NDArray:
    """The number of the square of 20 m × 20 m that each point lies in."""
    _, blocks = np.unique(site.points_m[:, :2] // _BLOCK_M, axis=0, return_inverse=True)
    return blocks


def _first_paths(paths: Paths) -> NDArray:
    return np.r_[0, paths.counts.sum(axis=1, dtype=np.int64).cumsum()]


def _paths_of(site: Site, points: NDArray | slice, paths: NDArray | slice) -> Paths:
    columns = (None if column is None else column[paths] for column in site.paths[1:])
    return Paths._make([site.paths.counts[points], *columns])


def _per_ap_rad(name: str, degrees: ArrayLike, aps: int) -> NDArray:
    values = [checks.number(name, value) for value in np.array(degrees, dtype=object).ravel()]
    if len(values) not in (1, aps):
        raise ValueError(f"{name} needs one angle, or one for each of the {aps} APs, not {len(values)}")
    return np.radians(np.broadcast_to(values, aps))
