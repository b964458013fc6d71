"""What learned probes owe their gap to, on Munich with 4+2 probes: a table of docs/results/agents.md."""

from typing import Any

import numpy as np
import pandas as pd

import beamgym
from beamgym.agents import LearnedProbes
from beamgym.scenarios.deployment import open_site

GAME: dict[str, Any] = {"probes": [4, 2]}
SEEDS = (0, 1, 2)
VARIANTS: dict[str, dict[str, Any]] = {
    "as it is": {},
    "3-bit phases": {"bits": 3},
    "one AP a probe": {"joint": False},
    "probes not learned": {"learn_probes": False},
}


def gap_db(agent: LearnedProbes, seed: int, **options: Any) -> float:
    return beamgym.evaluate(agent, "dmimo", seed=seed, episodes=10_000, **GAME, **options).mean_gap_db


def gaps_db(seed: int) -> dict[str, float]:
    fits = {}
    for title, options in VARIANTS.items():
        fits[title] = beamgym.fit(LearnedProbes(**options), "dmimo", seed=seed, **GAME)
    row = {title: gap_db(agent, seed) for title, agent in fits.items()}
    turned_deg = np.degrees(open_site("munich").ap_azimuths_rad) + 10
    row["panels turned 10° after the fit"] = gap_db(fits["as it is"], seed, ap_azimuth_deg=turned_deg)
    return row


if __name__ == "__main__":
    table = pd.DataFrame({f"seed {seed}": gaps_db(seed) for seed in SEEDS})
    print(table.assign(mean=table.mean(axis=1)).round(2).to_string())
