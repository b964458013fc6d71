"""A user who moves along the streets of a site, slot by slot."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from beamgym import checks, keys
from beamgym.compiled import kernel
from beamgym.options import option
from beamgym.radio.blockage import CORRELATION_DISTANCE_M
from beamgym.radio.decibels import to_db
from beamgym.scenarios.deployment import Deployment
from beamgym.scenarios.table import SPLITS, SweepTable
from beamgym.sites.links import NOISE_DBM, Links, static_power_mw
from beamgym.sites.routes import WALKER_SIZE, Streets, X, Y, find_streets, move, power_at

_BLOCKER_SPEED_KMH = 3.0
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
class Tracking(Deployment):
    """A user who moves along the streets of a site, facing ahead. Each slot is one search. Levels are dBm.

    site: as for D-MIMO, if its points lie on a grid.
    ue_antenna: "omni", or "directional" (9 dBi, facing the way that the user moves).
    speed_kmh: the user's speed.
    period_ms: the length of a slot.
    slots: slots in an episode.
    blockage: TR 38.901 model A, with the body and four blockers that move at 3 km/h.

    The panel and power options are D-MIMO's.
    """

    speed_kmh: float = 30.0
    period_ms: float = 160.0
    slots: int = 100
    blockage: bool = option(
        True, "TR 38.901 model A, with the body and four blockers that move at 3 km/h.", checks.one_of, (False, True)
    )

    def world_and_table(self, split_seed: int) -> tuple[World, SweepTable]:
        """The world, and a table of short routes through it (a block each), from which surveys are drawn."""
        period_s = checks.number("period_ms", self.period_ms, 0.1, 2000) / 1000
        stride_m = checks.number("speed_kmh", self.speed_kmh, 0, 250) / 3.6 * period_s
        slots = checks.integer("slots", self.slots, 1, 2**31)
        floor_db = self.floor_dbm
        site, links, layout = self.build()
        beams = math.prod(layout.shape)
        unobstructed = links._replace(directional=False, blockage=False)  # so that routes do not depend on these
        covered = (
            to_db(static_power_mw(unobstructed, np.zeros(len(site.points_m), np.int64), beams).max(axis=1)) > floor_db
        )
        # TR 38.901 eq. 7.6-28: R = exp(−Δx/d − Δt·v/d), where v is the speed of the blockers.
        correlation = math.exp(-(stride_m + period_s * _BLOCKER_SPEED_KMH / 3.6) / CORRELATION_DISTANCE_M)
        split_keys = keys.key_sequence(split_seed, keys.ROUTE, len(SPLITS))
        world = World(find_streets(site.points_m, covered), links, stride_m, correlation, slots, split_keys)

        route_keys = np.concatenate(
            [keys.key_sequence(k, keys.SURVEY, n) for k, n in zip(split_keys, _SURVEY_ROUTES, strict=True)]
        )
        walkers, power_mw = _record(world, route_keys, beams)
        return world, SweepTable(
            to_db(power_mw),
            floor_db=floor_db,
            layout=layout,
            splits=np.repeat(np.arange(len(SPLITS), dtype=np.int8), np.multiply(_SURVEY_ROUTES, _SURVEY_SLOTS)),
            blocks=np.arange(len(walkers)) // _SURVEY_SLOTS,
            noise_power_db=NOISE_DBM,
            positions_m=world.positions_m(walkers),
            site=site,
        )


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
