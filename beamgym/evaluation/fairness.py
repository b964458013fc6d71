"""Whether an agent can be scored fairly on a setting, and how its fit differs from it."""

from dataclasses import replace
from typing import Any

import numpy as np

from beamgym.agent_errors import AgentError, as_agent_error
from beamgym.agents.base import BuiltIn
from beamgym.describing import assignments, describe
from beamgym.games.fit_record import FitRecord
from beamgym.games.kind import AgentHooks, Episodes
from beamgym.games.setting import Setting, default_options
from beamgym.games.spec import Game
from beamgym.registry import ENV_IDS, GENERATED_ENV_ID, opened_scenario

_FREE_IN_A_CASE = ("probes", "seed", "survey_size")


def refuse_leaking_fit(fit_setting: Setting, setting: Setting) -> None:
    """The other splits are for tuning, so only the test users must be new."""
    if setting.rules.split != "test":
        return
    seen = setting.table.count_seen(fit_setting.table.footprint, "test")
    if seen and setting.table.count_seen(setting.table.footprint, "test"):
        raise ValueError(
            f"{seen:,} of the test users are among the training users too, as copies of their rows: "
            "remove the copies, or keep the test data out of the training data"
        )
    if seen:
        raise ValueError(
            f"the fit options would put {seen:,} test users into training: fit on other users, or on the same split"
        )


def refuse_without_memory(name: str, agent: Any, record: FitRecord, setting: Setting) -> None:
    if record.layout.memory and not AgentHooks(agent).one_shot and not setting.game().observation.memory:
        raise AgentError(
            f"agent {name!r} was fitted for tracking, whose observation this environment lacks: fit a new one"
        )


def refuse_known_users(name: str, record: FitRecord, setting: Setting, episodes: Episodes, online: bool) -> None:
    """Test users must be new to the agent. Online, so must those of any split."""
    table = setting.table
    split = setting.rules.split
    if split != "test" and not online:
        return
    if record.users and (seen := table.count_seen(record.users, split)):
        others = " ".join(assignments(differences(record, setting, record.seed)))
        cause = f"its fit had {others or 'these settings, or other data of the same name'}"
        if record.earlier_fits:
            cause = "an object that is fitted again keeps the users of its earlier fits, so make a new one for each"
        raise AgentError(
            f"agent {name!r} was fitted on {seen:,} of these {split} users, so its score would not be fair ({cause}): "
            "score it on users that its fit left out"
        )
    if record.met is None:
        return
    if online or not len(episodes.users):
        met = int(table.known_episodes(record.met, split, episodes.keys, episodes.users).sum())
    else:
        met = table.count_seen(record.met, split)
    if met:
        raise AgentError(
            f"agent {name!r} has learned online from {met:,} of these {split} users, so its score would not be fair: "
            "let it learn on another split"
        )


def refuse_other_terms(name: str, record: FitRecord, fit_setting: Setting, case: str) -> None:
    """An agent that was fitted earlier enters a case of the benchmark only if that is the fit which the case gives.

    One that learned from generated cities alone enters any case, since everyone can have as many of those as they like.
    """
    if not record.learned_from and not record.online_episodes:
        return
    others = differences(record, fit_setting, record.seed)
    others = {option: value for option, value in others.items() if option not in _FREE_IN_A_CASE}
    if others and record.env != GENERATED_ENV_ID:
        cause = f"was fitted with {' '.join(assignments(others))}"
    elif record.earlier_fits or record.online_episodes or (record.users and not record.env):
        cause = "has learned from more than this case's task"
    else:
        return
    raise AgentError(
        f"agent {name!r} {cause}, which the case {case!r} does not allow: pass its class, so that each case fits it"
    )


def setting_for(name: str, agent: Any, record: FitRecord | None, setting: Setting) -> Setting:
    """The setting as this agent meets it, through any beams of its own. Raises if it cannot read its observations."""
    hooks = AgentHooks(agent)
    table = setting.table
    with as_agent_error(name, "bring a codebook"):
        if hooks.codebook is not None:
            table = table.through(hooks.codebook)
        if hooks.probing_codebook is not None:
            table = table.with_probes(hooks.probing_codebook, "probing_codebook")
    if table is not setting.table:
        setting = replace(setting, table=table)
    if hooks.steers:
        setting = replace(setting, steers=True)
        with as_agent_error(name, "steer"):
            setting.game()
    if record and record.game and (misfit := _misfit(agent, record.game, setting.game())):
        raise AgentError(f"agent {name!r} {misfit}")
    return setting


def differences(record: FitRecord, setting: Setting, seed: int) -> dict[str, Any]:
    """The settings of the fit that are not those of this setting and seed."""
    if record.env is None:
        return {}
    usual: dict[str, Any] = {"seed": seed, "survey_size": None, "env": setting.env_id}
    if record.env in ENV_IDS.values():
        with opened_scenario(record.env) as (name, scenario):
            usual |= describe(default_options(name, scenario))
    usual |= setting.options | {"split": "train"}
    had = {"env": record.env, **record.options, "seed": record.seed, "survey_size": record.survey_size}
    return {name: value for name, value in had.items() if value != usual.get(name)}


def _misfit(agent: Any, fitted: Game, played: Game) -> str | None:
    """Why an agent that was fitted for one game cannot read the other's observations."""
    hooks = AgentHooks(agent)
    if not isinstance(agent, BuiltIn) and fitted.observation.steered != played.observation.steered:
        return (
            f"was fitted to steer {fitted.observation.steered} probes, and would steer {played.observation.steered}: "
            "fit a new one"
        )
    if hooks.codebook is not None or (isinstance(agent, BuiltIn) and agent.plays_any_size):
        return None
    reads_probes = hooks.probing_codebook is None
    if reads_probes and isinstance(agent, BuiltIn):
        reads_probes = agent.read_beams > fitted.serving_beams
    had = fitted.beams if reads_probes else fitted.serving_beams
    has = played.beams if reads_probes else played.serving_beams
    if had != has:
        return f"was fitted on {had} beams, and this environment has {has}: fit a new one"
    if other_beams := played.other_beams(fitted):
        return other_beams
    if reads_probes and not _has_the_same_probes(fitted, played):
        return "was fitted on other probe-only beams: set probing_beams as for its fit"
    if fitted.floor_db != played.floor_db:
        return (
            f"reads observations from a floor of {fitted.floor_db:g}, not {played.floor_db:g}: "
            f"set floor_db={fitted.floor_db}"
        )
    return None


def _has_the_same_probes(fitted: Game, played: Game) -> bool:
    """Processors round wide beams differently, so the hash decides only where the beams themselves are not known."""
    if fitted.probing_codebook is None or played.probing_codebook is None:
        return fitted.probes_id in ("", played.probes_id)
    had = fitted.probing_codebook
    return had.shape == played.probing_codebook.shape and np.allclose(had, played.probing_codebook, atol=1e-5)
