"""The urban macro cells on which 3GPP evaluates beam management (TR 38.843, table 6.3.1-1)."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from beamgym import checks
from beamgym.options import Options, option
from beamgym.radio.covariances import Factors, in_parts
from beamgym.radio.decibels import to_db
from beamgym.radio.layout import BeamLayout
from beamgym.radio.panel import angles_deg, steering
from beamgym.scenarios.uma_drop import BEAM_ROWS, PANEL, Drop, sector_cosines
from beamgym.sites.links import THERMAL_NOISE_DBM
from beamgym.tables.identity import row_hashes
from beamgym.tables.splits import split_blocks
from beamgym.tables.table import SweepTable

_POWER_DBM = 40 - 10 * math.log10(55 * 12)  # in each resource element of 80 MHz
_FLOOR_DBM = -140.0  # the weakest level that NR can report


@dataclass(frozen=True, eq=False)
class UMa(Options):
    """A user of 3GPP's urban macro cells at 30 GHz, who searches the beams of its strongest sector. Levels are dBm.

    Users are dropped over seven sites of three sectors, with channels from Sionna's TR 38.901 model. A sector has
    4 × 8 elements and four rows of beams, numbered row by row. A user has two panels of four beams, back to back. The
    groups are `indoor` and `outdoor`, and `los` and `nlos`; indoors, that is said of the way to the wall. The floor is
    −140 dBm. The first use of a setting takes about a minute, and keeps its users in a cache that is safe to delete:
    the folder BEAMGYM_CACHE, or else the user's own cache folder.

    Example:
        >>> gym.make("beamgym/UMa-v0", users=200, probes=8, serve="chosen").action_space
        Discrete(32)
    """

    beams: int = option(32, "A sector's beams, 32 or 64.", checks.one_of, (32, 64))
    indoor: float = option(0.8, "The share of the users who are indoors.", checks.number, 0, 1)
    isd_m: float = option(200.0, "The distance between sites.", checks.number, 150, 2000)
    ue_beams: str = option(
        "best",
        'The user listens on the receive beam of its "best" pair, or on a "random" one. With "pairs", the actions are '
        "the pairs, and each of the 8 receive beams takes the place of an access point; it has no probe-only beams.",
        checks.one_of,
        ("best", "random", "pairs"),
    )
    users: int = option(20_000, "How many users are dropped.", checks.integer, 10, 200_000)
    noise_figure_db: float = option(10.0, "The receiver's. It moves the noise, not the floor.", checks.number, -50, 100)
    antenna_axis: int | None = option(
        None, "Which axis of your file of probing beams holds the antennas; by default the last.", checks.integer, -64
    )

    level_unit: ClassVar = "dBm"
    cacheable: ClassVar = True
    defaults: ClassVar = {"probes": (8, 4)}

    def table(self, split_seed: int) -> SweepTable:
        drop = Drop(self.users, self.indoor, self.isd_m, self.beams, self.ue_beams).arrays()
        power_mw = 10 ** ((_POWER_DBM - drop["path_loss_db"][:, None]) / 10)
        cosines = sector_cosines(self.beams)
        codebook = steering(*cosines, PANEL)
        if self.ue_beams == "pairs":
            covariances = None
            heard_mw = power_mw * drop["gains"]
        else:
            factors = drop["factors"].astype(np.float32).view(np.complex64)
            factors *= np.sqrt(power_mw[..., None])
            covariances = Factors(factors[:, None], PANEL)
            heard_mw = np.vstack([part.beam_powers(codebook) for part in in_parts(covariances)])
        receive_beams = heard_mw.shape[1] // self.beams
        grid = (BEAM_ROWS, self.beams // BEAM_ROWS)
        blocks = np.arange(self.users)
        return SweepTable(
            to_db(heard_mw),
            floor_db=_FLOOR_DBM,
            layout=BeamLayout((receive_beams, *grid), *np.tile(angles_deg(*cosines), receive_beams)),
            splits=split_blocks(blocks, split_seed),
            blocks=blocks,
            groups={"indoor": drop["indoor"], "outdoor": ~drop["indoor"], "los": drop["los"], "nlos": ~drop["los"]},
            noise_power_db=THERMAL_NOISE_DBM + self.noise_figure_db,
            positions_m=drop["positions_m"].astype(float),
            identities=row_hashes(np.c_[drop["positions_m"], drop["path_loss_db"]], -np.inf)[:, None],
            covariances=covariances,
            codebook=codebook,
        )
