"""Score one agent, compare several, or check one for mistakes."""

import copy
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from beamgym.evaluation import fitting, runner
from beamgym.evaluation.players import AgentError, Player
from beamgym.evaluation.results import REFERENCES, Comparison, Result
from beamgym.evaluation.trial import Trial


def evaluate(
    agent: Any,
    env: str = "dmimo",
    *,
    episodes: int | None = None,
    seed: int = 0,
    fit_options: dict[str, Any] | None = None,
    survey_size: int | None = None,
    **options: Any,
) -> Result:
    """Score `agent` on the test users of `env` (an id or a short name), made with `options`.

    `agent` is a built-in's name, a saved agent, a function `obs -> action`, a Stable-Baselines3 model, or a class or
    object with `act` (see `beamgym.task.Agent`). Unless it is fitted already, it is fitted in place on the training
    users, with `fit_options` laid over `options`. `seed` fixes the episodes and the fit. There are 2,000 episodes by
    default, or 200 when tracking.
    """
    trial = Trial(env, options, fit_options or {}, episodes, seed, survey_size)
    result = trial.score(fitting.name_of(agent), agent)
    result.references = [trial.reference(name) for name in trial.reference_names()]
    return result


def compare(
    agents: Mapping[str, Any] | Iterable[Any],
    env: str = "dmimo",
    *,
    episodes: int | None = None,
    seed: int = 0,
    fit_options: dict[str, Any] | None = None,
    survey_size: int | None = None,
    **options: Any,
) -> Comparison:
    """Score several agents, as a list or by name, on the same episodes. Arguments are as for `evaluate`.

    An agent that fails gets a warning and an entry in `failures`, and the others' results are kept.
    """
    agents = [agents] if isinstance(agents, str) else agents
    named = list(agents.items()) if isinstance(agents, Mapping) else [(fitting.name_of(a), a) for a in agents]
    names = [*(str(name) for name, _ in named), *REFERENCES]
    if twice := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"the name {twice[0]!r} is taken: pass a dict that gives each agent a name of its own")
    trial = Trial(env, options, fit_options or {}, episodes, seed, survey_size)
    # A misspelt name is found before any time is spent.
    named = [(name, fitting.resolve(a) if isinstance(a, str) and not fitting.is_code(a) else a) for name, a in named]
    comparison = Comparison([])
    for name, agent in named:
        try:
            comparison.results.append(trial.score(str(name), agent))
        except AgentError as error:
            comparison.failures[str(name)] = str(error)
    comparison.results += [trial.reference(name) for name in trial.reference_names()]
    for message in comparison.failures.values():
        warnings.warn(message, stacklevel=2)
    return comparison


def check_agent(agent: Any, env: str = "dmimo", **options: Any) -> None:
    """Try an agent on a few validation episodes, and raise `AgentError` with what is wrong. `agent` is not fitted."""
    name, agent = fitting.name_of(agent), fitting.resolve(agent)
    agent = copy.deepcopy(agent) if fitting.needs_fitting(agent) else agent
    trial = Trial(env, {"split": "val", **options}, {}, 32, 0, 500)
    first = trial.score(name, agent).records
    setting = fitting.setting_for(name, agent, trial.setting)

    def replay(part: slice) -> bool:
        episodes = runner.Episodes(*(column[part] for column in trial.episodes))
        probes = runner.play(setting, Player(name, agent, setting), episodes)[0]["probes"]
        return np.array_equal(probes, first["probes"][np.isin(first["key"], episodes.keys)])

    if not replay(slice(None)):
        raise AgentError(
            f"agent {name!r} plays the same episodes differently each time: "
            "clear its state in reset(keys), and seed its randomness from those keys"
        )
    if not replay(slice(5, 8)):
        raise AgentError(
            f"agent {name!r} plays an episode differently in another batch: "
            "give each episode its own state, and its own seed from reset(keys)"
        )
