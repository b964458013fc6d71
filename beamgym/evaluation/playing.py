"""Draws episodes, and plays agents and the reference searches on them. The outcome is a record of each game."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamgym import checks, keys
from beamgym.compiled import chunks
from beamgym.evaluation.players import Player
from beamgym.games.search.moves import NAMING, NO_BEAM, OVER, PROBING, swept_beams
from beamgym.games.search.simulator import Simulator
from beamgym.games.setting import Setting
from beamgym.radio import ula
from beamgym.report.scores import Records

_MAX_RECORDED_PROBES = 2**30
_BATCH_CELLS = 2**20
_ONLINE_BATCH = 8


class Episodes(NamedTuple):
    keys: NDArray
    users: NDArray  # empty where the key alone decides
    weights: NDArray


def draw_episodes(setting: Setting, count: int | None, seed: int, online: bool = False) -> Episodes:
    games = setting.games(1)
    count = games.usual_episodes if count is None else checks.integer("episodes", count)
    if count * games.slots * sum(setting.rules.rounds) > _MAX_RECORDED_PROBES:
        raise ValueError(
            f"{count:,} episodes × {games.slots:,} slots × {sum(setting.rules.rounds):,} probes is past the limit of "
            "2³⁰ recorded probes: lower one of them"
        )
    seed = checks.integer("seed", seed, 0, 2**32 - 1)
    drawn = (games.draw_arrivals(count, seed), np.full(count, 1 / count)) if online else games.draw_users(count, seed)
    return Episodes(keys.key_sequence(seed, keys.EPISODE, count), *drawn)


def each_game(setting: Setting, episodes: Episodes, batch: int | None = None) -> Iterator[tuple[Simulator, int, slice]]:
    """Batches at the start of each game, with its number in the episode, and the episodes that they are."""
    batch = batch or _BATCH_CELLS // max(
        setting.table.beams * (setting.games(1).horizon + 1), sum(setting.rules.rounds)
    )
    for part in chunks(len(episodes.keys), max(batch, 1)):
        games = setting.games(part.stop - part.start)
        games.start(games.everyone, episodes.keys[part], episodes.users[part])
        for slot in range(games.slots):
            yield games, slot, part
            games.move_on(games.everyone)


def each_move(games: Simulator, slot: int, player: Player) -> Iterator[tuple[NDArray | None, NDArray]]:
    """Play a batch's current game. Yields the first observations, and then each move with those that follow it."""
    player.start_game(games.state["key"].copy(), slot)
    observations, phases = games.observe()[0], games.state["phase"]
    yield None, observations
    while (phase := phases.min()) != OVER:
        moving = phases == phase
        if phase == PROBING:  # those that have stopped wait, so that all name their beams together
            games.layout.split(observations).counters[phases == NAMING] = 0
        actions = player.act(observations, moving)
        observations, *_ = games.play(actions, ~moving)
        yield actions.astype(np.int16), observations


def play(setting: Setting, player: Player, episodes: Episodes, online: bool = False) -> Records:
    budget, predicts_after = sum(setting.rules.rounds), player.predicts_after

    def one_game(games: Simulator, slot: int) -> Records:
        record: Records = {}
        probed = np.full((games.count, budget), NO_BEAM, np.int16)
        for moves, (move, observations) in enumerate(each_move(games, slot, player)):
            if move is not None and moves <= budget:
                probed[:, moves - 1] = np.where(games.state["probes"] == moves, move, NO_BEAM)
            if player.ranks and not record and (moves == predicts_after or PROBING not in games.state["phase"]):
                record = _predicted(games, player, observations)
        if online:
            player.update(observations)
        reports_db = np.take_along_axis(games.layout.one_shot.decode(observations).reports_db, probed, axis=1)
        record |= {"probes": probed, "reports": np.where(probed == NO_BEAM, np.nan, reports_db)}
        spent = _spent(games, games.state["probes"], games.state["rounds"])
        return record | _served(games, games.state["served_beam"].copy()) | spent

    return _record(setting, episodes, one_game, _ONLINE_BATCH if online else None)


def sweep_exhaustively(setting: Setting, episodes: Episodes) -> Records:
    """Serve the strongest report of a full sweep, with the errors that any agent would meet."""

    def one_game(games: Simulator, slot: int) -> Records:
        whose = (games.state[name].copy() for name in ("row", "key", "report_key"))
        beams = swept_beams(games.packed, games.sweeps_db, *whose)
        return _served(games, beams) | _spent(games, setting.table.serving_beams, 1)

    return _record(setting, episodes, one_game)


def combine_with_equal_gain(setting: Setting, episodes: Episodes) -> Records:
    table = setting.table

    def one_game(games: Simulator, slot: int) -> Records:
        assert table.channels is not None
        gain = np.maximum(ula.equal_gain_bound(table.channels[games.state["row"]]), 10 ** (table.floor_db / 10))
        return _served(games, np.full(games.count, NO_BEAM)) | _spent(games, 0, 0) | {"served_db": 10 * np.log10(gain)}

    return _record(setting, episodes, one_game)


def _predicted(games: Simulator, player: Player, observations: NDArray) -> Records:
    """How the agent's ranking stands against the truth, and what would serve without it. Ranks start from 1."""
    scores = player.ranking(observations)
    order = np.argsort(-scores, axis=1, kind="stable")
    ranked_db = np.take_along_axis(games.true_sweeps_db("scored_row"), order, axis=1)
    swept = _served(games, games.state["served_beam"].copy())
    record = {
        "rank": 1 + ranked_db.argmax(axis=1),
        "predicted_beam": order[:, 0],
        "predicted_true_rank": 1 + (ranked_db > ranked_db[:, :1]).sum(axis=1),
        "predicted_gap_db": ranked_db.max(axis=1) - ranked_db[:, 0],
        "set_b_beam": swept["served_beam"],
        "set_b_gap_db": ranked_db.max(axis=1) - swept["served_db"],
    }
    if getattr(player.agent, "ranks_by_level", False):
        record["level_error_db"] = scores.max(axis=1) - ranked_db[:, 0]
    return record


def _spent(games: Simulator, probes: NDArray | int, rounds: NDArray | int) -> Records:
    return {
        "probes_made": np.full(games.count, probes, np.int32),
        "rounds_made": np.full(games.count, rounds, np.int32),
    }


def _served(games: Simulator, beams: NDArray) -> Records:
    table, served = games.table, beams != NO_BEAM
    level_db = np.where(served, games.sweeps_db[games.state["scored_row"], beams], -np.inf)
    return {
        "served_beam": beams,
        "served_ap": np.where(served, table.layout.ap[beams], NO_BEAM),
        "served_db": np.maximum(level_db, table.floor_db),
    }


def _record(
    setting: Setting, episodes: Episodes, one_game: Callable[[Simulator, int], Records], batch: int | None = None
) -> Records:
    rows = [
        one_game(games, slot) | _circumstances(games, part, episodes)
        for games, slot, part in each_game(setting, episodes, batch)
    ]
    order = np.concatenate([row["episode"] for row in rows]).argsort(kind="stable")
    records = {name: np.concatenate([row[name] for row in rows])[order] for name in rows[0]}
    records["gap_db"] = records["best_db"].astype(float) - records["served_db"]
    if (noise_power_db := setting.table.noise_power_db) is not None:
        records["rate_bps_hz"] = np.log2(1 + 10 ** ((records["served_db"].astype(float) - noise_power_db) / 10))
    return records


def _circumstances(games: Simulator, part: slice, episodes: Episodes) -> Records:
    columns, groups = games.circumstances()
    record = {
        "episode": np.arange(part.start, part.stop),
        "key": episodes.keys[part],
        "weight": episodes.weights[part] / games.slots,
        **columns,
        "groups": np.array(list(groups.values()), bool).reshape(-1, games.count).T,
    }
    if (positions_m := games.positions_m()) is not None:
        record["position"] = positions_m
    return record | {name: games.state[name].copy() for name in ("best_beam", "best_db")}
