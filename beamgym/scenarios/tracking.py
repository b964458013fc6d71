"""A user who moves along the streets of a site, slot by slot."""

import math
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from beamgym import checks, keys
from beamgym.compiled import kernel
from beamgym.options import option
from beamgym.radio.blockage import CORRELATION_DISTANCE_M
from beamgym.radio.decibels import to_db
from beamgym.scenarios.deployment import Deployment
from beamgym.scenarios.identity import NOBODY, Footprint, place_identities
from beamgym.scenarios.table import SPLITS, SweepTable
from beamgym.sites.links import NOISE_DBM, Links, static_power_mw
from beamgym.sites.routes import WALKER_SIZE, Streets, X, Y, find_streets, move, power_at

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
    slots: int
    split_keys: NDArray  # mixed into a route's key, so that the splits share no route

    def positions_m(self, walkers: NDArray) -> NDArray:
        return self.streets.origin_m + walkers[:, [X, Y]] * self.streets.spacing_m

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # nothing writes to a world


@dataclass(frozen=True, eq=False)
class RouteTable(SweepTable):
    """Short routes through a world, a block each, from which surveys are drawn. Episodes walk routes of their own."""

    world: World = field(kw_only=True)

    def surveyed(self, split: str, size: int | None, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
        rows = self.users(split)[:size]
        return rows, self.blocks[rows]

    def tested_in(self, footprint: Footprint) -> int:
        return 0  # the test routes are new to every fit, and the map is meant to be known


@dataclass(frozen=True, eq=False)
class Tracking(Deployment):
    """A user who moves along the streets of a site, facing ahead. Each slot is one search. Levels are dBm.

    The site's points must lie on one square grid, at most 5 m apart. The splits have different routes on the same map,
    and the survey is 3,000 routes of 10 slots. The groups are `acquisition`, the first 10 slots, and `settled`.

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

    defaults: ClassVar = {"probes": 4}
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
        # TR 38.901 eq. 7.6-28: R = exp(−Δx/d − Δt·v/d), where v is the speed of the blockers.
        correlation = math.exp(-(stride_m + period_s * _BLOCKER_SPEED_KMH / 3.6) / CORRELATION_DISTANCE_M)
        split_keys = keys.key_sequence(split_seed, keys.ROUTE, len(SPLITS))
        world = World(find_streets(site.points_m, covered), links, stride_m, correlation, self.slots, split_keys)

        route_keys = np.concatenate(
            [keys.key_sequence(k, keys.SURVEY, n) for k, n in zip(split_keys, _SURVEY_ROUTES, strict=True)]
        )
        walkers, power_mw = _record(world, route_keys, beams)
        splits = np.repeat(np.arange(len(SPLITS), dtype=np.int8), np.multiply(_SURVEY_ROUTES, _SURVEY_SLOTS))
        # A sweep is a blend of the four points around it, so a fit on it has seen them.
        x, y = walkers[:, [X, Y]].astype(int).T[:, :, None]
        corners = world.streets.point[x + np.array([0, 0, 1, 1]), y + np.array([0, 1, 0, 1])]
        identities = place_identities(site.points_m, site.ap_positions_m)[corners]
        identities[splits == SPLITS.index("test")] = NOBODY
        return RouteTable(
            to_db(power_mw),
            floor_db=floor_db,
            layout=layout,
            splits=splits,
            blocks=np.arange(len(walkers)) // _SURVEY_SLOTS,
            noise_power_db=NOISE_DBM,
            positions_m=world.positions_m(walkers),
            identities=identities,
            site=site,
            world=world,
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


@kernel
def _record(world: World, route_keys: NDArray, beams: int) -> tuple[NDArray, NDArray]:
    walkers = np.empty((len(route_keys) * _SURVEY_SLOTS, WALKER_SIZE))
    power_mw = np.empty((len(walkers), beams), np.float32)
    walker = np.zeros(WALKER_SIZE)
    for row in range(len(walkers)):
        route, slot = divmod(row, _SURVEY_SLOTS)
        move(world.streets, route_keys[route], slot, world.stride_m, world.blocker_correlation, walker)
        power_at(world.streets, world.links, walker, power_mw[row])
        for column in range(WALKER_SIZE):
            walkers[row, column] = walker[column]
    return walkers, power_mw
