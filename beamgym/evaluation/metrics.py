"""Figures from records, each weighted back to the population."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from beamgym.evaluation.runner import Records

OUTAGE_DB = 10.0
_PERCENTILES = (5, 50, 90, 95, 99)
_TOP_K = (1, 2, 4, 8, 16)
_RESAMPLES = 1000


def summarise(records: Records, group_names: list[str]) -> dict[str, Any]:
    gap_db, weights, rates = records["gap_db"], records["weight"], records.get("rate_bps_hz")

    def mean(values: NDArray | None, among: NDArray | slice = slice(None)) -> Any:
        return None if values is None else float(np.average(values[among], weights=weights[among]))

    members = {name: column for name, column in zip(group_names, records["groups"].T, strict=True) if column.any()}
    groups = {
        name: {
            "share": mean(among),
            "games": int(among.sum()),
            "mean_gap_db": mean(gap_db, among),
            "rate_bps_hz": mean(rates, among),
        }
        for name, among in members.items()
    }
    percentiles_db = np.percentile(gap_db, _PERCENTILES, weights=weights, method="inverted_cdf")
    summary = {
        "mean_gap_db": mean(gap_db),
        "mean_gap_interval_db": interval(gap_db, records),
        "gap_percentiles_db": dict(zip(map(str, _PERCENTILES), percentiles_db.tolist(), strict=True)),
        "top1": mean(gap_db <= 0),
        "within_1db": mean(gap_db <= 1),
        "top_k": {str(k): mean(records["rank"] <= k) for k in _TOP_K} if "rank" in records else None,
        "rate_bps_hz": mean(rates),
        "worst_group": max(groups, key=lambda name: groups[name]["mean_gap_db"], default=None),
        "groups": groups,
    }
    if rates is not None and len(groups) > 1 and all(name.startswith("region-") for name in groups):
        majority = max(groups, key=lambda name: groups[name]["share"])
        summary["minority_rate_bps_hz"] = mean(rates, ~members[majority])
        summary["worst_region_rate_bps_hz"] = min(group["rate_bps_hz"] for group in groups.values())
    if "slot" in records:
        for name, among in members.items():
            groups[name]["outage_share"] = mean(gap_db > OUTAGE_DB, among)
        summary |= _tracking(records)
    return summary


def interval(values: NDArray, records: Records) -> list[float] | None:
    """A 95% interval of the weighted mean, bootstrapped over blocks: users, held-out blocks or routes."""
    block = np.unique(records["block"], return_inverse=True)[1]
    totals = np.stack([np.bincount(block, values * records["weight"]), np.bincount(block, records["weight"])])
    blocks = totals.shape[1]
    if blocks < 2:
        return None
    rng = np.random.default_rng(0)
    sums = np.array(
        [totals @ np.bincount(rng.integers(blocks, size=blocks), minlength=blocks) for _ in range(_RESAMPLES)]
    )
    return np.percentile(sums[:, 0] / sums[:, 1], [2.5, 97.5]).tolist()


def _tracking(records: Records) -> dict[str, Any]:
    slots = records["slot"].max() + 1
    outage, beam, ap = (
        a.reshape(-1, slots) for a in (records["gap_db"] > OUTAGE_DB, records["served_beam"], records["served_ap"])
    )
    outages = (np.diff(outage.astype(int), axis=1, prepend=0) == 1).sum()
    return {
        "outage_share": float(outage.mean()),
        "recovery_slots": float(outage.sum() / outages) if outages else None,
        "beam_switches_per_slot": float((np.diff(beam) != 0).mean()) if slots > 1 else None,
        "ap_switches_per_slot": float((np.diff(ap) != 0).mean()) if slots > 1 else None,
    }
