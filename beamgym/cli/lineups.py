"""What `beamgym evaluate` runs when it is given no environment, or no agents."""

from typing import TYPE_CHECKING

from beamgym.registry import game_of, opened_scenario

if TYPE_CHECKING:
    from beamgym.scenarios.protocol import Lineup

MAIN_JOB = ("dmimo", "cell")
_SEARCHERS = ("random", "rf", "mf", "cgan", "knn", "lookup", "coarse-to-fine", "bayes", "fixed")
_LINEUPS: dict[str, Lineup] = {
    "dmimo": [(_SEARCHERS, (16, 16)), (("learned-probes",), (4, 2)), (("bayes",), 8), (("scout",), (4, 4, 4))],
    "cell": [(("dft", "nn", "il", "direct"), (16,))],
    "tracking": [(("random", "hold", "neighbours", "bayes"), 4)],
    "network": [(("sweeping", "coordinated"), ())],
}


def lineup(name: str, scenario: object) -> Lineup:
    """The standard agents of a scenario, as pairs of names and probes. One of a user's may give its own."""
    from beamgym.scenarios.protocol import ScenarioHooks

    hooks = ScenarioHooks(scenario)
    return (
        hooks.lineup
        or _LINEUPS.get(name)
        or _LINEUPS.get(game_of(name))
        or [(_SEARCHERS, hooks.defaults.get("probes", (4, 4)))]
    )


def played_agent(env: str) -> str:
    """The agent that `beamgym play` shows unless another is named."""
    with opened_scenario(env) as (name, _):
        return "coordinated" if game_of(name) == "network" else "bayes"
