"""The runs of a grid: every combination of agents, options and seeds."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import TYPE_CHECKING, Any

from beamgym import checks
from beamgym.describing import assignments
from beamgym.evaluation.opening import name_of
from beamgym.games.kinds import KINDS

if TYPE_CHECKING:
    from beamgym.evaluation.trial import Trial

type Values = Mapping[str, Sequence[Any]]


@dataclass(frozen=True, eq=False, kw_only=True)
class Run:
    """One agent on one environment, as it is asked for. A `RunSpec` is what that comes to."""

    env: Any
    options: dict[str, Any] = field(default_factory=dict)
    fit_options: dict[str, Any] = field(default_factory=dict)
    episodes: int | None = None
    seed: int = 0
    survey_size: int | None = None
    online: bool = False
    case: str | None = None
    name: str = ""
    family: str = ""  # the name without the options that a grid added to it
    agent: Any = None  # a reference has none
    agent_options: dict[str, Any] = field(default_factory=dict)
    loaded: Trial | None = None  # the environment, where all of a grid's runs share it in this process


def grid(
    env: Any,
    agents: Mapping[str, Any] | Iterable[Any],
    options: Values | None = None,
    *,
    agent_options: Mapping[Any, Values] | None = None,
    fit_options: Values | None = None,
    seeds: Sequence[int] = (0,),
    episodes: int | None = None,
    survey_size: int | None = None,
    online: bool = False,
) -> list[Run]:
    """List every combination, for `run_grid`. Lists of runs can be added together.

    Args:
        env: A short name, an id, `file.py:name`, or a scenario class or object.
        agents: A list of anything that `evaluate` takes, or a dict that names each. An object is fitted as a copy.
        options: A list of values for each option, as in `{"probes": [8, [16, 16]]}`.
        agent_options: The same for each agent, by its name. A class's own name stands for all agents of that name.
        fit_options: The same, for options that hold for fitting only.
        seeds: Each fixes the episodes and the fits of its runs.
        episodes, survey_size, online: As for `evaluate`.

    Returns:
        The runs.

    Example:
        >>> runs = beamgym.grid("dmimo", ["rf"], {"probes": [8, [4, 4]]}, agent_options={"rf": {"trees": [10, 50]}})
        >>> [run.name for run in runs]
        ['rf trees=10', 'rf trees=50', 'rf trees=10', 'rf trees=50']
    """
    named = by_name(agents)
    given = {name_of(owner): values for owner, values in (agent_options or {}).items()}
    checks.known("agent in agent_options", given, dict.fromkeys(a for each in named.items() for a in aliases(*each)))
    usual = Run(env=env, episodes=episodes, survey_size=survey_size, online=online)
    variants = []
    for name, agent in named.items():
        values = {option: each for alias in aliases(name, agent) for option, each in given.get(alias, {}).items()}
        # A name of the user's own choosing gains only what tells its runs apart.
        shown = [option for option in values if name == name_of(agent) or len(values[option]) > 1]
        for own in _combinations(values):
            full_name = " ".join([name, *assignments({option: own[option] for option in shown})])
            variants.append(replace(usual, name=full_name, family=name, agent=agent, agent_options=own))
    return [
        replace(variant, options=chosen, fit_options=for_fitting, seed=seed)
        for chosen, for_fitting, seed in product(_combinations(options), _combinations(fit_options), seeds)
        for variant in variants
    ]


def by_name(agents: Mapping[str, Any] | Iterable[Any]) -> dict[str, Any]:
    agents = [agents] if isinstance(agents, str) else agents
    pairs = agents.items() if isinstance(agents, Mapping) else [(name_of(agent), agent) for agent in agents]
    references = [name for kind in KINDS.values() for name in kind.scoring.references]
    named: dict[str, Any] = {}
    for name, agent in pairs:
        if name == name_of(agent) and isinstance(agent, str) and name in references:
            continue  # every table has it
        if str(name) in (*named, *references):
            raise ValueError(f"the name {name!r} is taken: pass a dict that gives each agent a name of its own")
        named[str(name)] = agent
    return named


def aliases(name: str, agent: Any) -> list[str]:
    """What an agent's options may be addressed to, from the loosest to the most exact."""
    return [name_of(agent).rsplit(":")[-1], name_of(agent), name]


def _combinations(values: Values | None) -> list[dict[str, Any]]:
    for option, choices in (values or {}).items():
        if not isinstance(choices, list | tuple | range) or not choices:
            raise ValueError(f"a grid takes a list of values for each option: write {option!r}: [{choices!r:.60}]")
    return [dict(zip(values or {}, chosen, strict=True)) for chosen in product(*(values or {}).values())]
