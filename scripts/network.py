"""The tables of docs/results/network.md. Name parts to run only those: loads, parts, imputers, tuning."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

import beamgym
from beamgym import agents
from beamgym.agents.network.sweeping import in_turn
from beamgym.games.network.spec import Seats

SITES = ("munich", "florence")
CASES: dict[str, dict[str, Any]] = {
    "light (load 5)": {"load": 5},
    "default (load 20)": {},
    "overloaded (load 50)": {"load": 50},
    "70% in a hotspot (load 10)": {"hotspot": 0.7, "load": 10},
    "fading, faults, NR's reports": {"bandwidth_mhz": 100, "phase_error_deg": 20, "gain_error_db": 1, "reports": "nr"},
}


class Unimputed:
    """Takes a beam that was not heard to carry nothing. The slight differences left keep the order of probing."""

    def fit(self, sweeps_db: NDArray) -> None:
        self.silent_db = 10 * np.log(np.exp((sweeps_db - sweeps_db.max(axis=1, keepdims=True)) / 10).mean(axis=0)) - 150

    def transform(self, rows_db: NDArray) -> NDArray:
        return np.where(np.isnan(rows_db), self.silent_db, rows_db)


class EachAlone(agents.Coordinated):
    """Imputes and probes alike, and serves as `sweeping` does."""

    def serve(self, seats: Seats, levels_db: NDArray) -> tuple[NDArray, NDArray]:
        reporting = seats._replace(seated=seats.waited > 0)
        turns = seats.slot[:, None].repeat(self._game.aps, axis=1)
        return in_turn(self._game, reporting, levels_db[reporting.seated[seats.seated]], turns)


def figures(result: beamgym.Result) -> str:
    dropped = f", {result.dropped_share:.0%} dropped" if result.dropped_share >= 0.005 else ""
    return f"{result.mean_throughput:.2f} / {result.p5_throughput:.2f}{dropped}"


def by_site(named: dict[str, Any], **options: Any) -> None:
    comparisons = [beamgym.compare(named, "network", site=site, **options) for site in SITES]
    for name in (*named, "genie"):
        print(f"| {name} |", " | ".join(figures(each[name]) for each in comparisons), "|", flush=True)


def loads() -> None:
    for title, options in CASES.items():
        for site in SITES:
            comparison = beamgym.compare(["sweeping", "coordinated"], "network", site=site, **options)
            print(f"| {title} | {site} |", " | ".join(map(figures, comparison)), "|", flush=True)


def parts() -> None:
    by_site({"coordinated, not imputed": agents.Coordinated(Unimputed()), "imputed, each AP alone": EachAlone()})


def imputers() -> None:
    by_site({name: agents.Coordinated(name) for name in ("rf", "mf", "cgan")})


def tuning() -> None:
    """The options of sweeping, on validation users."""
    by_site(
        {
            f"{beams} beams, 1 in {period}": agents.Sweeping(beams, period)
            for beams in (5, 8, 12)
            for period in (5, 8, 16)
        },
        split="val",
        episodes=6,
    )


if __name__ == "__main__":
    for part in (loads, parts, imputers, tuning):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
