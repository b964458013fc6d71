"""A user who moves along the streets of a site, slot by slot."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from beamgym import checks, keys
from beamgym.options import option
from beamgym.radio.blockage import CORRELATION_DISTANCE_M
from beamgym.radio.decibels import to_db
from beamgym.scenarios.deployment import Deployment, street_blocks
from beamgym.sites.links import DEVICE_SIZE, Links, static_power_mw
from beamgym.sites.routes import Streets, find_streets
from beamgym.sites.site import Site
from beamgym.tables.routes import RouteTable, Town, World
from beamgym.tables.splits import SPLITS, split_blocks

if TYPE_CHECKING:
    import pandas as pd

_BLOCKER_SPEED_KMH = 3.0
_OUTAGE_DB = 10.0


@dataclass(frozen=True, eq=False)
class Tracking(Deployment):
    """A user who moves along the streets of a site, facing ahead. Each slot is one search. Levels are dBm.

    The site's points must lie on one square grid, at most 5 m apart. The survey is 30,000 slots, on routes of 10
    slots more than the `horizon`. The groups are `acquisition`, the first 10 slots, and `settled`.

    Example:
        >>> gym.make("beamgym/Tracking-v0", speed_kmh=3).observation_space.shape
        (963,)
    """

    blockage: bool = option(
        True, "TR 38.901 model A, with the body and four blockers that move at 3 km/h.", checks.one_of, (False, True)
    )
    speed_kmh: float = option(30.0, "The user's speed.", checks.number, 0, 250)
    period_ms: float = option(160.0, "The length of a slot.", checks.number, 0.1, 2000)
    slots: int = option(100, "The slots in an episode.", checks.integer, 1, 1_000_000)
    holdout: str = option(
        "routes",
        'The splits have other "routes" on the same streets, or keep to their own "blocks" of 20 m × 20 m.',
        checks.one_of,
        ("routes", "blocks"),
    )

    defaults: ClassVar = {"probes": 4}
    level_unit: ClassVar = "dBm"
    headings: ClassVar = {
        "outage_share": "outage",
        "recovery_slots": "recovery",
        "beam_switches_per_slot": "beam sw.",
        "ap_switches_per_slot": "AP sw.",
    }

    def table(self, split_seed: int) -> RouteTable:
        if self.bandwidth_mhz is not None:
            raise ValueError(
                "tracking cannot fade, since a channel changes within a centimetre and the site's points are metres "
                "apart: leave bandwidth_mhz out"
            )
        site = self.placed_site()
        layout = self.layout(len(site.ap_positions_m))
        beams = math.prod(layout.shape)
        links = self.links(site, site.paths)
        streets = self._covered_streets(site, links, beams)
        errors = self.element_errors(site, split_seed)
        if self.has_faults:
            links = self.links(site, site.paths, errors)
        block_of_point = None
        streets_of_splits = [streets] * len(SPLITS)
        if self.holdout == "blocks":
            block_of_point = street_blocks(site)
            streets_of_splits = _held_apart(streets, block_of_point, split_seed)

        period_s = self.period_ms / 1000
        stride_m = self.speed_kmh / 3.6 * period_s
        # TR 38.901 eq. 7.6-28: R = exp(−Δx/d − Δt·v/d), where v is the speed of the blockers.
        correlation = math.exp(-(stride_m + period_s * _BLOCKER_SPEED_KMH / 3.6) / CORRELATION_DISTANCE_M)
        split_keys = keys.key_sequence(split_seed, keys.ROUTE, len(SPLITS)).tolist()
        worlds = tuple(
            World(own, links, stride_m, correlation, key)
            for own, key in zip(streets_of_splits, split_keys, strict=True)
        )
        channels = self.channels(site.paths, errors)
        town = Town(worlds, site.points_m, site.ap_positions_m, self.panel, block_of_point, channels)
        return RouteTable(
            floor_db=self.floor_dbm,
            layout=layout,
            noise_power_db=self.noise_dbm,
            codebook=self.serving,
            site=site,
            town=town,
            slots=self.slots,
            **town.survey(beams, horizon=0),
        )

    def _covered_streets(self, site: Site, links: Links, beams: int) -> Streets:
        unobstructed = links._replace(directional=False, blockage=False)  # so that routes do not depend on these
        power_mw = static_power_mw(unobstructed, np.zeros((len(site.points_m), DEVICE_SIZE)), beams)
        covered = to_db(power_mw.max(axis=1)) > self.floor_dbm
        self.check_coverage(covered.sum())
        return find_streets(site.points_m, covered)

    @staticmethod
    def metrics(episodes: pd.DataFrame) -> dict[str, Any]:
        """Outages, which are slots with a gap over 10 dB, and switches."""
        slots = episodes["slot"].max() + 1
        gap_db, beam, ap = (episodes[c].to_numpy().reshape(-1, slots) for c in ("gap_db", "served_beam", "served_ap"))
        outage = gap_db > _OUTAGE_DB
        outages = (np.diff(outage.astype(int), axis=1, prepend=0) == 1).sum()
        by_group = (episodes["gap_db"] > _OUTAGE_DB).groupby(episodes["groups"]).mean()
        return {
            "outage_share": outage.mean(),
            "recovery_slots": outage.sum() / outages if outages else None,
            "beam_switches_per_slot": (np.diff(beam) != 0).mean() if slots > 1 else None,
            "ap_switches_per_slot": (np.diff(ap) != 0).mean() if slots > 1 else None,
            "groups": {name: {"outage_share": share} for (name,), share in by_group.items()},
        }


def _held_apart(streets: Streets, block_of_point: NDArray, split_seed: int) -> list[Streets]:
    """Each split's streets: its blocks, dealt as for standing users."""
    split_of_point = split_blocks(block_of_point, split_seed)
    of_split = [streets.among(split_of_point == split) for split in range(len(SPLITS))]
    if not all(len(own.starts) for own in of_split):
        raise ValueError("a split's blocks have no street to move in: try another split_seed, or a larger site")
    return of_split
