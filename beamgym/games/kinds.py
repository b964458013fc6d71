"""Every game, by the name that the registry and stored results know it by."""

from beamgym.games.kind import Kind
from beamgym.games.search.kind import Search

KINDS: dict[str, Kind] = {"search": Search()}
