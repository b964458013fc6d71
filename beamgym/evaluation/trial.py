"""One environment and one draw of episodes, on which any number of agents are scored."""

import copy
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from beamgym import checks
from beamgym.agent_errors import as_agent_error
from beamgym.describing import describe, printable
from beamgym.evaluation import fairness, fitting, sampling, statistics
from beamgym.evaluation.opening import opened_agent
from beamgym.evaluation.result import Result
from beamgym.evaluation.runs import Run
from beamgym.evaluation.sizing import stored_bytes
from beamgym.evaluation.spec import RunSpec, Training
from beamgym.games.fit_record import FitRecord
from beamgym.games.kind import AgentHooks, Episodes, Played
from beamgym.games.scoring import weighted_mean
from beamgym.games.setting import Setting, default_options, load_setting
from beamgym.scenarios.protocol import ScenarioHooks
from beamgym.task import Task


class Entrant(NamedTuple):
    """An agent that is ready to play, and may."""

    agent: Any
    setting: Setting  # as it meets it
    training: Training
    remarks: list[str]


class Trial:
    """It takes its environment, episodes and terms of fitting from a run, whose agent it leaves aside.

    With `has_one_agent`, an agent that says it is fitted goes on learning online in place, on users it has not met.
    """

    def __init__(self, run: Run, has_one_agent: bool = False) -> None:
        self.run = run
        self.has_one_agent = has_one_agent
        checks.integer("seed", run.seed, 0, 2**32 - 1)
        checks.one_of("online", run.online, (False, True))
        if run.survey_size is not None:
            checks.integer("survey_size", run.survey_size)
        if run.online and (run.fit_options or run.survey_size):
            raise ValueError("online there is no survey: leave out the fit options and survey_size")
        if "split" in run.fit_options:
            raise ValueError("agents are always fitted on the train split: leave split out of the fit options")
        self.setting = load_setting(run.env, **{"split": "test", **run.options})
        if run.online and not self.setting.kind.has_online:
            raise ValueError(f"{self.setting.name} has no online evaluation: leave online out")
        self.fit_setting = load_setting(run.env, **run.options | run.fit_options) if run.fit_options else self.setting
        fairness.refuse_leaking_fit(self.fit_setting, self.setting)
        self.episode_count = self.setting.kind.episode_count(self.setting.game(), run.episodes)
        self.episodes = self._draw(None)
        self.spec = self._spec()

    def score(self, run: Run) -> Result:
        """Score the run's agent or, if it has none, the reference of its name."""
        kind = self.setting.kind
        if run.agent is None:
            played = kind.play_reference(self.setting.table, self.setting.game(), self.episodes, run.name)
            return self._result(run, self.setting, played)
        with self.entered(run) as (agent, setting, training, remarks):
            size = stored_bytes(agent)  # before it holds the state of a batch
            played = kind.play(setting.table, setting.game(), self.episodes, run.name, agent, run.online)
            if run.online:
                size = stored_bytes(agent)
        result = self._result(run, setting, played._replace(remarks=remarks + played.remarks))
        return replace(result, training=training, stored_bytes=size, fitted_agent=agent)

    @contextmanager
    def entered(self, run: Run) -> Iterator[Entrant]:
        """The run's agent, or a copy of it if it would be changed. Use it within the block."""
        name = run.name
        with opened_agent(name, run.agent, run.agent_options) as (agent, is_new):
            with as_agent_error(name, "start"):
                is_fitted = fitting.says_it_is_fitted(agent)
                record = fitting.record_of(agent)
            needs_fit = AgentHooks(agent).fit is not None and not is_fitted
            learns_online = run.online and AgentHooks(agent).update is not None
            remarks = []
            if not is_new and learns_online and is_fitted and self.has_one_agent:
                fitting.require_room_for_record(name, agent)
            elif not is_new and (needs_fit or learns_online):
                with as_agent_error(name, "be copied (pass its class, or fit it with beamgym.fit)"):
                    agent = copy.deepcopy(agent)
                if needs_fit:
                    remarks.append("this evaluation fitted a copy, since the object does not say that it is fitted")
            if needs_fit:
                record = fitting.fit_on(name, agent, Task(self.fit_setting, run.seed, run.survey_size, run.online))

            if record:
                self._check(name, agent, record)
            setting = fairness.setting_for(name, agent, record, self.setting)
            training = self._training(record, by="evaluation" if needs_fit else "user" if is_fitted else None)
            remarks += _remarks(training, record)
            if learns_online:
                met = self.setting.table.footprint_of_episodes(setting.rules.split, *self.episodes[:2])
                fitting.keep_record(agent, (record or FitRecord()).after_online(len(self.episodes.keys), met))
                training = replace(training, is_known=training.is_known or not is_fitted)
                training = replace(training, learned_from=training.learned_from or "online")
            yield Entrant(agent, setting, training, remarks)

    def _draw(self, earlier: FitRecord | None) -> Episodes:
        run = self.run
        if not run.online:
            return sampling.draw_episodes(self.setting, self.episode_count, run.seed)
        episodes = sampling.draw_arrivals(self.setting, self.episode_count, run.seed, earlier)
        found = len(episodes.keys)
        if found < self.episode_count and run.episodes is not None and found:
            raise ValueError(
                f"online no user comes twice, and the {self.setting.rules.split} split has only {found:,} new ones: "
                'ask for no more episodes than that, or use split="train", which is the largest'
            )
        return episodes if found else self.episodes  # which are then refused

    def _check(self, name: str, agent: Any, record: FitRecord) -> None:
        fairness.refuse_without_memory(name, agent, record, self.setting)
        if self.run.case:
            fairness.refuse_other_terms(name, record, self.fit_setting, self.run.case)
        if self.run.online and self.has_one_agent and record.met:
            self.episodes = self._draw(record)
        fairness.refuse_known_users(name, record, self.setting, self.episodes, self.run.online)

    def _training(self, record: FitRecord | None, by: str | None) -> Training:
        if record is None:
            return Training(by=by, is_known=False)
        return Training(
            by=by,
            is_known=record.learned_from is None or record.users is not None,
            learned_from=record.learned_from or ("online" if record.online_episodes else None),
            settings=record.as_json() if record.env else None,
            differences=fairness.differences(record, self.setting, self.run.seed),
            seconds=record.seconds,
        )

    def _spec(self) -> RunSpec:
        run = self.run
        setting = self.setting
        usual = describe(default_options(setting.name, setting.scenario)) | {"split": "test"}
        return RunSpec(
            game=setting.game_name,
            scenario=setting.name,
            env=setting.env_id,
            options=setting.options,
            chosen=tuple(name for name, value in setting.options.items() if name != "probes" and value != usual[name]),
            episodes=self.episode_count,
            seed=int(run.seed),
            online=run.online,
            case=run.case,
            agent="",
            family="",
            fit_options={name: self.fit_setting.options.get(name) for name in run.fit_options},
        )

    def _result(self, run: Run, setting: Setting, played: Played) -> Result:
        table = self.setting.table
        scenario = ScenarioHooks(self.setting.scenario)
        metric = setting.kind.scoring.metric
        records = played.records
        groups = statistics.by_group(setting.kind.scoring, records, played.group_names)
        figures = {
            metric.mean: weighted_mean(records)(records[metric.column]),
            **statistics.spread(metric, records, played.extremes),
            **played.figures,
            "worst_group": statistics.worst_group(metric, groups),
            "groups": groups,
            "learning_curve": statistics.learning_curve(metric, records) if run.online else None,
        }
        remarks = list(played.remarks)
        count = len(self.episodes.keys)
        if count < self.episode_count:
            remarks.append(f"only {count:,} episodes, since online no user comes twice")
        if figures[metric.interval] is None:
            remarks.append("no interval, since all its episodes are of one block: hold out two or more")
        result = Result(
            spec=spec_of(run, self.spec),
            game=setting.game(),
            budget=played.budget,
            episode_count=count,
            figures=figures,
            headings=dict(scenario.headings),
            decision_us=played.decision_us,
            remarks=remarks,
            extremes=played.extremes,
            run_id=uuid.uuid4().hex,
            table_id=table.digest,
            credit=table.credit,
            level_unit=table.level_unit,
            site_map=table.site.sketch() if table.site else {},
            records=records,
            group_names=played.group_names,
        )
        if scenario.metrics is not None:
            result.add_metrics(scenario.metrics(result.episodes))
            del result.episodes  # the scenario may have written to it
        return result


def spec_of(run: Run, of_trial: RunSpec) -> RunSpec:
    """The spec of a trial, with the run's agent, or as its reference, which has no fit."""
    name = printable(run.name)
    if run.agent is None:
        return replace(of_trial, agent=name, family=name, is_reference=True, fit_options={})
    return replace(
        of_trial,
        agent=name,
        family=printable(run.family or run.name),
        agent_options=describe(run.agent_options),
        survey_size=describe(run.survey_size),
    )


def _remarks(training: Training, record: FitRecord | None) -> list[str]:
    remarks = []
    if training.by == "user" and training.settings:
        remarks.append(f"fitted earlier, with {training.fitted_with or 'these settings'}")
    if training.by == "user" and not training.is_known:
        remarks.append("fitted earlier, on users that are not known: a leak cannot be ruled out")
    if record and record.earlier_fits:
        remarks.append("fine-tuned: its fit went on from an earlier one")
    if record and record.online_episodes:
        remarks.append(f"it had learned from {record.online_episodes:,} episodes online before these")
    return remarks
