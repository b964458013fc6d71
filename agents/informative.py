"""The public name of `informative_set`, with which your own agent can pick a Set B."""

from beamgym.agents.learning.informative import informative_set

__all__ = ["informative_set"]
