"""Score one agent, compare several, or check one for mistakes."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from beamgym.agent_errors import AgentError
from beamgym.evaluation.comparison import Comparison
from beamgym.evaluation.grid import run_grid
from beamgym.evaluation.opening import name_of
from beamgym.evaluation.result import Result
from beamgym.evaluation.runs import Run, by_name
from beamgym.evaluation.trial import Trial
from beamgym.registry import DEFAULT_ENV


def evaluate(
    agent: Any,
    env: Any = DEFAULT_ENV,
    *,
    episodes: int | None = None,
    seed: int = 0,
    fit_options: dict[str, Any] | None = None,
    survey_size: int | None = None,
    online: bool = False,
    **options: Any,
) -> Result:
    """Score an agent on the test users, after fitting it on the training users unless you have fitted it yourself.

    Args:
        agent: A built-in's name, a saved agent, a function `obs -> action`, a Stable-Baselines3 model, or a class or
            object that follows `Agent`. An object that does not say that it is fitted is left as it is, and a
            copy of it is fitted.
        env: A short name, an id, or a scenario class or object.
        episodes: By default 2,000, or 200 when tracking. Online, no more than the split has users.
        seed: Fixes the episodes and the fit.
        fit_options: Options that hold for fitting only.
        survey_size: The most sweeps that the agent may learn from.
        online: There is no survey. Users come in random order, and after each 8 the agent's `update` gets their final
            observations. The result has a `learning_curve`. An agent that says it is fitted goes on from where it is,
            in place, and meets only users that are new to it.
        options: The rules, and the scenario's own options.

    Returns:
        The result. Its `fitted_agent` is the agent that played, and its `references` hold the exhaustive sweep on the
        same episodes.

    Example:
        >>> result = beamgym.evaluate("coarse-to-fine", "dmimo", probes=[16, 16], episodes=200)
        >>> result.references[0].mean_gap_db < result.mean_gap_db < 3
        True
    """
    run = Run(
        env=env,
        options=options,
        fit_options=fit_options or {},
        episodes=episodes,
        seed=seed,
        survey_size=survey_size,
        online=online,
    )
    trial = Trial(run, has_one_agent=True)
    result = trial.score(replace(run, name=name_of(agent), agent=agent))
    for name in trial.setting.kind.references(trial.setting.table):
        result.references.append(trial.score(replace(run, name=name)))
    return result


def compare(
    agents: Mapping[str, Any] | Iterable[Any],
    env: Any = DEFAULT_ENV,
    *,
    episodes: int | None = None,
    seed: int = 0,
    fit_options: dict[str, Any] | None = None,
    survey_size: int | None = None,
    online: bool = False,
    **options: Any,
) -> Comparison:
    """Score several agents on the same episodes.

    Args:
        agents: A list of anything that `evaluate` takes, or a dict that names each.
        env, episodes, seed, fit_options, survey_size, online, options: As for `evaluate`. Online, copies learn.

    Returns:
        The results, and the reference rows. An agent that fails gets a warning and an entry in `failures`.

    Example:
        >>> comparison = beamgym.compare({"blind": "random", "wide": "dft"}, "cell", probes=8, episodes=50)
        >>> [result.agent for result in comparison]
        ['blind', 'wide', 'exhaustive', 'egc']
    """
    named = by_name(agents)
    run = Run(
        env=env,
        options=options,
        fit_options=fit_options or {},
        episodes=episodes,
        seed=seed,
        survey_size=survey_size,
        online=online,
    )
    trial = Trial(run)
    run = replace(run, loaded=trial)
    reference = replace(run, name=trial.setting.kind.scoring.yardstick[0])  # even if there is no agent
    comparison = run_grid([reference, *(replace(run, name=name, agent=agent) for name, agent in named.items())])
    comparison.results.sort(key=lambda result: result.spec.is_reference)
    for message in comparison.failures.values():
        warnings.warn(message, stacklevel=2)
    return comparison


def check_agent(agent: Any, env: Any = DEFAULT_ENV, **options: Any) -> None:
    """Try an agent on a few validation episodes. An agent that is not fitted stays so.

    Args:
        agent, env, options: As for `evaluate`.

    Raises:
        AgentError: For a wrong shape, index or codebook, an exception, and play that does not repeat or that depends on
            the batch.

    Example:
        >>> beamgym.check_agent("random", "cell")
    """
    name = name_of(agent)
    run = Run(env=env, options={"split": "val", **options}, episodes=32, survey_size=500, name=name, agent=agent)
    trial = Trial(run)
    with trial.entered(run) as (agent, setting, _, _):
        kind = setting.kind
        first = kind.play(setting.table, setting.game(), trial.episodes, name, agent, online=False).records

        def repeats(part: slice) -> bool:
            episodes = trial.episodes.part(part)
            again = kind.play(setting.table, setting.game(), episodes, name, agent, online=False).records
            moves = kind.scoring.moves
            return np.array_equal(again[moves], first[moves][np.isin(first["key"], episodes.keys)])

        if not repeats(slice(None)):
            raise AgentError(
                f"agent {name!r} plays the same episodes differently each time: "
                "clear its state in reset(keys), and seed its randomness from those keys"
            )
        if not repeats(slice(5, 8)):
            raise AgentError(
                f"agent {name!r} plays an episode differently in another batch: "
                "give each episode its own state, and its own seed from reset(keys)"
            )
