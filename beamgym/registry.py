"""Scenarios by short name and Gymnasium id."""

import os
import pkgutil
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium

from beamgym import checks, user_code

ENV_IDS: dict[str, str] = {}
_SCENARIOS: dict[str, Any] = {}


def register(name: str, scenario: Any, env_id: str | None = None) -> str:
    """Give a scenario a short name and a Gymnasium id, for `gymnasium.make` and `gymnasium.make_vec`.

    Args:
        name: The short name, of letters, digits, "-" and "_". Registering one of your own again replaces it.
        scenario: A class or an object that follows `beamgym.Scenario`, or "module:name" to import it on first use.
        env_id: The Gymnasium id; by default "beamgym/NAME-v0".

    Returns:
        The Gymnasium id.

    Example:
        >>> class Noise:
        ...     def table(self, split_seed):
        ...         sweeps_db = np.random.default_rng(0).normal(-80, 5, (200, 12))
        ...         return beamgym.SweepTable.from_sweeps(sweeps_db, split_seed=split_seed)
        >>> gym.make(beamgym.register("noise", Noise), probes=4).action_space
        Discrete(12)
    """
    if not isinstance(name, str) or not re.fullmatch(r"[\w-]+", name):
        raise ValueError(f'a scenario\'s name must be letters, digits, "-" and "_", not {name!r}')
    if not isinstance(scenario, str):
        _check(scenario)
    env_id = env_id or f"beamgym/{name}-v0"
    if _is_built_in(name) or (env_id in gymnasium.registry and env_id != ENV_IDS.get(name)):
        raise ValueError(f"the name {name!r} or the id {env_id!r} is taken: choose another")
    gymnasium.registry.pop(ENV_IDS.get(name, ""), None)
    ENV_IDS[name], _SCENARIOS[name] = env_id, scenario
    gymnasium.register(
        env_id,
        entry_point="beamgym.envs.single:BeamEnv",
        vector_entry_point="beamgym.envs.vector:BeamVectorEnv",
        kwargs={"scenario": name},
        # The environments check order and actions themselves, at a fraction of the wrappers' cost.
        order_enforce=False,
        disable_env_checker=True,
    )
    return env_id


@contextmanager
def opened_scenario(env: Any) -> Iterator[tuple[str, Any]]:
    """The name and the class or object behind a short name, an id, `file.py:name`, `module:name` or a scenario."""
    if not isinstance(env, str | os.PathLike):
        yield _name_of(_check(env)), env
    elif ":" in (env := str(env).removeprefix("beamgym:")):
        with user_code.imported(env) as scenario:
            yield env, _check(scenario)
    else:
        names = {name: name for name in ENV_IDS} | {env_id: name for name, env_id in ENV_IDS.items()}
        checks.known("environment (nor is it file.py:name)", [env], names)
        scenario = _SCENARIOS[names[env]]
        yield names[env], pkgutil.resolve_name(scenario) if isinstance(scenario, str) else scenario


def outside_registration(name: str) -> tuple[str, Any, str] | None:
    """What another process must pass to `register` to know this name, if it is not built in."""
    if name not in _SCENARIOS or _is_built_in(name):
        return None
    return name, _SCENARIOS[name], ENV_IDS[name]


def _is_built_in(name: str) -> bool:
    return isinstance(entry := _SCENARIOS.get(name), str) and entry.startswith("beamgym.")


def _name_of(scenario: Any) -> str:
    kind = scenario if isinstance(scenario, type) else type(scenario)
    for name, entry in _SCENARIOS.items():
        if (
            entry is scenario
            or entry is kind
            or (isinstance(entry, str) and entry == f"{kind.__module__}:{kind.__name__}")
        ):
            return name
    return kind.__name__


def _check(scenario: Any) -> Any:
    if not callable(getattr(scenario, "table", None)):
        raise ValueError(f"a scenario needs a method table(split_seed), and {scenario!r:.60} has none")
    return scenario


register("dmimo", "beamgym.scenarios.dmimo:DMIMO", "beamgym/DMIMO-v0")
register("cell", "beamgym.scenarios.cell:ImbalancedCell", "beamgym/ImbalancedCell-v0")
register("measured", "beamgym.scenarios.measured:Measured", "beamgym/Measured-v0")
register("tracking", "beamgym.scenarios.tracking:Tracking", "beamgym/Tracking-v0")
register("uma", "beamgym.scenarios.uma:UMa", "beamgym/UMa-v0")
DEFAULT_ENV = "dmimo"
MAIN_JOB = (DEFAULT_ENV, "cell")  # what `beamgym evaluate` runs when it is given no environment
