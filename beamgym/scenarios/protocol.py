"""What a scenario is, and how one is made from its options."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from beamgym import user_code
from beamgym.hooks import Hook, Hooks
from beamgym.tables.table import SweepTable

type Lineup = Sequence[tuple[Sequence[str], int | Sequence[int]]]  # pairs of agents' names and their probes


class Scenario(Protocol):
    """Users and their true level on each beam. Only `table` is required; the constructor's arguments are the options.

    A scenario may also have:

    - `defaults`: its own defaults for the rules, such as `{"probes": 4, "noise_db": 0}`.
    - `metrics(episodes)`: figures of its own, by name, from the DataFrame `Result.episodes`. They join the tables, and
      a name that ends in `_share` is shown as a percentage. Under "groups", it may add figures to each group's.
    - `headings`: shorter column titles for those figures, by name.
    - `level_unit`: what the plots call the unit of its levels, such as "dBm"; by default "dB".
    - `lineup`: pairs of agents' names and probes, which `beamgym evaluate` runs when no agents are named.
    - `floor_db`: an option that takes the rule of that name, if the floor decides more than where levels are clipped.
    - `cacheable`: true if the table depends on the options alone, so that environments may share it.

    Example:
        >>> class Ramps:
        ...     def __init__(self, users=400):
        ...         self.users = users
        ...     def table(self, split_seed):
        ...         peaks = np.random.default_rng(0).uniform(0, 15, (self.users, 1))
        ...         return beamgym.SweepTable.from_sweeps(-60 - 3 * abs(np.arange(16) - peaks), split_seed=split_seed)
        >>> beamgym.evaluate("random", Ramps(), probes=16, noise_db=0, step_db=0, episodes=50).mean_gap_db
        0.0
    """

    def table(self, split_seed: int) -> SweepTable:
        """Make the users. The same options must give the same table each time, so seed any randomness.

        Args:
            split_seed: Fixes who is in which split.

        Returns:
            The table, usually from `SweepTable.from_sweeps`.
        """
        ...


class ScenarioHooks(Hooks):
    """The optional members that `Scenario` describes."""

    defaults = Hook[Mapping[str, Any]]({})
    metrics = Hook[Callable[[Any], Mapping[str, Any]] | None](None)
    headings = Hook[Mapping[str, str]]({})
    level_unit = Hook[str | None](None)
    lineup = Hook[Lineup | None](None)
    cacheable = Hook(False)


def option_defaults(scenario: Any) -> dict[str, Any]:
    """The options of a scenario class, or of an object's class. One without a default has `inspect.Parameter.empty`."""
    parameters = user_code.parameters(scenario if isinstance(scenario, type) else type(scenario)).values()
    return {p.name: p.default for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


def with_options(scenario: Any, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The scenario as an object under these options, and the value of each option that it has."""
    defaults = option_defaults(scenario)
    if isinstance(scenario, type):
        if lacking := [name for name, value in (defaults | options).items() if value is inspect.Parameter.empty]:
            raise ValueError(f"{scenario.__name__} needs the option {lacking[0]}: set it")
        scenario = scenario(**options)
    elif options and dataclasses.is_dataclass(scenario):
        scenario = dataclasses.replace(scenario, **options)  # type: ignore[type-var]
    elif options:
        raise ValueError(f"this {type(scenario).__name__} is made already: pass its class, to set {', '.join(options)}")
    kept = {name: getattr(scenario, name) for name in defaults if hasattr(scenario, name)}
    return scenario, (kept if dataclasses.is_dataclass(scenario) else kept | options)
