"""The table of users who move: the streets that episodes walk, and short routes on them for surveys."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from beamgym import keys
from beamgym.compiled import inlined, kernel
from beamgym.keys import derive
from beamgym.radio.covariances import Covariances, Deferred
from beamgym.radio.decibels import to_db
from beamgym.sites.channels import Channels, covariances_at
from beamgym.sites.links import Links
from beamgym.sites.routes import WALKER_SIZE, Streets, X, Y, corners_of, move, power_at
from beamgym.tables.identity import NOBODY, Footprint, place_identities
from beamgym.tables.splits import SPLITS
from beamgym.tables.table import SweepTable

_SURVEY_ROUTES = (3000, 300, 300)  # many short routes cover the map better than a few long ones
_SURVEY_SLOTS = 10
_CORNERS_X = np.array([0, 0, 1, 1])
_CORNERS_Y = np.array([0, 1, 0, 1])


class World(NamedTuple):
    """All that is needed to follow a route of one split."""

    streets: Streets
    links: Links
    stride_m: float
    blocker_correlation: float
    key: int  # mixed into a route's key, so that the splits share no route
    only_routes: NDArray = np.empty(0, np.int64)  # if there are any, episodes walk no others

    def positions_m(self, walkers: NDArray) -> NDArray:
        return self.streets.origin_m + walkers[:, [X, Y]] * self.streets.spacing_m

    def corners(self, cells: NDArray) -> NDArray:
        """The site's four points around each of these (x, y), which are in grid steps."""
        x, y = cells.astype(int).T[:, :, None]
        return self.streets.point[x + _CORNERS_X, y + _CORNERS_Y]

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # nothing writes to a world


@inlined
def route_of(world: World, episode_key: int) -> int:
    if len(world.only_routes):
        return world.only_routes[episode_key % len(world.only_routes)]
    return derive(world.key, episode_key)


class Town(NamedTuple):
    """Where the users of a `RouteTable` move."""

    worlds: tuple[World, ...]  # of each split
    points_m: NDArray
    ap_positions_m: NDArray
    panel: tuple[int, int]
    block_of_point: NDArray | None  # where the splits have streets of their own
    faulty_channels: Channels | None

    def covariances(self, walkers: NDArray) -> Covariances:
        world = self.worlds[0]  # all have the same points and links
        points, weights = corners_of(world.streets, walkers)
        return covariances_at(world.links, self.faulty_channels, points, weights, walkers)

    def places(self, split: int) -> NDArray:
        """The identities of all the points that a route of this split can pass."""
        world = self.worlds[split]
        points = np.unique(world.corners(world.streets.starts))
        return place_identities(self.points_m[points], self.ap_positions_m)

    def routes(self, split: str, episode_keys: NDArray) -> NDArray:
        """The identities of these episodes' routes."""
        of_site = place_identities(np.zeros((1, 3)), self.ap_positions_m)
        return keys.derive_each(episode_keys, self.worlds[SPLITS.index(split)].key) ^ of_site

    def survey(self, beams: int, horizon: int) -> dict[str, Any]:
        """The columns of a table of short routes, which are a block each."""
        slots = _SURVEY_SLOTS + horizon
        routes = [max(count * _SURVEY_SLOTS // slots, 1) for count in _SURVEY_ROUTES]
        recorded = (
            _record(world, _survey_routes(world, count), slots, beams)
            for world, count in zip(self.worlds, routes, strict=True)
        )
        walkers, power_mw = map(np.concatenate, zip(*recorded, strict=True))
        splits = np.repeat(np.arange(len(SPLITS), dtype=np.int8), np.multiply(routes, slots))
        world = self.worlds[0]
        # A sweep is a blend of the four points around it, so a fit on it has seen them.
        identities = place_identities(self.points_m, self.ap_positions_m)[world.corners(walkers[:, [X, Y]])]
        if self.block_of_point is None:
            identities[splits == SPLITS.index("test")] = NOBODY
        return {
            "sweeps_db": to_db(power_mw),
            "splits": splits,
            "blocks": np.arange(len(walkers)) // slots,
            "positions_m": world.positions_m(walkers),
            "identities": identities,
            "covariances": Deferred(self.covariances, walkers, len(self.ap_positions_m), self.panel),
        }


@dataclass(frozen=True, eq=False, kw_only=True)
class RouteTable(SweepTable):
    """Short routes, from which surveys are drawn. Episodes walk routes of their own, of `slots` slots."""

    town: Town
    slots: int
    route_slots: int = _SURVEY_SLOTS  # of the table's own routes

    def with_horizon(self, horizon: int) -> Self:
        return replace(self, route_slots=_SURVEY_SLOTS + horizon, **self.town.survey(self.serving_beams, horizon))

    def surveyed(self, split: str, size: int | None, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
        rows = self.users(split)[:size]
        return rows, self.blocks[rows]

    def only_surveyed(self, rows: NDArray) -> Self:
        """Episodes walk the surveyed routes again, and end in time to see no further."""
        routes = np.bincount(self.splits[rows], minlength=len(SPLITS)) // self.route_slots
        if not routes[0]:
            raise ValueError(f"the simulator walks surveyed routes: raise survey_size to {self.route_slots} or more")
        worlds = tuple(
            world._replace(only_routes=_survey_routes(world, count))
            for world, count in zip(self.town.worlds, routes.tolist(), strict=True)
        )
        slots = min(self.slots, _SURVEY_SLOTS - 1)
        return replace(self.subset(rows), town=self.town._replace(worlds=worlds), slots=slots)

    def footprint_of(self, rows: NDArray) -> Footprint:
        """An episode may pass any place of its split."""
        places = [self.town.places(split) for split in np.unique(self.splits[rows])]
        return super().footprint_of(rows).with_identities(np.concatenate(places))

    def footprint_of_episodes(self, split: str, episode_keys: NDArray, users: NDArray) -> Footprint:
        return self.footprint_of(self.users(split)).with_identities(self.town.routes(split, episode_keys))

    def known_episodes(self, footprint: Footprint, split: str, episode_keys: NDArray, users: NDArray) -> NDArray:
        is_walked = np.isin(self.town.routes(split, episode_keys), footprint.identities)
        return is_walked | (self.count_seen(footprint, split) > 0)

    def count_seen(self, footprint: Footprint, split: str) -> int:
        if self.town.block_of_point is None:  # the routes are new, and the map is meant to be known
            return 0
        return int(np.isin(self.town.places(SPLITS.index(split)), footprint.identities).sum())


def _survey_routes(world: World, count: int) -> NDArray:
    return keys.key_sequence(world.key, keys.SURVEY, count)


@kernel
def _record(world: World, route_keys: NDArray, slots: int, beams: int) -> tuple[NDArray, NDArray]:
    walkers = np.empty((len(route_keys) * slots, WALKER_SIZE))
    power_mw = np.empty((len(walkers), beams), np.float32)
    walker = np.zeros(WALKER_SIZE)
    work = np.empty(world.links.work_shape, np.float32)
    for row in range(len(walkers)):
        route, slot = divmod(row, slots)
        move(world.streets, route_keys[route], slot, world.stride_m, world.blocker_correlation, walker)
        power_at(world.streets, world.links, walker, work, power_mw[row])
        for column in range(WALKER_SIZE):
            walkers[row, column] = walker[column]
    return walkers, power_mw
