"""Fits agents, and decides which an evaluation fits."""

import copy
import dis
import inspect
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from beamgym.describing import digest
from beamgym.evaluation.players import AgentError, blaming, name_of, opened_agent
from beamgym.tables.table import SweepTable
from beamgym.task import FitRecord, Task

_MARK = "_fitted_by_evaluation"


@dataclass(frozen=True)
class _Evaluated:
    """What an evaluation did to a user's object, so that the next can fit it afresh."""

    owner: int  # the object's id, which a copy lacks
    settings: str
    pristine: dict[str, Any]  # what the attributes that it changed were before; those that it added are left out
    learned: set[str]  # the attributes that fitting changed
    played: set[str]  # those that only playing did
    digests: dict[str, str]  # of every attribute, at the end
    touched: frozenset[str] = frozenset()  # the attributes that the user has changed since


def fit(
    agent: Any, env: Any, *, seed: int = 0, survey_size: int | None = None, online: bool = False, **options: Any
) -> Any:
    """Fit an agent on the training users. This always fits, and evaluations then leave the agent as it is.

    Args:
        agent: A built-in's name, or a class or an object with `fit(task)`. An object is fitted in place.
        env: A short name, an id, or a scenario class or object.
        seed: Fixes the survey and the fit.
        survey_size: The most sweeps to learn from.
        online: Give it no survey, so that it starts from what the game tells. Online evaluations then carry it on.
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
        if not hasattr(agent, "__dict__") and _flag(agent) is None:
            raise AgentError(
                f"agent {name!r} has only slots, so it cannot remember that it is fitted: give it a __dict__"
            )
        _attributes(agent).pop(_MARK, None)
        _fit(name, agent, Task(env, seed, survey_size, online, **options))
    return agent


def record_of(agent: Any) -> FitRecord | None:
    record = getattr(agent, "fitted_on", None)
    return record if isinstance(record, FitRecord) else None


def note_online(agent: Any, table: SweepTable, episodes: Any) -> None:
    """Put into the agent's record that it learns from these episodes, so that it is not tested on their users later."""
    record = record_of(agent) or FitRecord()
    met = table.footprint_of(np.unique(episodes.users)).joined(record.met) if len(episodes.users) else record.met
    count = record.online_episodes + len(episodes.keys)
    _attributes(agent)["fitted_on"] = replace(record, online_episodes=count, met=met)


def is_ready(agent: Any) -> bool:
    """Whether it needs no fit, or the user has fitted it."""
    by_user = _MARK not in _attributes(agent) and (record_of(agent) or _flag(agent))
    return not hasattr(agent, "fit") or bool(by_user)


def note_changes(agent: Any) -> None:
    """Note what the user has changed since an evaluation. A copy cannot tell, for it may pickle differently anyway."""
    if (earlier := _attributes(agent).get(_MARK)) and earlier.owner == id(agent):
        touched = _differing(earlier.digests, _digests(agent)) - earlier.played
        _attributes(agent)[_MARK] = replace(earlier, touched=frozenset(touched))


def unshared(name: str, agent: Any, online: bool = False) -> Any:
    """A copy, if an evaluation would fit or update the agent in place."""
    if inspect.isclass(agent) or (is_ready(agent) and not (online and hasattr(agent, "update"))):
        return agent
    note_changes(agent)
    with blaming(name, "be copied for fitting (pass its class)"):
        return copy.deepcopy(agent)


@contextmanager
def fitted(
    name: str, agent: Any, is_new: bool, settings: str, make_task: Callable[[], Task]
) -> Iterator[FitRecord | None]:
    """Fit the agent as the rule below says, for playing within the block. Yields the record, if the fit is ours.

    A new agent is fitted. One that an evaluation fitted is fitted afresh if `settings` or its own options have changed.
    One that the user fitted is left as it is. Where it is unclear, this asks.
    """
    attributes = _attributes(agent)
    earlier, options_changed = _earlier_evaluation(name, agent)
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
            attributes[_MARK] = replace(earlier, owner=id(agent), digests=_digests(agent), touched=frozenset())
        return
    else:
        for attribute in (earlier.learned | earlier.played) - earlier.touched:
            attributes.pop(attribute, None)
        attributes.update({each: value for each, value in earlier.pristine.items() if each not in earlier.touched})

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
        attributes[_MARK] = _Evaluated(
            id(agent), settings if after_fit else "a fit that failed", kept, learned, played, at_end
        )


def _fit(name: str, agent: Any, task: Task) -> FitRecord:
    started_s = time.perf_counter()
    with blaming(name, "fit"):
        agent.fit(task)
    record = _attributes(agent)["fitted_on"] = replace(task.record(), seconds=time.perf_counter() - started_s)
    return record


def _flag(agent: Any) -> bool | None:
    """What the agent's `fitted` says, if it has one."""
    flag = getattr(agent, "fitted", None)
    return None if flag is None or callable(flag) else bool(flag)


def _earlier_evaluation(name: str, agent: Any) -> tuple[_Evaluated | None, bool]:
    """Take the mark off the agent. Returns it, unless the user has taken over since; and whether options changed."""
    note_changes(agent)
    attributes = _attributes(agent)
    if (earlier := attributes.get(_MARK)) is None:
        return None, False
    changed = _differing(earlier.digests, _digests(agent)) - earlier.played
    relearned = earlier.touched & earlier.learned - {"fitted"}
    record_is_stale = relearned and "fitted_on" not in relearned
    if record_is_stale and _flag(agent) is None:
        raise AgentError(
            f"agent {name!r} was fitted by an evaluation, and its {min(relearned)} has changed since: pass a new "
            "object; or set its fitted to True to score it as it is, or to False to have it fitted from there"
        )
    del attributes[_MARK]
    if record_is_stale:
        attributes.pop("fitted_on", None)
    if "fitted" in changed and not _flag(agent):
        return earlier, True
    return (None if relearned or "fitted" in changed else earlier), bool(changed)


def _ask_if_unclear(name: str, agent: Any) -> None:
    if _flag(agent) is not None:
        return
    by_fit, by_constructor = _filled_in(agent, "fit"), _filled_in(agent, "__init__", "__post_init__")
    for attribute in getattr(agent, "__dict__", by_fit):
        signs = (attribute in by_fit) + (attribute not in by_constructor) + attribute.endswith("_")
        if signs > 1 and getattr(agent, attribute, None) is not None:
            raise AgentError(
                f"agent {name!r} has {attribute}, so it may have been fitted already: set its fitted to True to score "
                "it as it is, or to False to have it fitted; or pass its class"
            )


def _filled_in(agent: Any, *methods: str) -> set[str]:
    """The attributes that these methods assign to, but for `self.name = None`."""
    functions = (vars(kind).get(method) for kind in type(agent).__mro__ for method in methods)
    steps = [step for f in functions if hasattr(f, "__code__") for step in dis.get_instructions(f)]  # type: ignore[arg-type]
    return {
        store.argval
        for value, store in zip(steps, steps[2:], strict=False)  # the step between them loads `self`
        if store.opname == "STORE_ATTR" and value.argrepr != "None"
    }


def _attributes(agent: Any) -> dict[str, Any]:
    """Writing here works on a frozen object too, and is lost on one that has only slots."""
    return getattr(agent, "__dict__", {})


def _digests(agent: Any) -> dict[str, str]:
    return {attribute: digest(value) for attribute, value in _attributes(agent).items() if attribute != _MARK}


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
