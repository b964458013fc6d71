"""Scenarios by short name and Gymnasium id."""

import multiprocessing
import os
import pkgutil
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import cloudpickle
import gymnasium

from beamgym import checks, user_code

type Registration = tuple[str, Any, str, str]  # the arguments of `register`

ENV_IDS: dict[str, str] = {}
_SCENARIOS: dict[str, Any] = {}
_GAMES: dict[str, str] = {}
_USUAL_GAME = "search"


def register(name: str, scenario: Any, env_id: str | None = None, game: str = _USUAL_GAME) -> str:
    """Give a scenario a short name and a Gymnasium id, for `gymnasium.make` and `gymnasium.make_vec`.

    Args:
        name: The short name, of letters, digits, "-" and "_". Registering one of your own again replaces it.
        scenario: A class or an object that follows `beamgym.Scenario`, or "module:name" to import it on first use.
        env_id: The Gymnasium id; by default "beamgym/NAME-v0".
        game: The game that is played on its table under this name.

    Returns:
        The Gymnasium id. Passing it to a child process registers the scenario there too.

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
    env_id = str(env_id or f"beamgym/{name}-v0")
    if _is_built_in(name) or (env_id in gymnasium.registry and env_id != ENV_IDS.get(name)):
        raise ValueError(f"the name {name!r} or the id {env_id!r} is taken: choose another")
    gymnasium.registry.pop(ENV_IDS.get(name, ""), None)
    ENV_IDS[name] = env_id
    _SCENARIOS[name] = scenario
    _GAMES[name] = game
    gymnasium.register(
        env_id,
        entry_point="beamgym.envs.single:BeamEnv",
        vector_entry_point="beamgym.envs.vector:BeamVectorEnv",
        kwargs={"scenario": name if _is_built_in(name) else _PortableName(name)},
        # The environments check order and actions themselves, at a fraction of the wrappers' cost.
        order_enforce=False,
        disable_env_checker=True,
    )
    return _PortableName(env_id)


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
        what = "environment (nor is it file.py:name)"
        if _in_child_process():
            what = "environment in this child process (pass it the id that beamgym.register returns)"
        checks.known(what, [env], names)
        scenario = _SCENARIOS[names[env]]
        yield names[env], pkgutil.resolve_name(scenario) if isinstance(scenario, str) else scenario


def game_of(name: str) -> str:
    """The game that is played under a name that `opened_scenario` gave."""
    return _GAMES.get(name, _USUAL_GAME)


def outside_registrations(needed: str) -> list[Registration]:
    """The scenarios that another process lacks: the one of this name or id, and all others that can be sent."""
    return [
        (name, scenario, ENV_IDS[name], _GAMES[name])
        for name, scenario in _SCENARIOS.items()
        if not _is_built_in(name) and (needed in (name, ENV_IDS[name]) or _can_be_pickled(scenario))
    ]


class _PortableName(str):
    """A scenario's name or id, which is pickled with the registrations, since a child process inherits no memory.

    It is text so that a Gymnasium spec that holds it can still be written as JSON.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (str(self), cloudpickle.dumps(outside_registrations(self)))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


def _received(name: str, pickled_registrations: bytes) -> _PortableName:
    if _in_child_process():  # in the main process, an old pickle must not undo what the user registered
        for registration in cloudpickle.loads(pickled_registrations):
            register(*registration)
    return _PortableName(name)


def _in_child_process() -> bool:
    # `parent_process()` is still None while a child unpickles what it was started with.
    return multiprocessing.current_process().name != "MainProcess"


def _can_be_pickled(scenario: Any) -> bool:
    try:
        cloudpickle.dumps(scenario)
    except Exception:  # a user's object may raise anything
        return False
    return True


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
register("cities", "beamgym.scenarios.cities:Cities", "beamgym/Cities-v0")
register("uma", "beamgym.scenarios.uma:UMa", "beamgym/UMa-v0")
register("network", "beamgym.scenarios.network:Network", "beamgym/Network-v0", game="network")
DEFAULT_ENV = "dmimo"
GENERATED_ENV_ID = ENV_IDS["cities"]
