"""The options of every environment."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beamgym import checks
from beamgym.compiled import record
from beamgym.options import Options, option
from beamgym.tables.table import SPLITS, SweepTable

MAX_PROBES = 65_535  # a history counts in 16 bits
_SSB_SAMPLES = 127  # the resource elements of a synchronisation signal
_NR_CEILING_DBM = -44.0  # the strongest level that NR can report; on any other scale it has no meaning


def checked_probes(name: str, probes: Any) -> int | tuple[int, ...]:
    if not isinstance(probes, list | tuple | np.ndarray):
        return checks.integer(f"{name} (or a list of rounds, such as [16, 16])", probes, 1, MAX_PROBES)
    rounds = checks.integers(name, probes)
    checks.integer(f"the sum of {name}", sum(rounds), 1, MAX_PROBES)
    return rounds


def _checked_samples(name: str, samples: Any) -> Any:
    if isinstance(samples, str) and samples == "auto":
        return samples
    return checks.integer(f'{name} (or "auto" or None)', samples, 1, 10**7)


@dataclass(frozen=True)
class Rules(Options):
    """The options of every environment. A scenario may have other defaults."""

    probes: int | tuple[int, ...] = option(
        16,
        "8 is eight probes, each reported at once; [16, 16] is two rounds, each reported at its end.",
        checked_probes,
    )
    serve: str = option(
        "strongest",
        'The "strongest" report serves, or one more step names the "chosen" beam.',
        checks.one_of,
        ("strongest", "chosen"),
    )
    split: str = option("train", 'The users: "train", "val" or "test". Evaluation uses "test".', checks.one_of, SPLITS)
    split_seed: int = option(0, "Fixes who is in which split.", checks.integer, 0, 2**63 - 1)
    noise_db: float = option(1.0, "The deviation of a report's Gaussian error.", checks.number, 0, 100)
    step_db: float = option(1.0, "A report's quantisation step.", checks.number, 0, 100)
    floor_db: float | None = option(
        None, "The weakest level that can be reported; by default the scenario's.", checks.number
    )
    samples: int | str | None = option(
        "auto",
        "The resource elements over which a receiver averages signal plus noise, or None for no receiver noise. "
        '"auto" is 127 where the noise power is known, unless noise_db and step_db are both 0.',
        _checked_samples,
    )
    bias_db: float = option(
        0.0, "The deviation of an error that stays with a beam for the whole episode.", checks.number, 0, 100
    )
    reports: str = option(
        "full",
        'A round reports each beam in "full", or as "nr" does: the strongest in steps of 1 dB, and the others as '
        "differences to it in steps of 2 dB, the last of which means 30 dB or more. Levels in dBm stop at −44.",
        checks.one_of,
        ("full", "nr"),
    )
    reported: int | None = option(
        None, "A round reports only this many of its strongest beams; by default all.", checks.integer, 1, MAX_PROBES
    )
    probing_beams: Any = option(
        None,
        'Beams that can be probed and cannot serve: "wide", "random", an array of probes × APs × antennas, or a file.',
    )
    stop: bool = option(
        False, "One more action, the last, ends the search, and probes is the cap.", checks.one_of, (False, True)
    )
    probe_cost_db: float = option(0.0, "The price of a probe, which is added to the gap.", checks.number, 0, 100)
    round_cost_db: float = option(0.0, "The price of a round of reports.", checks.number, 0, 100)
    position_error_m: float | None = option(
        None,
        "Observations and surveys carry a position with this Gaussian error on each axis; by default they have none.",
        checks.number,
        0,
        1e6,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.reports == "nr" and self.step_db not in (0, 1):
            raise ValueError('reports="nr" has steps of its own: leave step_db out')

    @property
    def rounds(self) -> tuple[int, ...]:
        """The probes in each round."""
        return (1,) * self.probes if isinstance(self.probes, int) else self.probes

    @property
    def schedule(self) -> NDArray:
        """For each number of probes made, how many are left in that round."""
        return np.array([*(left for size in self.rounds for left in range(size, 0, -1)), 0], np.int32)

    def samples_on(self, table: SweepTable) -> int | None:
        """The samples that a report averages on this table, or None if it has no receiver noise."""
        if not isinstance(self.samples, str):
            return self.samples
        is_ideal = not self.noise_db and not self.step_db
        return None if is_ideal or table.noise_power_db is None else _SSB_SAMPLES

    def packed(self, table: SweepTable, pays_each_round: bool = True) -> NDArray:
        """One record, from which kernels read each option by name. None is 0, and a choice is its number."""
        values: dict[str, Any] = {}
        for each in fields(self):
            value, check = getattr(self, each.name), each.metadata["check"]
            if check is checks.one_of:
                values[each.name] = each.metadata["limits"][0].index(value)
            elif check in (checks.number, checks.integer):
                values[each.name] = (float if check is checks.number else int)(value or 0)
        values |= {
            "beams": table.beams,
            "serving_beams": table.serving_beams,
            "pays_each_round": pays_each_round,
            "floor_db": float(np.float32(table.floor_db)),
            "nr_ceiling_db": _NR_CEILING_DBM if table.level_unit == "dBm" else np.inf,
            "samples": self.samples_on(table) or 0,
            "noise_power_db": float(table.noise_power_db or 0),
        }
        names = ((name, "f8" if isinstance(value, float) else "i8") for name, value in values.items())
        return np.array([tuple(values.values())], record(*names))
