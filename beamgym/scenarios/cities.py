"""Users from many generated cities, of which each lies in one split."""

import math
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from beamgym import checks, keys
from beamgym.compiled import threaded
from beamgym.options import option
from beamgym.radio.covariances import Covariances, Deferred, joined
from beamgym.scenarios.radios import Radios
from beamgym.scenarios.standing import StandingUsers
from beamgym.sites.generated.city import MOST_APS, MOST_LINKS, generate_site
from beamgym.sites.site import bundled_sites, read_site
from beamgym.tables.identity import place_identities
from beamgym.tables.splits import SPLITS
from beamgym.tables.table import SweepTable

_VALIDATION_CITIES = 25
_TEST_CITIES = 50
_REAL_USERS = 2500


@dataclass(frozen=True, eq=False)
class Cities(Radios):
    """A user in one of many generated cities, served by distributed access points (APs). Levels are dBm.

    There are 25 validation and 50 test cities, which are the same however many there are to train on. A city counts as
    one in the intervals. Users who hear nothing above the floor are left out. The groups are `los` and `nlos`.
    Each real city is a group too, and its users count one by one, so the intervals are for those very cities.

    Example:
        >>> gym.make("beamgym/Cities-v0", cities=5, users=20, aps=4).action_space
        Discrete(128)
    """

    cities: int = option(200, "The training cities. More of them include those of fewer.", checks.integer, 1, 10_000)
    users: int = option(
        100, "The users drawn in each city, from its grid of points 2 m apart.", checks.integer, 1, 100_000
    )
    aps: int = option(10, "The APs of each city.", checks.integer, 1, MOST_APS)
    test: str = option(
        "generated",
        'The test users are from "generated" cities, or 2,500 from each of the "real" ones that are bundled.',
        checks.one_of,
        ("generated", "real"),
    )

    level_unit: ClassVar = "dBm"

    @property
    def cacheable(self) -> bool:
        return self.codebook is None

    def table(self, split_seed: int) -> SweepTable:
        # Test cities come first, so that their rows and blocks do not move with the number of the others.
        counts = {"test": _TEST_CITIES, "val": _VALIDATION_CITIES, "train": self.cities}
        splits = np.repeat(np.array([SPLITS.index(split) for split in counts], np.int8), list(counts.values()))
        drawn = len(splits) * self.users
        checks.integer("the number of links (cities × users × aps)", drawn * self.aps, 1, MOST_LINKS)
        checks.table_size("these cities' sweep table", drawn, max(self.aps * len(self.serving), math.prod(self.panel)))
        seeds = keys.key_sequence(split_seed, keys.CITY, len(splits)).tolist()  # of 63 bits: nobody types one
        real = list(bundled_sites()) if self.test == "real" else []
        if real:
            checks.one_of("aps, beside the real cities,", self.aps, (10,))
            splits = splits[_TEST_CITIES - len(real) :]
            seeds = seeds[_TEST_CITIES - len(real) :]
        cities, covered, sweeps_db = zip(*threaded(self._city, zip_longest(seeds, real)), strict=True)
        city = np.repeat(np.arange(len(cities)), list(map(len, covered)))
        self.check_coverage(len(city))
        sites = tuple(users.site for users in cities)

        def of_covered(columns: list[NDArray]) -> NDArray:
            return np.concatenate([column[points] for column, points in zip(columns, covered, strict=True)])

        in_sight = of_covered([users.in_sight() for users in cities])
        starts_block = (np.diff(city, prepend=-1) > 0) | (city < len(real))
        rows = np.column_stack([city, np.concatenate(covered)])
        return SweepTable(
            np.concatenate(sweeps_db),
            floor_db=self.floor_dbm,
            layout=self.layout(self.aps),
            splits=splits[city],
            blocks=starts_block.cumsum() - 1,
            groups={"los": in_sight, "nlos": ~in_sight} | {name: city == i for i, name in enumerate(real)},
            noise_power_db=self.noise_dbm,
            positions_m=of_covered([site.points_m for site in sites]),
            identities=of_covered([place_identities(site.points_m, site.ap_positions_m) for site in sites])[:, None],
            covariances=Deferred(partial(_covariances, cities), rows, self.aps, self.panel),
            codebook=self.serving,
            block_sites=tuple(sites[each] for each in city[starts_block]),
            credit=sites[0].credit if real else "",
            notes=(f"{len(cities):,} cities of {self.aps} APs, {len(city):,} users covered",),
        )

    def _city(self, origin: tuple[int, str | None]) -> tuple[StandingUsers, NDArray, NDArray]:
        """`origin` is a seed, and the name of a real city or None."""
        seed, name = origin
        if name is None:
            site = generate_site(seed, self.aps, users=self.users)
        else:
            site = read_site(bundled_sites()[name])
            points = np.sort(np.random.default_rng(seed).permutation(len(site.points_m))[:_REAL_USERS])
            site = replace(site, paths=StandingUsers(self, site, seed).paths(points), points_m=site.points_m[points])
        users = StandingUsers(self, self.placed(site), seed)
        return users, *users.covered_sweeps()


def _covariances(cities: tuple[StandingUsers, ...], rows: NDArray) -> Covariances:
    """`rows` are pairs of a city and a point."""
    city, point = rows.T
    parts = [cities[each].covariances(point[city == each]) for each in np.unique(city)]
    return joined(parts)[city.argsort(kind="stable").argsort()]
