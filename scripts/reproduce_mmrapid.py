"""mmRAPID's test on its own measurements: a few pseudo-random probes in one round, and one of 64 beams named."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import beamgym
from beamgym.agents import FixedSet
from beamgym.agents.informative import informative_set

PUBLISHED_TOP1 = {4: 0.69, 5: 0.80, 6: 0.86}
DAYS = ("20-04-15", "20-04-16", "20-04-20")
TRAINING_ROWS = 20  # for each beam and day
NOT_HEARD_DBM = -100.0


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="your download of mmRAPID, or its data folder")
    parser.add_argument("--probes", default="4,5,6")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=FixedSet.steps)
    given = parser.parse_args(arguments)

    def read(day: str, kind: str) -> np.ndarray:
        name = f"results_awv0_{day}_ext_{kind}.csv"
        if not (path := min(given.folder.expanduser().rglob(name), default=None)):
            parser.error(f"there is no {name} in {given.folder}: give the folder of your download of mmRAPID")
        return np.loadtxt(path, delimiter=",")

    narrow_db = [read(day, "dft") for day in DAYS]
    probes_db = [read(day, "pn") for day in DAYS]
    if list(map(len, narrow_db)) != list(map(len, probes_db)):
        parser.error("a day's two files must have equally many rows: download them again")

    rows = []
    for seed in range(given.seeds):
        data = split(narrow_db, probes_db, np.random.default_rng(seed))
        task = beamgym.Task("measured", seed, **data)
        for probes in map(int, given.probes.split(",")):
            serving = task.serving_beams
            chosen = informative_set(task.train.sweeps_db, probes, serving, among=slice(serving, None), seed=seed)
            sets = {"the first probes": list(range(serving, serving + probes)), "chosen probes": chosen.tolist()}
            for name, set_b in sets.items():
                agent = FixedSet(given.steps, first=set_b)
                episodes = len(data["test_data"])
                result = beamgym.evaluate(
                    agent, "measured", seed=seed, episodes=episodes, probes=[probes], serve="chosen", **data
                )
                rows.append({"probes": probes, "set": name, "Top-1": result.top1, "gap dB": result.mean_gap_db})
    table = pd.DataFrame(rows).pivot_table(index="probes", columns="set")
    table["Top-1", "published"] = table.index.map(PUBLISHED_TOP1)
    print(f"{len(data['data']):,} rows to learn from, and {len(data['test_data']):,} to test on")
    print(table.sort_index(axis=1).round(3).to_string())
    return table


def split(narrow_db: list[np.ndarray], probes_db: list[np.ndarray], rng: np.random.Generator) -> dict[str, Any]:
    """The options of `measured`. A beam's rows are kept if it is best often enough on every day."""
    best_beams = [day.argmax(axis=1) for day in narrow_db]
    counts = np.array([np.bincount(best, minlength=narrow_db[0].shape[1]) for best in best_beams])
    best = np.concatenate(best_beams)
    day = np.repeat(np.arange(len(counts)), counts.sum(axis=1))
    rows = rng.permutation(np.flatnonzero(counts.min(axis=0)[best] >= TRAINING_ROWS))
    trains = pd.Series(rows).groupby([day[rows], best[rows]]).cumcount() < TRAINING_ROWS
    train = rng.permutation(rows[trains])
    test = np.sort(rows[~trains])
    narrow = np.vstack(narrow_db)
    probes = np.vstack(probes_db)
    return {
        "data": narrow[train],
        "probing_data": probes[train],
        "test_data": narrow[test],
        "test_probing_data": probes[test],
        "floor_db": NOT_HEARD_DBM,
    }


if __name__ == "__main__":
    main()
