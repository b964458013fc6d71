"""What the evaluator needs of a game. Each game has one subclass of `Kind`."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from numpy.typing import NDArray

from beamgym.games.rules import Rules
from beamgym.games.scoring import Budget, Records, Scoring
from beamgym.games.spec import Game
from beamgym.hooks import Hook, Hooks
from beamgym.tables.table import SweepTable


class AgentHooks(Hooks):
    """The members that `beamgym.Agent` describes."""

    act = Hook[Any](None)
    fit = Hook[Any](None)
    fitted = Hook[Any](None)
    fitted_on = Hook[Any](None)
    reset = Hook[Any](None)
    update = Hook[Any](None)
    ranking = Hook[Any](None)
    ranks_by_level = Hook(False)
    set_b = Hook[Any](None)
    one_shot = Hook(False)
    steers = Hook(False)
    codebook = Hook[NDArray | None](None)
    probing_codebook = Hook[NDArray | None](None)


class Episodes(NamedTuple):
    """Those that all agents of an evaluation meet, in order."""

    keys: NDArray
    users: NDArray  # empty where the key alone decides
    weights: NDArray

    def part(self, which: slice | NDArray) -> Episodes:
        users = self.users[which] if len(self.users) else self.users
        return Episodes(self.keys[which], users, self.weights[which])


class Played(NamedTuple):
    """What came of an agent's episodes.

    The records have the metric's column, and `episode`, `key`, `weight`, `block` and `groups`, which has a column of
    booleans for each of the `group_names`. With `position` they get a map, and with `slot` a plot over time.
    Where an episode has many users, `arrival` numbers them.
    """

    records: Records
    group_names: list[str]
    budget: Budget
    figures: dict[str, Any]  # besides the statistics of the metric
    extremes: tuple[float, float]  # what intervals allow the metric of one unseen episode to be
    remarks: list[str]
    decision_us: float | None = None


class Kind(ABC):
    """A kind of game: its rules, how an agent plays it, and how that is scored."""

    rules: type[Rules] = Rules
    scoring: Scoring
    has_online = True  # an online evaluation needs users who come only once

    def spec(self, table: SweepTable, rules: Rules, steers: bool) -> Game:
        """What an agent is told."""
        return Game.of(table, rules, steers)

    @abstractmethod
    def draws_users(self, game: Game) -> bool:
        """Whether an episode is one user of the table. If not, its key alone decides who comes."""

    @abstractmethod
    def episode_count(self, game: Game, asked: int | None) -> int:
        """The count that was asked for, or else the usual one. It refuses one that is too large to record."""

    @abstractmethod
    def play(self, table: SweepTable, game: Game, episodes: Episodes, name: str, agent: Any, online: bool) -> Played:
        """Play an agent that is ready. Online, it may learn from what it meets."""

    def references(self, table: SweepTable) -> list[str]:
        """The rows that every comparison on this table has. They may know the truth."""
        return list(self.scoring.references)

    @abstractmethod
    def play_reference(self, table: SweepTable, game: Game, episodes: Episodes, name: str) -> Played:
        """Play one of the `references`."""
