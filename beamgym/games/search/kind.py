"""The search as the evaluator sees it."""

from typing import Any

import numpy as np

from beamgym import checks
from beamgym.games.kind import Episodes, Kind, Played
from beamgym.games.scoring import Budget, Records, weighted_mean
from beamgym.games.search import playing
from beamgym.games.search.player import Player
from beamgym.games.search.scoring import SearchScoring, figures
from beamgym.games.spec import Game
from beamgym.tables.table import SweepTable

_MAX_RECORDED_PROBES = 2**30
_USUAL_USERS = 2000
_USUAL_ROUTES = 200
_UNHEARD_SHARE_TO_REMARK = 0.05


class Search(Kind):
    """One user's search for its best beam, or a moving user's searches from slot to slot."""

    scoring = SearchScoring()

    def draws_users(self, game: Game) -> bool:
        return not game.observation.memory

    def episode_count(self, game: Game, asked: int | None) -> int:
        if asked is None:
            asked = _USUAL_USERS if self.draws_users(game) else _USUAL_ROUTES
        count = checks.integer("episodes", asked)
        if count * game.slots * game.probes > _MAX_RECORDED_PROBES:
            raise ValueError(
                f"{count:,} episodes × {game.slots:,} slots × {game.probes:,} probes is past the limit of "
                "2³⁰ recorded probes: lower one of them"
            )
        return count

    def play(self, table: SweepTable, game: Game, episodes: Episodes, name: str, agent: Any, online: bool) -> Played:
        player = Player(name, agent, table, game)
        records, group_names = playing.play(table, game, episodes, player, online)
        played = _played(records, group_names, game, game.rounds, _blind_gap_db(table, game))
        return played._replace(decision_us=player.deciding_s / player.decisions * 1e6)

    def references(self, table: SweepTable) -> list[str]:
        return ["exhaustive"] if table.channels is None else ["exhaustive", "egc"]

    def play_reference(self, table: SweepTable, game: Game, episodes: Episodes, name: str) -> Played:
        if name == "exhaustive":
            records, group_names = playing.sweep_exhaustively(table, game, episodes)
            return _played(records, group_names, game, (game.serving_beams,), 3 * game.noise_db)
        records, group_names = playing.combine_with_equal_gain(table, game, episodes)
        played = _played(records, group_names, game, (), 0.0)
        played.figures["overhead_reduction"] = None  # it is no search
        return played


def _played(records: Records, group_names: list[str], game: Game, rounds: tuple[int, ...], worst_db: float) -> Played:
    remarks = []
    unheard = weighted_mean(records)(records["best_db"] <= np.float32(game.floor_db))
    if unheard > _UNHEARD_SHARE_TO_REMARK:
        remarks.append(f"{unheard:.0%} of the episodes hear nothing above the floor, and count as a gap of 0")
    return Played(records, group_names, Budget.of(rounds), figures(records, game), (0.0, worst_db), remarks)


def _blind_gap_db(table: SweepTable, game: Game) -> float:
    """The mean gap of a beam that is taken at random."""
    users = table.users(game.rules.split)
    users = users[:: len(users) // 1000 + 1]
    sweeps_db = np.maximum(table.sweeps_db[users, : table.serving_beams], table.floor_db)
    return float(np.mean(table.best_db[users] - sweeps_db.mean(axis=1)))
