"""The APs' panels and the user's device: the options that the scenarios on sites share."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamgym import checks, keys
from beamgym.compiled import chunks
from beamgym.options import Options, option
from beamgym.radio import faults, ula
from beamgym.radio import panel as panels
from beamgym.radio.blockage import edge_table
from beamgym.radio.layout import BeamLayout
from beamgym.radio.probes import checked_beams, cosines_of
from beamgym.sites.channels import Channels
from beamgym.sites.links import THERMAL_NOISE_DBM, Links
from beamgym.sites.site import LIGHT_M_PER_S, Paths, Site
from beamgym.storage import FilePath
from beamgym.tables.identity import place_identities

_PATHS_AT_ONCE = 2**12
_FLOOR_DBM = -113.0  # the noise power at the default noise figure


@dataclass(frozen=True, eq=False, kw_only=True)
class Radios(Options):
    """APs with rectangular panels, and the user's device."""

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
    bandwidth_mhz: float | None = option(
        None,
        "Paths add in amplitude, and a level is the mean power over this band; by default their powers add.",
        checks.number,
        0,
        10_000,
    )
    phase_error_deg: float = faults.phase_error_option()
    gain_error_db: float = faults.gain_error_option()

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
    def has_faults(self) -> bool:
        return bool(self.phase_error_deg or self.gain_error_db)

    @property
    def is_ideal(self) -> bool:
        """Nothing fades, and the arrays are exact."""
        return self.bandwidth_mhz is None and not self.has_faults

    def placed(self, site: Site) -> Site:
        """The site with its panels turned as the options say."""
        points, aps = site.paths.counts.shape
        checks.table_size("this site's sweep table", points, max(aps * math.prod(self._grid), math.prod(self.panel)))
        if self.bandwidth_mhz is not None and site.paths.delay_s is None:
            raise ValueError(
                "bandwidth_mhz needs each path's delay, and this site has none: trace it again, or leave the option out"
            )
        if self.ap_azimuth_deg is not None:
            site = replace(site, ap_azimuths_rad=_per_ap_rad("ap_azimuth_deg", self.ap_azimuth_deg, aps))
        if self.ap_downtilt_deg is not None:
            site = replace(site, ap_downtilts_rad=_per_ap_rad("ap_downtilt_deg", self.ap_downtilt_deg, aps))
        return site

    def layout(self, aps: int) -> BeamLayout:
        cosines = panels.grid_cosines(self._grid) if self.codebook is None else cosines_of(self.serving, self.panel)
        azimuth_deg, zenith_deg = panels.angles_deg(*cosines)
        return BeamLayout((aps, *self._grid), np.tile(azimuth_deg, aps), np.tile(zenith_deg, aps))

    def check_coverage(self, covered_points: int) -> None:
        if not covered_points:
            raise ValueError(f"no point hears a beam above {self.floor_dbm} dBm: lower floor_db or raise power_dbm")

    def element_errors(self, site: Site, seed: int) -> NDArray:
        """(aps, antennas). They go with the AP's place, so that what is learned on one site calibrates no other."""
        of_aps = place_identities(site.ap_positions_m, site.ap_positions_m)
        array_keys = keys.key_sequence(seed, keys.FAULT, len(of_aps)) ^ of_aps
        return faults.element_errors(array_keys, math.prod(self.panel), self.phase_error_deg, self.gain_error_db)

    @property
    def _grid(self) -> tuple[int, int]:
        return (self.beam_grid or self.panel) if self.codebook is None else (1, len(self.serving))

    def links(self, site: Site, paths: Paths, errors: NDArray | None = None) -> Links:
        """These paths of the site, as its panels send them. The serving beams suffer any `element_errors`."""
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
        zenith_mw, azimuth_gain = self._array_gains(v, u, ap, errors)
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
            panel=self.panel,
            directional=self.ue_antenna == "directional",
            blockage=self.blockage,
            work_shape=(3, max(most_paths, len(self.serving))),
        )

    def channels(self, paths: Paths, errors: NDArray) -> Channels | None:
        """What covariances need beyond the links, unless the radios are ideal."""
        if self.is_ideal:
            return None
        if self.bandwidth_mhz is None:  # paths that are whole periods apart add in power
            delay_periods = np.arange(len(paths.phase_rad), dtype=float)
        else:
            delay_periods = np.asarray(paths.delay_s, float) * (self.bandwidth_mhz * 1e6)
        phase_rad = np.ascontiguousarray(paths.phase_rad, np.float32)
        return Channels(phase_rad, delay_periods, errors, int(paths.counts.max(initial=1)))

    def _array_gains(self, v: NDArray, u: NDArray, ap: NDArray, errors: NDArray | None) -> tuple[NDArray, NDArray]:
        """Each path's gain in each row of beams, and in each beam of a row. Any but an exact grid is one row."""
        if self.codebook is None and errors is None:
            beam_v, beam_u = panels.beam_cosines(*(self.beam_grid or self.panel))
            return panels.line_gain(v, beam_v, self.panel[0]), panels.line_gain(u, beam_u, self.panel[1])
        gains = np.empty((len(v), len(self.serving)), np.float32)
        for part in chunks(len(v), _PATHS_AT_ONCE):
            waves = panels.steering(v[part], u[part], self.panel)
            if errors is not None:
                waves *= errors[ap[part]]
            gains[part] = ula.gains(waves, self.serving)
        return np.full((len(v), 1), math.prod(self.panel), np.float32), gains


def _per_ap_rad(name: str, degrees: ArrayLike, aps: int) -> NDArray:
    values = [checks.number(name, value) for value in np.array(degrees, dtype=object).ravel()]
    if len(values) not in (1, aps):
        raise ValueError(f"{name} needs one angle, or one for each of the {aps} APs, not {len(values)}")
    return np.radians(np.broadcast_to(values, aps))
