"""Pools the runs that differ only in `seed` and `split_seed` into one result each. A pool is whole, or left out."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from beamgym.describing import digest
from beamgym.evaluation import statistics
from beamgym.evaluation.result import Failure, Result
from beamgym.games.scoring import weighted_mean


def pooled(results: Sequence[Result], failed: Sequence[Failure]) -> list[Result]:
    """In the order of each pool's first run."""
    broken = {(failure.spec.pool_key, failure.budget) for failure in failed}
    mixed = _settings_with_several_tables(results)
    pools: dict[str, list[list[Result]]] = defaultdict(list)
    ordered: list[list[Result]] = []
    for run in results:
        if (run.spec.pool_key, run.budget) in broken:
            continue
        table_id = run.table_id if run.spec.setting_key in mixed else None
        fit = run.training.without_seeds().differences
        alike = pools[repr([run.spec.pool_key, run.budget, table_id, fit, run.group_names, list(run.records)])]
        pool = next((each for each in alike if all(set(run.seeds).isdisjoint(member.seeds) for member in each)), [])
        if not pool:  # it is the first, or repeats a seed and so tells nothing new
            alike.append(pool)
            ordered.append(pool)
        pool.append(run)
    return [_pool(sorted(pool, key=lambda run: run.seeds)) if len(pool) > 1 else pool[0] for pool in ordered]


def _settings_with_several_tables(results: Sequence[Result]) -> set[str]:
    """Those in which one split stands for other users in other runs, as when a file has changed between them."""
    tables: dict[tuple[str, int], set[str]] = defaultdict(set)
    for run in results:
        tables[run.spec.setting_key, run.spec.options["split_seed"]].add(run.table_id)
    return {setting for (setting, _), table_ids in tables.items() if len(table_ids) > 1}


def _pool(runs: list[Result]) -> Result:
    first = runs[0]
    records = {name: np.concatenate([run.records[name] for run in runs]) for name in first.records}
    records["weight"] = records["weight"] / len(runs)
    varied = []
    for name, seeds in zip(statistics.SEEDS, np.transpose([run.seeds[0] for run in runs]), strict=True):
        records[name] = seeds.repeat([len(run.records["key"]) for run in runs])
        if np.ptp(seeds):
            varied.append(f"{name} {','.join(map(str, np.unique(seeds)))}")
    remarks = [f"pools {len(runs)} runs, of {' and '.join(varied)}", *(each for run in runs for each in run.remarks)]

    extremes = (min(run.extremes[0] for run in runs), max(run.extremes[1] for run in runs))
    figures = _mean([run.figures for run in runs]) | statistics.spread(first.metric, records, extremes)
    for name, group in figures["groups"].items():
        is_member = records["groups"][:, first.group_names.index(name)]
        group |= {"share": weighted_mean(records)(is_member), "games": int(is_member.sum())}
    figures["worst_group"] = statistics.worst_group(first.metric, figures["groups"])

    table_ids = sorted({run.table_id for run in runs})
    return replace(
        first,
        records=records,
        figures=figures,
        extremes=extremes,
        metrics=_mean([run.metrics for run in runs]),
        episode_count=sum(run.episode_count for run in runs),
        training=replace(first.training.without_seeds(), seconds=_mean([run.training.seconds for run in runs])),
        decision_us=_mean([run.decision_us for run in runs]),
        stored_bytes=max((run.stored_bytes for run in runs), key=lambda size: size or 0),
        remarks=list(dict.fromkeys(remarks)),
        run_id=digest([run.run_id for run in runs]),
        table_id=digest(repr(table_ids)) if len(table_ids) > 1 else first.table_id,
        references=[],
        fitted_agent=None,
    )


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
