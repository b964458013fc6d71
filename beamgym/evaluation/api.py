"""Score one agent, compare several, or check one for mistakes."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from beamgym.evaluation import playing
from beamgym.evaluation.fitting import unshared
from beamgym.evaluation.players import AgentError, name_of
from beamgym.evaluation.results import Comparison, Result
from beamgym.evaluation.runs import by_name, check_before_running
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
            object that follows `Agent`. An object is fitted in place, and afresh whenever the fit's settings change.
        env: A short name, an id, or a scenario class or object.
        episodes: By default 2,000, or 200 when tracking.
        seed: Fixes the episodes and the fit.
        fit_options: Options that hold for fitting only.
        survey_size: The most sweeps that the agent may learn from.
        online: There is no survey. Users come in random order, and after each 8 the agent's `update` gets their final
            observations. The result has a `learning_curve`. An agent that you fitted goes on from where it is.
        options: The rules, and the scenario's own options.

    Returns:
        The result, whose `references` hold the exhaustive sweep on the same episodes.

    Example:
        >>> result = beamgym.evaluate("coarse-to-fine", "dmimo", probes=[16, 16], episodes=200)
        >>> result.references[0].mean_gap_db < result.mean_gap_db < 3
        True
    """
    trial = Trial(env, options, fit_options or {}, episodes, seed, survey_size, online)
    result = trial.score(name_of(agent), agent)
    result.references = [trial.reference(name) for name in trial.reference_names()]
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
        env, episodes, seed, fit_options, survey_size, online, options: As for `evaluate`.

    Returns:
        The results, and the reference rows. An agent that fails gets a warning and an entry in `failures`.

    Example:
        >>> comparison = beamgym.compare({"blind": "random", "wide": "dft"}, "cell", probes=8, episodes=50)
        >>> [result.agent for result in comparison]
        ['blind', 'wide', 'exhaustive', 'egc']
    """
    named = by_name(agents)
    trial = Trial(env, options, fit_options or {}, episodes, seed, survey_size, online)
    for name, agent in named.items():
        check_before_running(name, agent, {})
    comparison = Comparison([])
    for name, agent in named.items():
        try:
            comparison.results.append(trial.score(name, agent))
        except AgentError as error:
            comparison.failures[name] = str(error)
    comparison.results += [trial.reference(name) for name in trial.reference_names()]
    for message in comparison.failures.values():
        warnings.warn(message, stacklevel=2)
    return comparison


def check_agent(agent: Any, env: Any = DEFAULT_ENV, **options: Any) -> None:
    """Try an agent on a few validation episodes. An agent that is not fitted stays so.

    Args:
        agent, env, options: As for `evaluate`.

    Returns:
        Nothing. It raises `AgentError` for a wrong shape, index or codebook, an exception, and play that does not
        repeat or that depends on the batch.

    Example:
        >>> beamgym.check_agent("random", "cell")
    """
    name, trial = name_of(agent), Trial(env, {"split": "val", **options}, {}, 32, 0, 500)
    with trial.prepared(name, unshared(name, agent)) as (player, setting, _):
        first = playing.play(setting, player, trial.episodes)

        def repeats(part: slice) -> bool:
            episodes = playing.Episodes(*(column[part] for column in trial.episodes))
            probes = playing.play(setting, player, episodes)["probes"]
            return np.array_equal(probes, first["probes"][np.isin(first["key"], episodes.keys)])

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
