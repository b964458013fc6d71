"""Users who stand at the points of a site, each with a device of its own."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from beamgym import keys
from beamgym.compiled import chunks
from beamgym.radio.covariances import Covariances
from beamgym.radio.decibels import to_db
from beamgym.scenarios.radios import Radios
from beamgym.sites.channels import covariances_at
from beamgym.sites.links import draw_devices, static_power_mw
from beamgym.sites.site import Paths, Site

_LINKS_AT_ONCE = 2**12


@dataclass(frozen=True, eq=False)
class StandingUsers:
    """Links take twice the memory of their paths, so they are made for a few points at a time."""

    radios: Radios
    site: Site  # as the radios placed it
    seed: int  # of the devices and the arrays' faults

    def covered_sweeps(self) -> tuple[NDArray, NDArray]:
        """The points that hear a beam above the floor, and their levels in dBm."""
        points, aps = self.site.paths.counts.shape
        sweeps_db = np.empty((points, aps * len(self.radios.serving)), np.float32)
        filled = 0
        is_covered = np.empty(points, bool)
        for part in chunks(points, max(_LINKS_AT_ONCE // aps, 1)):
            part_db = to_db(self._power_mw(np.arange(part.start, part.stop)))
            is_covered[part] = part_db.max(axis=1) > self.radios.floor_dbm
            part_db = part_db[is_covered[part]]
            sweeps_db[filled : filled + len(part_db)] = part_db
            filled += len(part_db)
        return np.flatnonzero(is_covered), sweeps_db[:filled]

    def in_sight(self) -> NDArray:
        """Whether each point has a line of sight to an AP."""
        direct_paths = np.flatnonzero(self.site.paths.line_of_sight)
        return np.diff(direct_paths.searchsorted(self._first_path)) > 0

    def covariances(self, points: NDArray) -> Covariances:
        paths = self.paths(points)
        links = self.radios.links(self.site, paths)
        channels = self.radios.channels(paths, self._errors)
        own_points = np.arange(len(points))[:, None]
        devices = draw_devices(self._device_keys[points])
        return covariances_at(links, channels, own_points, np.ones(own_points.shape), devices)

    def _power_mw(self, points: NDArray) -> NDArray:
        serving = self.radios.serving
        if not self.radios.is_ideal:
            return self.covariances(points).beam_powers(serving)
        links = self.radios.links(self.site, self.paths(points))
        beams = len(self.site.ap_positions_m) * len(serving)
        return static_power_mw(links, draw_devices(self._device_keys[points]), beams)

    def paths(self, points: NDArray) -> Paths:
        counts = self._first_path[points + 1] - self._first_path[points]
        within = np.repeat(self._first_path[points + 1] - counts.cumsum(), counts) + np.arange(counts.sum())
        columns = (None if column is None else column[within] for column in self.site.paths[1:])
        return Paths._make([self.site.paths.counts[points], *columns])

    @cached_property
    def _first_path(self) -> NDArray:
        return np.r_[0, self.site.paths.counts.sum(axis=1, dtype=np.int64).cumsum()]

    @cached_property
    def _device_keys(self) -> NDArray:
        return keys.key_sequence(self.seed, keys.DEVICE, len(self.site.points_m))

    @cached_property
    def _errors(self) -> NDArray:
        return self.radios.element_errors(self.site, self.seed)
