"""Whether an agent suits a setting and can be scored on it fairly, and how its fit differs from it."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from beamgym.agents.base import BuiltIn
from beamgym.describing import assignments, describe, printable
from beamgym.evaluation.players import AgentError, blaming
from beamgym.games.setting import Setting, default_options, load_setting
from beamgym.games.spec import Game
from beamgym.registry import ENV_IDS, opened_scenario
from beamgym.tables.identity import Footprint
from beamgym.task import FitRecord, probes_id


def seen_test_users(footprint: Footprint | None, setting: Setting) -> int:
    """The other splits are for tuning, so they may be known."""
    return setting.table.tested_in(footprint) if footprint and setting.rules.split == "test" else 0


def refuse_leaking_fit(fit_setting: Setting, setting: Setting) -> None:
    if seen := seen_test_users(fit_setting.table.footprint, setting):
        if seen_test_users(setting.table.footprint, setting):
            raise ValueError(
                f"{seen:,} of the test users are among the training users too, as copies of their rows: "
                "remove the copies, or keep the test data out of the training data"
            )
        raise ValueError(
            f"the fit options would put {seen:,} test users into training: fit on other users, or on the same split"
        )


def with_users(record: FitRecord) -> FitRecord:
    """The first format of saved agents did not hold the users of the fit, so they are found again from its options."""
    if record.users is None and record.learned_from and record.env in ENV_IDS.values():
        with suppress(ValueError):  # its data is gone, which the result then says
            return replace(record, users=load_setting(record.env, **record.options).table.footprint)
    return record


def setting_for(name: str, agent: Any, record: FitRecord | None, setting: Setting, online: bool) -> Setting:
    """The setting as this agent meets it. Raises if the agent knows its test users, or cannot read its observations."""
    table = setting.table
    needs_memory = record and record.layout.memory and not getattr(agent, "one_shot", False)
    if needs_memory and not setting.kind.has_memory:
        raise AgentError(
            f"agent {name!r} was fitted for tracking, whose observation this environment lacks: fit a new one"
        )
    if record and (seen := seen_test_users(record.users, setting)):
        raise AgentError(
            f"agent {name!r} was fitted on {seen:,} of these test users, so its score would not be fair "
            f"(its fit had {fitted_with(record, setting, record.seed) or 'other data of the same name'}): "
            "fit it on this split, or test it on other users"
        )
    if record and not online and (seen := seen_test_users(record.met, setting)):
        raise AgentError(
            f"agent {name!r} has learned online from {seen:,} of these test users, so its score would not be fair: "
            'evaluate it online, or let it learn on split="train"'
        )
    brings = {each: getattr(agent, each, None) for each in ("codebook", "probing_codebook")}
    with blaming(name, "bring a codebook"):
        if brings["codebook"] is not None:
            table = table.through(brings["codebook"])
        if brings["probing_codebook"] is not None:
            table = table.with_probes(brings["probing_codebook"], "probing_codebook")
    if record and record.env and brings["codebook"] is None:
        reads_probes = brings["probing_codebook"] is None and (
            agent.read_beams > record.layout.serving_beams if isinstance(agent, BuiltIn) else True
        )
        had, has = (record.beams, table.beams) if reads_probes else (record.layout.serving_beams, table.serving_beams)
        if had != has:
            raise AgentError(f"agent {name!r} was fitted on {had} beams, and this environment has {has}: fit a new one")
        if reads_probes and record.probes_id and record.probes_id != probes_id(Game(setting)):
            raise AgentError(f"agent {name!r} was fitted on other probe-only beams: set probing_beams as for its fit")
        if record.floor_db != table.floor_db:
            raise AgentError(
                f"agent {name!r} reads observations from a floor of {record.floor_db:g}, not "
                f"{table.floor_db:g}: set floor_db={record.floor_db}"
            )
    return setting if table is setting.table else replace(setting, table=table)


def fitted_with(record: FitRecord, setting: Setting, seed: int) -> str:
    """The settings of the fit that are not those of the test."""
    if record.env is None:
        return ""
    usual: dict[str, Any] = {"seed": seed, "survey_size": None, "env": setting.env_id}
    if record.env in ENV_IDS.values():
        with opened_scenario(record.env) as (_, scenario):
            usual |= describe(default_options(scenario))
    usual |= setting.options | {"split": "train"}
    had = {"env": record.env, **record.options, "seed": record.seed, "survey_size": record.survey_size}
    return printable(" ".join(assignments({name: value for name, value in had.items() if value != usual.get(name)})))
