"""Brings the file of an agent from an earlier version of the format to the present one.

A migration changes the header's tree, and the arrays, in place. It spells out its names and numbers, and imports none,
so that it stays right when the agents change.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from beamgym.games.fit_record import FitRecord
from beamgym.games.setting import load_setting
from beamgym.packing import Arrays
from beamgym.registry import ENV_IDS

type Tree = dict[str, Any]


def migrate(agent: Tree, arrays: Arrays, version: int) -> None:
    """Apply each migration from this version on."""
    for migration in _MIGRATIONS[version - 1 :]:
        migration(agent, arrays)


def recover_users(record: FitRecord) -> FitRecord:
    """Version 1 did not hold the users of the fit, so they are found again from its options."""
    if record.users is None and record.learned_from and record.env in ENV_IDS.values():
        with suppress(ValueError):  # its data is gone, which a result then says
            return replace(record, users=load_setting(record.env, **record.options).table.footprint)
    return record


def _from_1_to_2(agent: Tree, arrays: Arrays) -> None:
    """Version 1 had the record as plain JSON, and no receiver noise."""
    if record := agent["fields"].get("fitted_on"):
        values = record["json"] | {"options": {"json": record["json"]["options"] | {"samples": None}}}
        agent["fields"]["fitted_on"] = {"class": "FitRecord", "fields": values}


def _from_2_to_3(agent: Tree, arrays: Arrays) -> None:
    """Version 2 could hold an agent of version 1 as it was, without the parts that were added since."""
    fields = agent["fields"]
    if agent["class"] == "FixedSet" and not fields.pop("ranks_by_level", False):
        _add_level_output(fields["classifier"]["fields"], arrays)
    if agent["class"] == "Bayes":
        _complete_bayes(fields, arrays)
    if "fitted_on" in fields:
        _add_game(fields["fitted_on"]["fields"])


def _add_game(record: Tree) -> None:
    """The record had the game's sizes, and its rules among the options. The beams' angles and weights were not kept."""
    if record.get("env") is None:
        return
    options = record["options"]["json"]
    beams = record["beams"]
    serving_beams = beams - record.get("probe_only_beams", 0)
    has_position = options.get("position_error_m") is not None
    observation = {
        "beams": beams,
        "serving_beams": serving_beams,
        "floor_db": record["floor_db"],
        "memory": record.get("features", 0) > beams + 3 + 2 * has_position or record["env"] == "beamgym/Tracking-v0",
        "position": has_position,
        "stop": bool(options.get("stop")),
    }
    rules = {name: {"json": value} for name, value in options.items()}  # those that are no rules are passed over
    if not observation["memory"]:
        rules.pop("horizon", None)
    game = {
        "rules": {"class": "Rules", "fields": rules},
        "layout": {"class": "BeamLayout", "fields": {"shape": {"tuple": [1, serving_beams]}}},
        "observation": {"class": "ObservationLayout", "fields": observation},
        "slots": options.get("slots", 1) if observation["memory"] else 1,
        "probes_id": record.get("probes_id", ""),
    }
    record["game"] = {"class": "Game", "fields": game}


def _add_level_output(network: Tree, arrays: Arrays) -> None:
    """An output of 0 leaves the ranking as it was, and takes the first beam to be as strong as the strongest report."""
    for part in ("weights", "biases"):
        name = network[part][-1]["array"]
        arrays[name] = np.concatenate([arrays[name], np.zeros_like(arrays[name][:1])])


def _complete_bayes(fields: Tree, arrays: Arrays) -> None:
    record = fields["fitted_on"]["fields"]
    prior = fields["prior"]["fields"]
    usual = {"offset": 0.05, "extra": 0.05, "coarse": 0.15, "changed": 0.25, "foreign": 0.03}
    fields["tuned"] = {"json": usual | fields["tuned"]["json"]}
    if fields.get("silence_db") is None:
        fields["silence_db"] = record["floor_db"]
    if fields.get("columns") is None:
        arrays["columns"] = np.arange(record["beams"])
        fields["columns"] = {"array": "columns"}
    if prior.get("patterns") is None:
        _add_patterns(prior, arrays, fields["aps"])
    if trails := prior.pop("trails", None):
        prior["forecaster"] = trails | {"class": "Forecaster"}


def _add_patterns(prior: Tree, arrays: Arrays, aps: int) -> None:
    """Each AP's patterns were its own part of the coarse components. It gets no odds on those of the other APs."""
    is_coarse = arrays[prior["is_coarse"]["array"]]
    components = arrays[prior["components"]["array"]][is_coarse]
    shares = arrays[prior["shares"]["array"]][is_coarse]
    arrays["prior_patterns"] = np.concatenate(np.split(components, aps, axis=2))
    arrays["prior_pattern_odds"] = np.kron(np.eye(aps), shares)
    prior["patterns"] = {"array": "prior_patterns"}
    prior["pattern_odds"] = {"array": "prior_pattern_odds"}


_MIGRATIONS: tuple[Callable[[Tree, Arrays], None], ...] = (_from_1_to_2, _from_2_to_3)
