"""All that a run was asked to do, and how its agent came by what it knows. Results store both whole."""

import json
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from beamgym.describing import assignments, printable

type Values = dict[str, Any]  # options by name, as JSON


@dataclass(frozen=True, kw_only=True)
class RunSpec:
    """One agent, or one reference, on one environment."""

    game: str
    scenario: str  # its short name
    env: str  # its Gymnasium id
    options: Values  # every one, with the defaults filled in
    chosen: tuple[str, ...]  # the names of those that are not at their defaults, but for the probes
    episodes: int
    seed: int
    online: bool = False
    case: str | None = None  # of the benchmark
    agent: str
    is_reference: bool = False
    family: str  # the agent's name without the options that a grid added to it
    agent_options: Values = field(default_factory=dict)
    fit_options: Values = field(default_factory=dict)
    survey_size: int | None = None

    def title(self, split_seeds: list[int] | None = None) -> str:
        """The environment as a table's heading gives it. Several `split_seeds` take the place of the run's own."""
        shown = {name: self.options[name] for name in self.chosen}
        last = ["online"] if self.online else []
        if split_seeds and len(split_seeds) > 1:
            shown.pop("split_seed", None)
            last.append(f"split_seed={','.join(map(str, split_seeds))}")
        return printable(" ".join([self.scenario, *assignments(shown), *last]))

    @property
    def setting_key(self) -> str:
        """Equal for the runs on one environment, whatever their splits and budgets."""
        options = {name: value for name, value in self.options.items() if name not in ("split_seed", "probes")}
        return json.dumps([self.game, self.scenario, options, self.online, self.case], sort_keys=True)

    @property
    def pool_key(self) -> str:
        """Equal for the runs that differ at most in their budgets, `seed` and `split_seed`."""
        return self.setting_key + json.dumps(asdict(replace(self, options={}, chosen=(), seed=0)), sort_keys=True)


@dataclass(frozen=True, kw_only=True)
class Training:
    """How a run's agent was fitted."""

    by: str | None = None  # "evaluation" or "user"; None if nothing says that it was fitted
    is_known: bool = True  # not if the agent has no record of the users that it learned from
    learned_from: str | None = None
    settings: Values | None = None  # all those of the fit
    differences: Values = field(default_factory=dict)  # those that are not the test's
    seconds: float | None = None

    @property
    def source(self) -> str:
        """What the agent learned from, as the tables say it."""
        if self.is_known:
            return self.learned_from or "nothing"
        return f"{self.learned_from}, users not known" if self.learned_from else "not known"

    @property
    def fitted_with(self) -> str:
        return printable(" ".join(assignments(self.differences)))

    def without_seeds(self) -> Training:
        """As it holds for a pool of runs."""
        differences = {name: value for name, value in self.differences.items() if name not in ("seed", "split_seed")}
        return replace(self, differences=differences)
