"""Pools the runs that differ only in their seeds, `seed` and `split_seed`, into one result each."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from beamgym.describing import digest
from beamgym.evaluation.metrics import spread, worst_group
from beamgym.report.scores import SEEDS, Scores

_NOT_AVERAGED = ("options", "agent_options", "fitted_on")


def pooled[Kind: Scores](results: Sequence[Kind]) -> list[Kind]:
    """In the order of each pool's first run."""
    pools: dict[str, list[list[Kind]]] = defaultdict(list)
    ordered: list[list[Kind]] = []
    for run in _with_splits_joined(results):
        fit = _without("seed", run.fitted_with)  # a saved agent keeps the seed of its fit
        setting = [run.scenario, run.table_id, run.agent, run.agent_options, run.schedule, fit, run.episode_count]
        alike = pools[repr([*setting, run.group_names, list(run.records)])]
        pool = next((each for each in alike if all(set(run.seeds).isdisjoint(member.seeds) for member in each)), [])
        if not pool:  # it is the first, or repeats a seed and so tells nothing new
            alike.append(pool)
            ordered.append(pool)
        pool.append(run)
    return [_pool(sorted(pool, key=lambda run: run.seeds)) if len(pool) > 1 else pool[0] for pool in ordered]


def _with_splits_joined[Kind: Scores](results: Sequence[Kind]) -> list[Kind]:
    """Give one title to the splits of one scenario, unless a split stands for several tables."""
    tables: dict[str, set[tuple[int, str]]] = defaultdict(set)
    for run in results:
        tables[_without("split_seed", run.scenario)].add((run.options["split_seed"], run.table_id))

    def joined(run: Kind) -> Kind:
        title = _without("split_seed", run.scenario)
        splits, table_ids = zip(*sorted(tables[title]), strict=True)
        if not 1 < len(splits) == len(set(splits)):
            return run
        return replace(run, scenario=f"{title} split_seed={_listed(splits)}", table_id=digest(table_ids))

    return [joined(run) for run in results]


def _pool[Kind: Scores](runs: list[Kind]) -> Kind:
    records = {name: np.concatenate([run.records[name] for run in runs]) for name in runs[0].records}
    records["weight"] = records["weight"] / len(runs)
    seeds = dict(zip(SEEDS, np.transpose([run.seeds[0] for run in runs]), strict=True))
    records |= {name: each.repeat(len(runs[0].records["key"])) for name, each in seeds.items()}
    row = _mean([run.row for run in runs]) | {name: getattr(runs[0], name) for name in _NOT_AVERAGED}
    for name, group in row["groups"].items():
        members = records["groups"][:, runs[0].group_names.index(name)]
        group |= {"share": float(np.average(members, weights=records["weight"])), "games": int(members.sum())}
    varied = [f"{name} {_listed(np.unique(each))}" for name, each in seeds.items() if np.ptp(each)]
    remarks = [f"pools {len(runs)} runs, of {' and '.join(varied)}", *(each for run in runs for each in run.remarks)]
    row |= spread(records, max(run.stake_db for run in runs)) | {
        "episode_count": sum(run.episode_count for run in runs),
        "worst_group": worst_group(row["groups"]),
        "fitted_with": _without("seed", runs[0].fitted_with),
        "remarks": list(dict.fromkeys(remarks)),
        "run_id": digest([run.run_id for run in runs]),
    }
    return type(runs[0]).from_row(row, records, runs[0].group_names, runs[0].site_map)


def _mean(values: list[Any]) -> Any:
    """The mean of each figure over the runs that have it, however deep it lies. Of anything else, the first."""
    given = [value for value in values if value is not None]
    first = given[0] if given else None
    if isinstance(first, dict):
        names = dict.fromkeys(name for each in given for name in each)
        return {name: _mean([each.get(name) for each in given]) for name in names}
    if isinstance(first, list):
        return [_mean(list(entries)) for entries in zip(*given, strict=False)]
    return float(np.mean(given)) if isinstance(first, float) else first


def _without(option: str, assignments: str) -> str:
    return re.sub(rf"(^| ){option}=\d+(?= |$)", "", assignments).strip()


def _listed(seeds: Any) -> str:
    return ",".join(map(str, seeds))
