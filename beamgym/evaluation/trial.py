"""One environment and one draw of episodes, on which any number of agents are scored."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from beamgym import checks
from beamgym.describing import describe, digest, printable
from beamgym.evaluation import fairness, fitting, playing
from beamgym.evaluation.metrics import learning_curve, summarise
from beamgym.evaluation.players import Player, blaming, opened_agent
from beamgym.evaluation.results import Result
from beamgym.games.setting import Setting, load_setting
from beamgym.report.scores import Records
from beamgym.task import Task


class Trial:
    def __init__(
        self,
        env: Any,
        options: dict[str, Any],
        fit_options: dict[str, Any],
        episodes: int | None,
        seed: int,
        survey_size: int | None,
        online: bool = False,
    ) -> None:
        self.setting = load_setting(env, **{"split": "test", **options})
        self.online = checks.one_of("online", online, (False, True))
        self.title = self.setting.title + " online" * online
        if online and (fit_options or survey_size):
            raise ValueError("online there is no survey: leave out the fit options and survey_size")
        self.episodes, self.seed = playing.draw_episodes(self.setting, episodes, seed, online), int(seed)
        self.survey_size = None if survey_size is None else checks.integer("survey_size", survey_size)
        if "split" in fit_options:
            raise ValueError("agents are always fitted on the train split: leave split out of the fit options")
        self.fit_setting = load_setting(env, **{**options, **fit_options}) if fit_options else self.setting
        fairness.refuse_leaking_fit(self.fit_setting, self.setting)

    @contextmanager
    def prepared(
        self, name: str, agent: Any, agent_options: dict[str, Any] | None = None
    ) -> Iterator[tuple[Player, Setting, dict[str, Any]]]:
        """The agent, fitted if it is to be; the setting as it meets it; and what a result says of its fit."""
        fit_options = self.fit_setting.options | {"split": "train"}
        settings = digest(repr((fit_options, self.fit_setting.table.digest, self.seed, self.survey_size)))
        if self.online:  # what was learned in one run must not reach the next
            settings = uuid.uuid4().hex
        if not hasattr(agent, "__dict__"):  # it has nowhere to note that an evaluation fitted it
            agent = fitting.unshared(name, agent)
        with (
            opened_agent(name, agent, agent_options) as (agent, is_new),
            fitting.fitted(name, agent, is_new, settings, self._task) as our_record,
        ):
            with blaming(name, "start"):
                record = our_record or fitting.record_of(agent)
            facts: dict[str, Any] = {"agent_options": describe(agent_options or {}), "remarks": []}
            if record:
                record = fairness.with_users(record)
                facts["fitted_with"] = fairness.fitted_with(record, self.setting, self.seed)
                facts["fitted_on"] = record.as_json() if record.env else None
                facts |= {"fit_seconds": record.seconds, "learned_from": record.learned_from}
            if record and record.env and not our_record:
                facts["remarks"].append(f"fitted earlier, with {facts['fitted_with'] or 'these settings'}")
            if (record.learned_from and not record.users) if record else hasattr(agent, "fit"):
                facts["remarks"].append("fitted earlier, on users that are not known: a leak cannot be ruled out")
            setting = fairness.setting_for(name, agent, record, self.setting, self.online)
            if record and record.online_episodes:
                facts["remarks"].append(f"it had learned from {record.online_episodes:,} episodes online before these")
            if self.online and hasattr(agent, "update"):
                facts["learned_from"] = facts.get("learned_from") or "online"
                fitting.note_online(agent, self.setting.table, self.episodes)
            yield Player(name, agent, setting), setting, facts

    def score(self, name: str, agent: Any, agent_options: dict[str, Any] | None = None) -> Result:
        with self.prepared(name, agent, agent_options) as (player, setting, facts):
            records = playing.play(setting, player, self.episodes, self.online)
        facts["decision_us"] = player.deciding_s / player.decisions * 1e6
        return self._result(name, records, self.setting.rules.rounds, self._blind_gap_db, **facts)

    def reference_names(self) -> list[str]:
        return ["exhaustive"] if self.setting.table.channels is None else ["exhaustive", "egc"]

    def reference(self, name: str) -> Result:
        if name == "egc":
            return self._result(name, playing.combine_with_equal_gain(self.setting, self.episodes), (), 0.0)
        records = playing.sweep_exhaustively(self.setting, self.episodes)
        return self._result(name, records, (self.setting.table.serving_beams,), self.setting.rules.noise_db * 3)

    def _task(self) -> Task:
        return Task(self.fit_setting, self.seed, self.survey_size, self.online)

    @cached_property
    def _blind_gap_db(self) -> float:
        """The mean gap of a beam that is taken at random."""
        table = self.setting.table
        users = table.users(self.setting.rules.split)
        users = users[:: len(users) // 1000 + 1]
        sweeps_db = np.maximum(table.sweeps_db[users, : table.serving_beams], table.floor_db)
        return float(np.mean(table.best_db[users] - sweeps_db.mean(axis=1)))

    def _result(self, name: str, records: Records, rounds: tuple[int, ...], stake_db: float, **facts: Any) -> Result:
        setting, table = self.setting, self.setting.table
        group_names = list(setting.games(1).circumstances()[1])
        figures = summarise(records, group_names, stake_db, setting.rules)
        result = Result(
            env=setting.env_id,
            scenario=self.title,
            agent=printable(name),
            schedule=str(len(rounds)) if set(rounds) == {1} else "+".join(map(str, rounds)),
            probes=sum(rounds),
            rounds=len(rounds),
            seed=self.seed,
            episode_count=len(self.episodes.keys),
            **figures,
            overhead_reduction=1 - figures["mean_probes"] / table.serving_beams if rounds else None,
            learning_curve=learning_curve(records) if self.online else None,
            options=setting.options,
            credit=table.site.credit if table.site else "",
            run_id=uuid.uuid4().hex,
            table_id=table.digest,
            stake_db=stake_db,
            level_unit=getattr(setting.scenario, "level_unit", "dB"),
            site_map=table.site.sketch() if table.site else {},
            headings=dict(getattr(setting.scenario, "headings", {})),
            records=records,
            group_names=group_names,
            **facts,
        )
        if result.mean_gap_interval_db is None:
            result.remarks.append("no interval, since all its episodes are of one block: hold out two or more")
        if (unheard := np.average(records["best_db"] <= np.float32(table.floor_db), weights=records["weight"])) > 0.05:
            result.remarks.append(
                f"{unheard:.0%} of the episodes hear nothing above the floor, and count as a gap of 0"
            )
        if hasattr(setting.scenario, "metrics"):
            result.add_metrics(setting.scenario.metrics(result.episodes))
            del result.episodes  # the scenario may have written to it
        return result
