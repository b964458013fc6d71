"""The figures of scout in docs/results/agents.md. Name parts to run only those: shipped, baselines, cities, cell."""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

import beamgym
from beamgym import agents

SITES = ("munich", "florence", "etoile", "san-francisco")
FADING: dict[str, Any] = {"bandwidth_mhz": 100}
EPISODES = 6000
STEERED = {"probes": [4, 4, 4]}
UNSTEERED: dict[str, Any] = {"probes": [8, 4]}
CASES: dict[str, dict[str, Any]] = {
    "4+4+4": STEERED,
    "8+4": UNSTEERED,
    "4+4, named": {"probes": [4, 4], "serve": "chosen"},
    "4+4+2": {"probes": [4, 4, 2]},
    "4+4+4, NR's reports": STEERED | {"reports": "nr"},
    "4+4+4, 20° and 1 dB of faults": STEERED | {"phase_error_deg": 20, "gain_error_db": 1},
}


def gap_db(agent: Any, site: str, options: dict[str, Any]) -> float:
    return beamgym.evaluate(agent, "dmimo", site=site, episodes=EPISODES, **FADING | options).mean_gap_db


def show(title: str, gaps_db: Iterable[float]) -> None:
    gaps_db = list(gaps_db)
    print(f"| {title} |", " | ".join(f"{each:.2f}" for each in [*gaps_db, np.mean(gaps_db)]), "|", flush=True)


def shipped() -> None:
    for title, options in CASES.items():
        show(title, (gap_db("scout", site, options) for site in SITES))


def baselines() -> None:
    """With a survey of the site. They start with 8 fixed probes, so they are fitted for 8+4."""
    for name in ("bayes", "fixed", "learned-probes"):
        on_site = {site: beamgym.fit(name, "dmimo", site=site, **FADING | UNSTEERED) for site in SITES}
        show(f"{name} on the site", (gap_db(on_site[site], site, STEERED) for site in SITES))


def cities() -> None:
    """Short trainings on as many users in all."""
    for count, users in ((1, 2000), (10, 200), (200, 10)):
        agent = beamgym.fit(agents.Scout(steps=1500), "cities", cities=count, users=users)
        show(f"{count} cities", (gap_db(agent, site, STEERED) for site in SITES))


def cell() -> None:
    options: dict[str, Any] = {"probes": [2, 2, 2, 2], "serve": "chosen"}
    print(beamgym.compare({"scout": beamgym.fit("scout", "cell", **options)}, "cell", episodes=10_000, **options))


if __name__ == "__main__":
    for part in (shipped, baselines, cities, cell):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
