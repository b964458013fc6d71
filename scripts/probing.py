"""What learned probes owe their gap to, on Munich with 4+2 probes: the figures in docs/results/agents.md."""

from typing import Any

import numpy as np

import beamgym
from beamgym.agents import LearnedProbes
from beamgym.scenarios.deployment import open_site

GAME: dict[str, Any] = {"probes": [4, 2]}
VARIANTS: dict[str, dict[str, Any]] = {
    "3-bit phases": {"bits": 3},
    "one AP a probe": {"joint": False},
    "probes not learned": {"learn_probes": False},
}


def show(title: str, agent: LearnedProbes, **options: Any) -> None:
    result = beamgym.evaluate(agent, "dmimo", episodes=10_000, **GAME, **options)
    print(f"{title}: {result.mean_gap_db:.2f} dB", flush=True)


def main() -> None:
    agent = beamgym.fit(LearnedProbes(), "dmimo", **GAME)
    show("as it is", agent)
    turned_deg = np.degrees(open_site("munich").ap_azimuths_rad) + 10
    show("panels turned 10° after the fit", agent, ap_azimuth_deg=turned_deg)
    for title, options in VARIANTS.items():
        show(title, LearnedProbes(**options))


if __name__ == "__main__":
    main()
