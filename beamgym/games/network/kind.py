"""The network as the evaluator sees it."""

from collections.abc import Callable
from dataclasses import replace
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beamgym import checks
from beamgym.compiled import chunks
from beamgym.games.kind import Episodes, Kind, Played
from beamgym.games.network.player import NetworkPlayer
from beamgym.games.network.scheduling import genie
from beamgym.games.network.simulator import NetworkSimulator, check_size, most_arrivals, throughputs
from beamgym.games.network.spec import MAX_RATE, NetworkGame, NetworkLayout, NetworkRules
from beamgym.games.rules import Rules
from beamgym.games.scoring import Budget, Cells, Metric, Row, Scoring, cell
from beamgym.games.spec import Game
from beamgym.tables.routes import RouteTable
from beamgym.tables.table import SweepTable

_USUAL_EPISODES = 20
_MAX_RECORDED_USERS = 2**24
_BATCH_CELLS = 2**19


class NetworkScoring(Scoring):
    metric = Metric(
        "throughput", "", "bit/s/Hz", "a user's throughput", False, largest_drawn=MAX_RATE, ceiling=MAX_RATE
    )
    glossary = (
        "A user's throughput is what it got of its file, over the time from its arrival to its end. One that found no "
        "seat is dropped, and counts as 0. The column p5 is the 5th percentile, and the delay is the seated users' "
        "mean time in slots. The row genie is the scheduler of coordinated on the true levels; it is no upper bound."
    )
    references = MappingProxyType({"genie": "genie"})
    moves = "throughput"
    figures = MappingProxyType(
        {
            "p5_throughput": lambda users: float(np.percentile(users["throughput"], 5, method="inverted_cdf")),
            "mean_delay_slots": lambda users: float(users["delay_slots"][~users["dropped"]].mean()),
            "dropped_share": lambda users: float(users["dropped"].mean()),
        }
    )

    def cells(self, row: Row) -> Cells:
        return self.paper_cells(row) | {"delay": cell(row["mean_delay_slots"], ".1f")}

    def paper_cells(self, row: Row) -> Cells:
        return {"p5": cell(row["p5_throughput"], ".2f"), "dropped": cell(row["dropped_share"], ".1%")}


class Network(Kind):
    """All APs serve all users, slot by slot."""

    rules = NetworkRules
    scoring = NetworkScoring()
    has_online = False

    def spec(self, table: SweepTable, rules: Rules, steers: bool) -> NetworkGame:
        assert isinstance(rules, NetworkRules)
        if steers or table.reference_beam is not None or table.beams > table.serving_beams:
            raise ValueError("in the network, APs send only the site's serving beams: an agent cannot bring others")
        if isinstance(table, RouteTable) or table.block_sites:
            raise ValueError("the network needs users who stand on one map")
        if table.noise_power_db is None:
            raise ValueError("the network needs the noise power, for its rates: give the table noise_power_db")
        if rules.hotspot and table.positions_m is None:
            raise ValueError("hotspot needs the users' positions, and this scenario has none")
        aps = table.layout.shape[0]
        layout = NetworkLayout(table.beams, table.beams, table.floor_db, seats=rules.seats, aps=aps)
        game = replace(NetworkGame.of(table, rules), observation=layout, aps=aps, slots=rules.slots)
        check_size(game, 1)
        return game

    def draws_users(self, game: Game) -> bool:
        return False

    def episode_count(self, game: Game, asked: int | None) -> int:
        assert isinstance(game, NetworkGame)
        count = _USUAL_EPISODES if asked is None else checks.integer("episodes", asked)
        if count * most_arrivals(game) > _MAX_RECORDED_USERS:
            raise ValueError(f"{count:,} episodes are past the limit of 2²⁴ recorded users: lower episodes or slots")
        return count

    def play(self, table: SweepTable, game: Game, episodes: Episodes, name: str, agent: Any, online: bool) -> Played:
        player = NetworkPlayer(name, agent, self.spec(table, game.rules, steers=False))
        played = _played(table, game, episodes, player.move)
        return played._replace(decision_us=player.deciding_s / (len(episodes.keys) * game.slots) * 1e6)

    def play_reference(self, table: SweepTable, game: Game, episodes: Episodes, name: str) -> Played:
        return _played(table, game, episodes, genie)


def _played(table: SweepTable, game: Game, episodes: Episodes, move: Callable[[NetworkSimulator], NDArray]) -> Played:
    """The records have a row for each user that arrived."""
    assert isinstance(game, NetworkGame)
    batches = []
    for part in chunks(len(episodes.keys), max(_BATCH_CELLS // game.observation.features, 1)):
        simulator = NetworkSimulator(table, game, part.stop - part.start)
        simulator.reset(simulator.everyone, episodes.keys[part])
        for _ in range(game.slots):
            simulator.play(move(simulator), simulator.nobody)
        batches.append(simulator.arrivals)
    arrivals = np.concatenate(batches)
    episode, order = np.nonzero(arrivals["slot"] < game.slots)
    if not len(episode):
        raise ValueError("no user arrived: raise load, slots or episodes")
    arrivals = arrivals[episode, order]
    users = arrivals["user"]
    groups = {name: members[users] for name, members in table.groups.items()}
    if game.rules.hotspot:
        groups |= {"hotspot": arrivals["in_hotspot"], "elsewhere": ~arrivals["in_hotspot"]}
    records = {
        "episode": episode,
        "key": episodes.keys[episode],
        "block": episode,  # its users wait for each other
        "arrival": np.arange(len(users)),
        "arrival_slot": arrivals["slot"],
        "user": users,
        "weight": np.full(len(users), 1 / len(users)),
        "groups": np.array(list(groups.values()), bool).reshape(-1, len(users)).T,
        "throughput": throughputs(arrivals),
        "got": arrivals["got"],
        "delay_slots": arrivals["delay_slots"],
        "dropped": arrivals["delay_slots"] == 0,
    }
    if table.positions_m is not None:
        records["position"] = table.positions_m[users]
    figures = {name: figure(records) for name, figure in NetworkScoring.figures.items()}
    return Played(records, list(groups), Budget(), figures, (0.0, MAX_RATE), [])
