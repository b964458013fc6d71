"""Fits agents, and decides which an evaluation fits."""

import copy
import dis
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from beamgym.describing import digest
from beamgym.evaluation.players import AgentError, blaming, name_of, opened_agent
from beamgym.task import FitRecord, Task

_MARK = "_fitted_by_evaluation"


@dataclass(frozen=True)
class _Evaluated:
    """What an evaluation did to a user's object, so that the next can fit it afresh."""

    settings: str
    pristine: dict[str, Any]  # what the attributes that it changed were before; those that it added are left out
    learned: set[str]  # the attributes that fitting changed
    played: set[str]  # those that only playing did
    digests: dict[str, str]  # of every attribute, at the end


def fit(agent: Any, env: Any, *, seed: int = 0, survey_size: int | None = None, **options: Any) -> Any:
    """Fit an agent on the training users. This always fits, and evaluations then leave the agent as it is.

    Args:
        agent: A built-in's name, or a class or an object with `fit(task)`. An object is fitted in place.
        env: A short name, an id, or a scenario class or object.
        seed: Fixes the survey and the fit.
        survey_size: The most sweeps to learn from.
        options: The rules, and the scenario's own options.

    Returns:
        The fitted agent. Its `fitted_on` records the settings and the users of the fit.

    Example:
        >>> agent = beamgym.fit("coarse-to-fine", "dmimo", probes=[8, 8])
        >>> agent.fitted_on.rounds
        (8, 8)
    """
    name = name_of(agent)
    with opened_agent(name, agent) as (agent, _):
        if not hasattr(agent, "fit"):
            raise AgentError(f"agent {name!r} has no fit method")
        _attributes(agent).pop(_MARK, None)
        _fit(name, agent, Task(env, seed, survey_size, **options))
    return agent


def record_of(agent: Any) -> FitRecord | None:
    record = getattr(agent, "fitted_on", None)
    return record if isinstance(record, FitRecord) else None


def is_ready(agent: Any) -> bool:
    """Whether it needs no fit, or the user has fitted it."""
    by_user = _MARK not in _attributes(agent) and (record_of(agent) or getattr(agent, "fitted", False))
    return not hasattr(agent, "fit") or bool(by_user)


@contextmanager
def fitted(
    name: str, agent: Any, is_new: bool, settings: str, make_task: Callable[[], Task]
) -> Iterator[FitRecord | None]:
    """Fit the agent as the rule below says, for playing within the block. Yields the record, if the fit is ours.

    A new agent is fitted. One that an evaluation fitted is fitted afresh if `settings` or its own options have changed.
    One that the user fitted is left as it is. Where it is unclear, this asks.
    """
    attributes = _attributes(agent)
    earlier, options_changed = _earlier_evaluation(agent)
    if not earlier and is_ready(agent):
        yield None
        return
    if is_new:
        yield _fit(name, agent, make_task())
        return
    if not earlier:
        _ask_if_unclear(name, agent)
    elif earlier.settings == settings and not options_changed:
        try:
            yield record_of(agent)
        finally:
            attributes[_MARK] = replace(earlier, digests=_digests(agent))
        return
    else:
        for attribute in earlier.learned | earlier.played:
            attributes.pop(attribute, None)
        attributes.update(earlier.pristine)

    pristine, before = _copied(agent), _digests(agent)
    after_fit = None
    try:
        record = _fit(name, agent, make_task())
        after_fit = _digests(agent)
        yield record
    finally:
        at_end = _digests(agent)
        learned = _differing(before, after_fit or at_end)
        played = _differing(before, at_end) - learned
        kept = {attribute: pristine[attribute] for attribute in (learned | played) & pristine.keys()}
        attributes[_MARK] = _Evaluated(settings if after_fit else "a fit that failed", kept, learned, played, at_end)


def _fit(name: str, agent: Any, task: Task) -> FitRecord:
    started_s = time.perf_counter()
    with blaming(name, "fit"):
        agent.fit(task)
    record = _attributes(agent)["fitted_on"] = replace(task.record(), seconds=time.perf_counter() - started_s)
    return record


def _earlier_evaluation(agent: Any) -> tuple[_Evaluated | None, bool]:
    """Take the mark off the agent. Returns it, unless the user has taken over since; and whether options changed."""
    attributes = _attributes(agent)
    if (earlier := attributes.pop(_MARK, None)) is None:
        return None, False
    changed = _differing(earlier.digests, _digests(agent)) - earlier.played
    if "fitted" in changed and not attributes.get("fitted"):
        return earlier, True
    if changed & earlier.learned - {"fitted"} and "fitted_on" not in changed:
        attributes.pop("fitted_on", None)  # it is no longer what that fit made
    return (None if changed & (earlier.learned | {"fitted"}) else earlier), bool(changed)


def _ask_if_unclear(name: str, agent: Any) -> None:
    if hasattr(agent, "fitted"):
        return
    by_fit, by_constructor = _assigned_in(agent, "fit"), _assigned_in(agent, "__init__", "__post_init__")
    for attribute in getattr(agent, "__dict__", by_fit):
        signs = (attribute in by_fit) + (attribute not in by_constructor) + attribute.endswith("_")
        if signs > 1 and getattr(agent, attribute, None) is not None:
            raise AgentError(
                f"agent {name!r} has {attribute}, so it may have been fitted already: set its fitted to True to score "
                "it as it is, or to False to have it fitted; or pass its class"
            )


def _assigned_in(agent: Any, *methods: str) -> set[str]:
    functions = (vars(kind).get(method) for kind in type(agent).__mro__ for method in methods)
    steps = (step for f in functions if hasattr(f, "__code__") for step in dis.get_instructions(f))  # type: ignore[arg-type]
    return {step.argval for step in steps if step.opname == "STORE_ATTR"}


def _attributes(agent: Any) -> dict[str, Any]:
    """Writing here works on a frozen object too, and is lost on one that has only slots."""
    return getattr(agent, "__dict__", {})


def _digests(agent: Any) -> dict[str, str]:
    return {attribute: digest(value) for attribute, value in _attributes(agent).items()}


def _differing(before: dict[str, str], after: dict[str, str]) -> set[str]:
    return {attribute for attribute, _ in before.items() ^ after.items()}


def _copied(agent: Any) -> dict[str, Any]:
    copies, memo = {}, {id(agent): agent}
    for attribute, value in _attributes(agent).items():
        try:
            copies[attribute] = copy.deepcopy(value, memo)
        except Exception:  # such as an open file, which is no learned state
            copies[attribute] = value
    return copies
