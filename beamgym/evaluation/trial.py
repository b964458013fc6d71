"""One environment and one draw of episodes, on which any number of agents are scored."""

import json
import uuid
from functools import cached_property
from typing import Any

from beamgym import checks
from beamgym.envs.setting import default_options, describe, load_setting, short_name
from beamgym.evaluation import fitting, runner
from beamgym.evaluation.metrics import summarise
from beamgym.evaluation.players import Player
from beamgym.evaluation.results import Result
from beamgym.task import Task


class Trial:
    def __init__(
        self,
        env: str,
        options: dict[str, Any],
        fit_options: dict[str, Any],
        episodes: int | None,
        seed: int,
        survey_size: int | None,
    ) -> None:
        self.setting = load_setting(env, **{"split": "test", **options})
        self.episodes = runner.draw_episodes(self.setting, episodes, seed)
        self.seed, self.fit_options = int(seed), fit_options
        self.survey_size = None if survey_size is None else checks.integer("survey_size", survey_size)
        if "split" in fit_options:
            raise ValueError("agents are always fitted on the train split: leave split out of the fit options")
        self.fit_setting = load_setting(env, **{**options, **fit_options}) if fit_options else self.setting
        fitted_on = {"env": self.setting.env_id, "options": self.fit_setting.described_options()}
        if option := fitting.split_mismatch(fitted_on, self.setting):
            raise ValueError(
                f"fitting under another {option} would put test users into training: leave it out of the fit options"
            )

    def score(self, name: str, agent: Any, agent_options: dict[str, Any] | None = None) -> Result:
        """Fit the agent unless it is fitted, and play it."""
        agent = fitting.resolve(agent, agent_options, name)
        ready_made = not fitting.needs_fitting(agent)
        if not ready_made:
            fitting.fit_named(name, agent, Task(self.fit_setting, self.seed, self.survey_size))
        setting = fitting.setting_for(name, agent, self.setting)
        records, decision_s = runner.play(setting, Player(name, agent, setting), self.episodes)
        facts = fitting.provenance(agent)
        remarks = []
        if ready_made and (fitted_on := facts["fitted_on"]) and fitted_on["env"]:
            remarks.append(f"fitted earlier, on {_title(fitted_on['env'], fitted_on['options'], hidden=('split',))}")
        if option := fitting.split_mismatch(facts["fitted_on"], self.setting):
            remarks.append(f"NOT A FAIR TEST: it was fitted under another {option}, so it has seen some of these users")
        facts |= {"agent_options": agent_options or {}, "decision_us": decision_s * 1e6, "remarks": remarks}
        return self._result(name, records, self.setting.rounds, facts)

    def reference_names(self) -> list[str]:
        return ["exhaustive"] if self.setting.table.channels is None else ["exhaustive", "egc"]

    def reference(self, name: str) -> Result:
        facts: dict[str, Any] = {
            "fit_seconds": None,
            "learned_from": None,
            "fitted_on": None,
            "agent_options": {},
            "decision_us": None,
            "remarks": [],
        }
        if name == "egc":
            return self._result(name, runner.combine_with_equal_gain(self.setting, self.episodes), (), facts)
        return self._result(
            name, runner.sweep_exhaustively(self.setting, self.episodes), (self.setting.table.beams,), facts
        )

    @cached_property
    def title(self) -> str:
        fitted = " ".join(f"{option}={_plain(describe(value))}" for option, value in self.fit_options.items())
        title = _title(self.setting.env_id, self.setting.described_options(), hidden=("probes",))
        return f"{title}, fitted with {fitted}" if fitted else title

    def _result(self, name: str, records: runner.Records, rounds: tuple[int, ...], facts: dict[str, Any]) -> Result:
        setting, groups = self.setting, runner.group_names(self.setting)
        row = {
            "env": setting.env_id,
            "scenario": self.title,
            "agent": name,
            "schedule": str(len(rounds)) if set(rounds) == {1} else "+".join(map(str, rounds)),
            "probes": sum(rounds),
            "rounds": len(rounds),
            "seed": self.seed,
            "episode_count": len(self.episodes.keys),
            **summarise(records, groups),
            "overhead_reduction": 1 - sum(rounds) / setting.table.beams if rounds else None,
            **facts,
            "options": setting.described_options(),
            "credit": setting.table.site.credit if setting.table.site else "",
            "run_id": uuid.uuid4().hex,
        }
        return Result(row, records, groups)


def _title(env_id: str, options: dict[str, Any], hidden: tuple[str, ...]) -> str:
    name = short_name(env_id)
    defaults = {option: describe(value) for option, value in default_options(name).items()} | {"split": "test"}
    return " ".join(
        [name, *(f"{o}={_plain(v)}" for o, v in options.items() if o not in hidden and v != defaults.get(o))]
    )


def _plain(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
