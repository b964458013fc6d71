"""The options of every environment."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from beamgym import checks
from beamgym.options import Options, option
from beamgym.tables.splits import SPLITS

MAX_PROBES = 65_535  # a history counts in 16 bits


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
    steered: bool = option(
        False,
        'An action is a Box of weights for each element of each AP. It implies serve="chosen".',
        checks.one_of,
        (False, True),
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
    horizon: int = option(
        0,
        'Where users move, and with serve="chosen", the named beam is scored this many slots later.',
        checks.integer,
        0,
        100,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.steered and self.stop:
            raise ValueError("with steered=True an action is weights, and none of them stops: leave stop out")
        if self.steered:
            object.__setattr__(self, "serve", "chosen")
        if self.reports == "nr" and self.step_db not in (0, 1):
            raise ValueError('reports="nr" has steps of its own: leave step_db out')
        if self.horizon and self.serve != "chosen":
            raise ValueError('a horizon scores the beam that the agent names: set serve="chosen" too')

    @property
    def rounds(self) -> tuple[int, ...]:
        """The probes in each round."""
        return (1,) * self.probes if isinstance(self.probes, int) else self.probes
