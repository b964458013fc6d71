"""The built-in agents. Each uses only what an outside agent could use."""

from dataclasses import fields
from typing import Any

from beamgym import checks
from beamgym.agents import informative as informative
from beamgym.agents.bayes.agent import Bayes
from beamgym.agents.coarse_to_fine import CoarseToFine
from beamgym.agents.codebooks.direct import Direct
from beamgym.agents.codebooks.imbalanced import ImbalancedLearning, SelfSupervised
from beamgym.agents.codebooks.learner import DFT, CodebookLearner
from beamgym.agents.directed import DirectedSearch, RandomSearch
from beamgym.agents.fixed import FixedSet
from beamgym.agents.imputers.cgan import ConditionalGAN
from beamgym.agents.imputers.miss_forest import MissForest
from beamgym.agents.imputers.neighbours import NearestNeighbours
from beamgym.agents.imputers.random_forest import RandomForest
from beamgym.agents.lookup import Lookup
from beamgym.agents.network.coordinated import Coordinated
from beamgym.agents.network.sweeping import Sweeping
from beamgym.agents.position import Position
from beamgym.agents.ppo.agent import PPO
from beamgym.agents.probing.learned import LearnedProbes
from beamgym.agents.probing.matched import Compressive, Hierarchical
from beamgym.agents.sb3 import SB3Agent
from beamgym.agents.scout.agent import Scout
from beamgym.agents.trackers import Hold, Neighbours

__all__ = [
    "BUILT_IN",
    "DFT",
    "PPO",
    "Bayes",
    "CoarseToFine",
    "CodebookLearner",
    "Compressive",
    "ConditionalGAN",
    "Coordinated",
    "Direct",
    "DirectedSearch",
    "FixedSet",
    "Hierarchical",
    "Hold",
    "ImbalancedLearning",
    "LearnedProbes",
    "Lookup",
    "MissForest",
    "NearestNeighbours",
    "Neighbours",
    "Position",
    "RandomForest",
    "RandomSearch",
    "SB3Agent",
    "Scout",
    "SelfSupervised",
    "Sweeping",
    "default_options",
    "make",
]

BUILT_IN: dict[str, type] = {
    "random": RandomSearch,
    "rf": RandomForest,
    "mf": MissForest,
    "cgan": ConditionalGAN,
    "knn": NearestNeighbours,
    "dft": DFT,
    "nn": SelfSupervised,
    "il": ImbalancedLearning,
    "direct": Direct,
    "fixed": FixedSet,
    "coarse-to-fine": CoarseToFine,
    "lookup": Lookup,
    "position": Position,
    "bayes": Bayes,
    "hierarchical": Hierarchical,
    "compressive": Compressive,
    "learned-probes": LearnedProbes,
    "scout": Scout,
    "ppo": PPO,
    "hold": Hold,
    "neighbours": Neighbours,
    "sweeping": Sweeping,
    "coordinated": Coordinated,
}
_SEARCH_OPTIONS: dict[str, dict[str, Any]] = {  # of the directed search around each imputer
    "rf": {"first": "random"},
    "mf": {"first": "random", "fit_on": "masked", "oversample": 2},
    "cgan": {"first": "random"},
    "knn": {"first": "random"},
}


def default_options(name: str) -> dict[str, Any]:
    """Look up a built-in agent's options.

    Args:
        name: Its name in `BUILT_IN`.

    Returns:
        Each option's default.

    Example:
        >>> default_options("coarse-to-fine")
        {'slope_db': 6.0}
    """
    checks.known("agent", [name], BUILT_IN)
    own = {each.name: each.default for each in fields(BUILT_IN[name]) if each.init}
    return own | _SEARCH_OPTIONS.get(name, {})


def make(name: str, **options: Any) -> Any:
    """Make a built-in agent.

    Args:
        name: Its name in `BUILT_IN`.
        options: Its options, as `default_options` lists them.

    Returns:
        A new agent that is not yet fitted.

    Example:
        >>> make("rf", trees=100).imputer.trees
        100
    """
    checks.known(f"{name} option", options, default_options(name))
    if name not in _SEARCH_OPTIONS:
        return BUILT_IN[name](**options)
    search = {option: options.pop(option, default) for option, default in _SEARCH_OPTIONS[name].items()}
    return DirectedSearch(BUILT_IN[name](**options), **search)
