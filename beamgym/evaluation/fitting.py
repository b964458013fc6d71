"""Fits agents, and keeps the record of whom each has seen."""

import inspect
import time
from dataclasses import replace
from typing import Any

from beamgym.agent_errors import AgentError, as_agent_error
from beamgym.agents.base import BuiltIn
from beamgym.evaluation.opening import name_of, opened_agent
from beamgym.games.fit_record import FitRecord
from beamgym.games.kind import AgentHooks
from beamgym.task import Task


def fit(
    agent: Any, env: Any, *, seed: int = 0, survey_size: int | None = None, online: bool = False, **options: Any
) -> Any:
    """Fit an agent on the training users. This always fits, and evaluations then score the agent as it is.

    Args:
        agent: A built-in's name, or a class or an object with `fit(task)`. An object is fitted in place.
        env: A short name, an id, or a scenario class or object.
        seed: Fixes the survey and the fit.
        survey_size: The most sweeps to learn from.
        online: Give it no survey, so that it starts from what the game tells. Online evaluations then carry it on.
        options: The rules, and the scenario's own options.

    Returns:
        The fitted agent. Its `fitted_on` has the settings of this fit, and the users of this fit and of earlier ones.

    Example:
        >>> agent = beamgym.fit("coarse-to-fine", "dmimo", probes=[8, 8])
        >>> agent.fitted_on.rounds
        (8, 8)
    """
    name = name_of(agent)
    with opened_agent(name, agent) as (agent, _):
        if AgentHooks(agent).fit is None:
            raise AgentError(f"agent {name!r} has no fit method")
        require_room_for_record(name, agent)
        fit_on(name, agent, Task(env, seed, survey_size, online, **options))
    return agent


def fit_on(name: str, agent: Any, task: Task) -> FitRecord:
    """Fit an agent in place, and give it the record, even if the fit raises.

    Nobody can tell what a user's code reads or keeps, so it is taken to see all of the task, and to forget nothing.
    """
    is_known = isinstance(agent, BuiltIn) and agent.starts_afresh
    earlier = record_of(agent)
    started_s = time.perf_counter()
    try:
        with as_agent_error(name, "fit"):
            if AgentHooks(agent).steers:
                task = task.steering()
            agent.fit(task)
    except BaseException:
        if record_of(agent) is earlier:  # or it has kept its own record, as one that is stopped early does
            tried = task.record(saw_all=not is_known).after(earlier)
            was_fitted = earlier is not None and earlier.is_finished
            keep_record(agent, replace(earlier or tried, users=tried.users, is_finished=was_fitted))
        raise
    record = task.record() if is_known else task.record(saw_all=True).after(earlier)
    record = replace(record, seconds=time.perf_counter() - started_s)
    keep_record(agent, record)
    return record


def record_of(agent: Any) -> FitRecord | None:
    """That of the agent or, if it is a method, of its object."""
    record = AgentHooks(agent.__self__ if inspect.ismethod(agent) else agent).fitted_on
    return record if isinstance(record, FitRecord) else None


def says_it_is_fitted(agent: Any) -> bool:
    flag = AgentHooks(agent).fitted
    record = record_of(agent)
    return bool(record and record.is_finished) or (not callable(flag) and bool(flag))


def keep_record(agent: Any, record: FitRecord) -> None:
    """This works on a frozen object too. One that has only slots keeps none."""
    if _has_room(agent):
        vars(agent)["fitted_on"] = record


def require_room_for_record(name: str, agent: Any) -> None:
    if not _has_room(agent):
        raise AgentError(f"agent {name!r} has only slots, so it cannot remember whom it has seen: give it a __dict__")


def _has_room(agent: Any) -> bool:
    return hasattr(agent, "__dict__")
