"""What learned probes reach, and what they owe it to: the table of docs/probing.md.

Give the beginnings of some rows' titles to run only those.
"""

import sys
from typing import Any

import numpy as np

import beamgym
from beamgym import agents
from beamgym.scenarios.deployment import open_site

EPISODES = 10_000
FIELD = {"holdout": "blocks", "ue_antenna": "directional", "blockage": True, "noise_db": 2, "power_dbm": -9}
CASES: dict[str, dict[str, Any]] = {
    "6, named": {"probes": [6], "serve": "chosen"},
    "4+2": {"probes": [4, 2]},
    "unseen streets, 6+4": {"probes": [6, 4], "holdout": "blocks"},
    "field, 8+4": {"probes": [8, 4], **FIELD},
    "Florence, 4+2": {"probes": [4, 2], "site": "florence"},
}
HEADLINE = "`learned-probes`"
TURNED = "panels turned 10° after the fit"
# The agent, its options, the environment's, and how many seeds it gets.
ROWS: dict[str, tuple[str, dict[str, Any], dict[str, Any], int]] = {
    HEADLINE: ("learned-probes", {}, {}, 3),
    "3-bit phases": ("learned-probes", {"bits": 3}, {}, 3),
    "one AP a probe": ("learned-probes", {"joint": False}, {}, 1),
    "probes not learned": ("learned-probes", {"learn_probes": False}, {}, 1),
    "NR reports of 4 beams": ("learned-probes", {}, {"reports": "nr", "reported": 4}, 1),
    "`hierarchical`": ("hierarchical", {}, {}, 3),
    "`compressive`": ("compressive", {}, {}, 3),
    "`fixed`, narrow beams": ("fixed", {}, {}, 1),
    "`bayes`, narrow beams": ("bayes", {}, {}, 3),
}


def gaps_db(title: str, case: dict[str, Any], seed: int) -> dict[str, float]:
    """The mean gap of one fit; for the headline, also after the panels are turned."""
    name, agent_options, rules, _ = ROWS[title]
    options = case | rules
    agent = beamgym.fit(agents.make(name, **agent_options), "dmimo", seed=seed, **options)
    tests = {title: options}
    if title == HEADLINE:
        turned_deg = np.degrees(open_site(options.get("site", "munich")).ap_azimuths_rad) + 10
        tests[TURNED] = options | {"ap_azimuth_deg": turned_deg}
    return {
        row: beamgym.evaluate(agent, "dmimo", seed=seed, episodes=EPISODES, **test).mean_gap_db
        for row, test in tests.items()
    }


def main(wanted: list[str]) -> None:
    print("| |", " | ".join(CASES), "|")
    print("|---" * (len(CASES) + 1) + "|")
    for title, (*_, seeds) in ROWS.items():
        if wanted and not title.strip("`").startswith(tuple(wanted)):
            continue
        columns = []
        for heading, case in CASES.items():
            if heading.startswith("unseen"):
                columns.append([gaps_db(title, case | {"split_seed": seed}, seed) for seed in range(3)])
            else:
                columns.append([gaps_db(title, case, seed) for seed in range(seeds)])
        for row in columns[0][0]:
            means_db = (np.mean([run[row] for run in column]) for column in columns)
            print(f"| {row} |", " | ".join(f"{mean_db:.2f}" for mean_db in means_db), "|", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
