"""Gap against probes in two rounds and with a report after each, and the probes that each agent needs for 1 dB."""

import argparse

import numpy as np
import pandas as pd

import beamgym

AGENTS = "random,coarse-to-fine,cgan,mf,rf,knn,fixed,bayes"
TARGET_DB = 1.0


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", default=AGENTS)
    parser.add_argument("--probes", default="4,8,16,32", help="even totals")
    parser.add_argument("--episodes", type=int, default=1000)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--out", default="beamgym-results/curves")
    given = parser.parse_args(arguments)
    totals = [int(total) for total in given.probes.split(",")]
    two_rounds = [[total // 2, total // 2] for total in totals]
    schedules = [*two_rounds, *totals]
    runs = beamgym.grid("dmimo", given.agents.split(","), {"probes": schedules}, episodes=given.episodes)
    comparison = beamgym.run_grid(runs, given.out, jobs=given.jobs)
    comparison.save(given.out, "python scripts/curves.py")

    table = comparison.table.query("agent != 'exhaustive'")
    table = table.assign(reports=np.where(table["schedule"].str.contains("+", regex=False), "2 rounds", "each probe"))
    gaps_db = table.pivot_table("mean_gap_db", ["reports", "agent"], "probes", sort=False)
    gaps_db["probes for 1 dB"] = [probes_needed(row) for _, row in gaps_db.iterrows()]
    print(gaps_db.round(2).to_string())
    print(f"exhaustive: {comparison['exhaustive'].mean_gap_db:.2f} dB")
    return gaps_db


def probes_needed(gaps_db: pd.Series) -> str:
    """Where the curve crosses the target, with log gap taken as linear in probes between the points."""
    probes = gaps_db.index.to_numpy(int)
    logs = np.log(gaps_db.to_numpy().clip(1e-3) / TARGET_DB)
    if not (logs <= 0).any():
        return f"over {probes[-1]}"
    at = int((logs <= 0).argmax())
    if at == 0:
        return f"at most {probes[0]}"
    crossing = np.interp(0, logs[[at, at - 1]], probes[[at, at - 1]])
    return f"{np.ceil(crossing):.0f}"


if __name__ == "__main__":
    main()
