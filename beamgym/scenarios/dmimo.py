"""Users standing on the streets of a site, served by distributed access points."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from beamgym import checks
from beamgym.options import option
from beamgym.radio.covariances import Deferred
from beamgym.scenarios.deployment import Deployment, street_blocks
from beamgym.scenarios.standing import StandingUsers
from beamgym.tables.identity import place_identities
from beamgym.tables.splits import split_blocks
from beamgym.tables.table import SweepTable

_RARE_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class DMIMO(Deployment):
    """A user at a point of a ray-traced site, served by distributed access points (APs). Levels are dBm.

    The four bundled sites, such as "munich", have 10 APs × 32 beams: beam 32·AP + 8·row + azimuth. Each point has a
    heading and blockers of its own. Points that hear nothing above the floor are left out. The groups are `los` (an AP
    is in sight), `nlos`, and `rare-beam`: the users of the least used beams, which together are best for 5% of all.

    Example:
        >>> gym.make("beamgym/DMIMO-v0", probes=[8, 4]).action_space
        Discrete(320)
    """

    holdout: str = option(
        "positions",
        'The splits take "positions", or "blocks" of 20 m × 20 m.',
        checks.one_of,
        ("positions", "blocks"),
    )

    level_unit: ClassVar = "dBm"

    def table(self, split_seed: int) -> SweepTable:
        site = self.placed_site()
        points, aps = site.paths.counts.shape
        blocks = street_blocks(site) if self.holdout == "blocks" else np.arange(points)
        users = StandingUsers(self, site, split_seed)
        covered, sweeps_db = users.covered_sweeps()
        self.check_coverage(len(covered))
        in_sight = users.in_sight()[covered]
        return SweepTable(
            sweeps_db,
            floor_db=self.floor_dbm,
            layout=self.layout(aps),
            # Splitting before points are dropped keeps each point in one split, whatever the antenna or blockage.
            splits=split_blocks(blocks, split_seed)[covered],
            blocks=blocks[covered],
            groups={"los": in_sight, "nlos": ~in_sight, "rare-beam": _has_rare_beam(sweeps_db.argmax(axis=1))},
            noise_power_db=self.noise_dbm,
            positions_m=site.points_m[covered],
            identities=place_identities(site.points_m, site.ap_positions_m)[covered, None],
            covariances=Deferred(users.covariances, covered, aps, self.panel),
            codebook=self.serving,
            site=site,
            notes=(f"{aps} APs, {sweeps_db.shape[1]} beams, {len(covered):,} of {points:,} points covered",),
        )


def _has_rare_beam(best_beam: NDArray) -> NDArray:
    """Rare beams are the least used ones, which together are best for up to 5% of the users."""
    users = np.bincount(best_beam)
    order = users.argsort(kind="stable")
    return np.isin(best_beam, order[users[order].cumsum() <= _RARE_SHARE * len(best_beam)])
