"""A user who moves along the streets of a site, slot by slot."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from beamgym import checks, keys
from beamgym.compiled import kernel
from beamgym.options import option
from beamgym.radio.blockage import CORRELATION_DISTANCE_M
from beamgym.radio.covariances import Deferred, Lags
from beamgym.radio.decibels import to_db
from beamgym.scenarios.deployment import Deployment, street_blocks
from beamgym.sites.links import Links, static_power_mw
from beamgym.sites.routes import WALKER_SIZE, Streets, X, Y, find_streets, lags_at, move, power_at
from beamgym.tables.identity import NOBODY, Footprint, place_identities
from beamgym.tables.table import SPLITS, SweepTable, split_blocks

_BLOCKER_SPEED_KMH = 3.0
_OUTAGE_DB = 10.0
_SURVEY_ROUTES = (3000, 300, 300)  # many short routes cover the map better than a few long ones
_SURVEY_SLOTS = 10


class World(NamedTuple):
    """All that is needed to follow a route."""

    streets: Streets
    links: Links
    stride_m: float
    blocker_correlation: float
    key: int  # mixed into a route's key, so that the splits share no route

    def positions_m(self, walkers: NDArray) -> NDArray:
        return self.streets.origin_m + walkers[:, [X, Y]] * self.streets.spacing_m

    def corners(self, walkers: NDArray) -> NDArray:
        """The site's four points around each walker."""
        x, y = walkers[:, [X, Y]].astype(int).T[:, :, None]
        return self.streets.point[x + np.array([0, 0, 1, 1]), y + np.array([0, 1, 0, 1])]

    def covariances(self, aps: int, panel: tuple[int, int], walkers: NDArray) -> Lags:
        lags = Lags.zeros(len(walkers), aps, panel)
        lags_at(self.streets, self.links, walkers, lags.values)
        return lags

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # nothing writes to a world


@dataclass(frozen=True, eq=False, kw_only=True)
class RouteTable(SweepTable):
    """Short routes, a block each, from which surveys are drawn. Episodes walk routes of their own."""

    worlds: tuple[World, ...]  # of each split
    slots: int
    horizon: int
    block_of_point: NDArray | None  # where the splits have streets of their own

    def surveyed(self, split: str, size: int | None, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
        rows = self.users(split)[:size]
        return rows, self.blocks[rows]

    def tested_in(self, footprint: Footprint) -> int:
        # The test routes are new to every fit, and unless streets are held out the map is meant to be known.
        return 0 if self.block_of_point is None else super().tested_in(footprint)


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
    horizon: int = option(
        0, 'With serve="chosen", the named beam is scored this many slots later.', checks.integer, 0, 100
    )
    holdout: str = option(
        "routes",
        'The splits have other "routes" on the same streets, or keep to their own "blocks" of 20 m × 20 m.',
        checks.one_of,
        ("routes", "blocks"),
    )

    defaults: ClassVar = {"probes": 4}
    level_unit: ClassVar = "dBm"
    lineup: ClassVar = ((("random", "hold", "neighbours", "bayes"), 4),)
    headings: ClassVar = {
        "outage_share": "outage",
        "recovery_slots": "recovery",
        "beam_switches_per_slot": "beam sw.",
        "ap_switches_per_slot": "AP sw.",
    }

    def table(self, split_seed: int) -> RouteTable:
        period_s, floor_db = self.period_ms / 1000, self.floor_dbm
        stride_m = self.speed_kmh / 3.6 * period_s
        site, links, layout = self.build()
        beams = math.prod(layout.shape)
        unobstructed = links._replace(directional=False, blockage=False)  # so that routes do not depend on these
        covered = (
            to_db(static_power_mw(unobstructed, np.zeros(len(site.points_m), np.int64), beams).max(axis=1)) > floor_db
        )
        if not covered.any():
            raise ValueError(f"no point hears a beam above {floor_db} dBm: lower floor_db or raise power_dbm")
        # TR 38.901 eq. 7.6-28: R = exp(−Δx/d − Δt·v/d), where v is the speed of the blockers.
        correlation = math.exp(-(stride_m + period_s * _BLOCKER_SPEED_KMH / 3.6) / CORRELATION_DISTANCE_M)
        streets, split_keys = find_streets(site.points_m, covered), keys.key_sequence(split_seed, keys.ROUTE, 3)
        block_of_point = street_blocks(site) if self.holdout == "blocks" else None
        of_split = [streets] * 3 if block_of_point is None else _held_apart(streets, block_of_point, split_seed)
        worlds = tuple(
            World(own, links, stride_m, correlation, key)
            for own, key in zip(of_split, split_keys.tolist(), strict=True)
        )

        route_slots = _SURVEY_SLOTS + self.horizon
        routes = [max(count * _SURVEY_SLOTS // route_slots, 1) for count in _SURVEY_ROUTES]
        recorded = (
            _record(world, keys.key_sequence(world.key, keys.SURVEY, count), route_slots, beams)
            for world, count in zip(worlds, routes, strict=True)
        )
        walkers, power_mw = map(np.concatenate, zip(*recorded, strict=True))
        splits = np.repeat(np.arange(len(SPLITS), dtype=np.int8), np.multiply(routes, route_slots))
        aps, world = layout.shape[0], worlds[0]
        # A sweep is a blend of the four points around it, so a fit on it has seen them.
        identities = place_identities(site.points_m, site.ap_positions_m)[world.corners(walkers)]
        if block_of_point is None:
            identities[splits == SPLITS.index("test")] = NOBODY
        return RouteTable(
            to_db(power_mw),
            floor_db=floor_db,
            layout=layout,
            splits=splits,
            blocks=np.arange(len(walkers)) // route_slots,
            noise_power_db=self.noise_dbm,
            positions_m=world.positions_m(walkers),
            identities=identities,
            covariances=Deferred(partial(world.covariances, aps, self.panel), walkers, aps, self.panel),
            codebook=self.serving,
            site=site,
            worlds=worlds,
            slots=self.slots,
            horizon=self.horizon,
            block_of_point=block_of_point,
        )

    @staticmethod
    def metrics(episodes: Any) -> dict[str, Any]:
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


@kernel
def _record(world: World, route_keys: NDArray, slots: int, beams: int) -> tuple[NDArray, NDArray]:
    walkers = np.empty((len(route_keys) * slots, WALKER_SIZE))
    power_mw = np.empty((len(walkers), beams), np.float32)
    walker, work = np.zeros(WALKER_SIZE), np.empty(world.links.work_shape, np.float32)
    for row in range(len(walkers)):
        route, slot = divmod(row, slots)
        move(world.streets, route_keys[route], slot, world.stride_m, world.blocker_correlation, walker)
        power_at(world.streets, world.links, walker, work, power_mw[row])
        for column in range(WALKER_SIZE):
            walkers[row, column] = walker[column]
    return walkers, power_mw
