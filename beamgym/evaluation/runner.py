"""Draws episodes, and plays agents and the reference searches on them. The outcome is a record of each game."""

import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamgym import checks, keys
from beamgym.compiled import chunks
from beamgym.envs.games import NONE, Games, make_games
from beamgym.envs.rules import sweep_reports_db
from beamgym.envs.setting import Setting
from beamgym.evaluation.players import Player
from beamgym.radio import ula

Records = dict[str, NDArray]  # a row for each episode; when tracking, for each slot of each episode
ACQUISITION_SLOTS = 10
_MAX_RECORDED_PROBES = 2**30
_BATCH_CELLS = 2**20


class Episodes(NamedTuple):
    keys: NDArray
    users: NDArray  # empty when tracking: the key is the route
    weights: NDArray


def draw_episodes(setting: Setting, count: int | None, seed: int) -> Episodes:
    """Users are drawn by strata (each combination of groups), in proportion to the root of each one's share."""
    slots = setting.options.get("slots", 1)
    count = (200 if setting.tracking else 2000) if count is None else count
    count = checks.integer("episodes", count, 1, _MAX_RECORDED_PROBES // (slots * sum(setting.rounds)))
    episode_keys = keys.key_sequence(checks.integer("seed", seed, 0, 2**32 - 1), keys.EPISODE, count)
    if setting.tracking:
        return Episodes(episode_keys, NONE, np.full(count, 1 / count))

    table = setting.table
    pool = table.users(setting.options["split"])
    pool = pool[keys.key_sequence(seed, keys.USER, len(pool)).argsort()]
    pool_weights = table.weights_of(pool)
    stratum = np.zeros(len(pool), int)
    for members in table.groups.values():
        stratum = np.unique(2 * stratum + members[pool], return_inverse=True)[1]
    shares = np.bincount(stratum, pool_weights)
    if count < len(shares):
        raise ValueError(f"episodes must be at least {len(shares)} here, so that each group of users is met")
    edges = np.rint(np.sqrt(shares).cumsum() / np.sqrt(shares).sum() * (count - len(shares))).astype(int)
    # No user comes twice before all of its stratum have come once.
    drawn = np.concatenate(
        [np.resize(np.flatnonzero(stratum == s), 1 + n) for s, n in enumerate(np.diff(edges, prepend=0))]
    )
    weights = pool_weights[drawn] / np.bincount(drawn)[drawn]
    weights *= (shares / np.bincount(stratum[drawn], weights))[stratum[drawn]]
    return Episodes(episode_keys, pool[drawn], weights)


def play(setting: Setting, player: Player, episodes: Episodes) -> tuple[Records, float]:
    """Returns the records, and the agent's seconds for each decision."""
    rounds = setting.rounds
    probes, steps = sum(rounds), sum(rounds) + (setting.options["serve"] == "chosen")
    rank_before = probes - rounds[-1] if len(rounds) > 1 else probes
    deciding_s = 0.0

    def one_game(games: Games, slot: int) -> Records:
        nonlocal deciding_s
        player.start_slot(games.state["key"].copy(), slot)
        record, actions = {}, []
        observations, masks = games.observe()
        for step in range(steps + 1):
            started_s = time.perf_counter()
            if player.ranks and step == rank_before:
                record["rank"] = player.rank_of_best(observations, games.true_sweeps_db())
            if step < steps:
                actions.append(player.act(observations, masks).astype(np.int16))
            deciding_s += time.perf_counter() - started_s
            if step < steps:
                observations, masks, *_ = games.step(actions[-1])
        probed = np.column_stack(actions[:probes])
        reports_db = np.take_along_axis(setting.decode(observations).reports_db, probed, axis=1)
        return {**record, "probes": probed, "reports": reports_db, **_served(games, games.state["served_beam"].copy())}

    records = _record(setting, episodes, one_game)
    return records, deciding_s / (steps * len(records["gap_db"]))


def sweep_exhaustively(setting: Setting, episodes: Episodes) -> Records:
    """Serve the strongest report of a full sweep, with the errors that any agent would meet."""

    def one_game(games: Games, slot: int) -> Records:
        state = games.state
        return _served(
            games,
            sweep_reports_db(games.rules, games.sweeps_db, state["row"].copy(), state["report_key"].copy()).argmax(
                axis=1
            ),
        )

    return _record(setting, episodes, one_game)


def combine_with_equal_gain(setting: Setting, episodes: Episodes) -> Records:
    table = setting.table

    def one_game(games: Games, slot: int) -> Records:
        assert table.channels is not None
        gain = np.maximum(ula.equal_gain_bound(table.channels[games.state["row"]]), 10 ** (table.floor_db / 10))
        return {"served_beam": np.full(games.count, -1), "served_db": 10 * np.log10(gain)}

    return _record(setting, episodes, one_game)


def group_names(setting: Setting) -> list[str]:
    return ["acquisition", "settled"] if setting.tracking else list(setting.table.groups)


def _served(games: Games, beams: NDArray) -> Records:
    level_db = np.maximum(games.sweeps_db[games.state["row"], beams], games.setting.table.floor_db)
    return {"served_beam": beams, "served_db": level_db}


def _record(setting: Setting, episodes: Episodes, one_game: Callable[[Games, int], Records]) -> Records:
    rows = [
        {**one_game(games, slot), **_circumstances(games, slot, part, episodes)}
        for games, slot, part in _each_game(setting, episodes)
    ]
    order = np.concatenate([row["episode"] for row in rows]).argsort(kind="stable")
    records = {name: np.concatenate([row[name] for row in rows])[order] for name in rows[0]}
    records["gap_db"] = records["best_db"].astype(float) - records["served_db"]
    table = setting.table
    if table.noise_power_db is not None:
        records["rate_bps_hz"] = np.log2(1 + 10 ** ((records["served_db"].astype(float) - table.noise_power_db) / 10))
    if setting.tracking:
        records["served_ap"] = table.layout.ap[records["served_beam"]]
    return records


def _each_game(setting: Setting, episodes: Episodes) -> Iterator[tuple[Games, int, slice]]:
    for part in chunks(len(episodes.keys), _BATCH_CELLS // max(setting.table.beams, sum(setting.rounds))):
        games = make_games(setting, part.stop - part.start)
        games.start(episodes.keys[part], episodes.users[part])
        for slot in range(games.slots):
            yield games, slot, part
            games.next_slot()


def _circumstances(games: Games, slot: int, part: slice, episodes: Episodes) -> Records:
    table, number = games.setting.table, np.arange(part.start, part.stop)
    record: dict[str, Any] = {
        "episode": number,
        "key": episodes.keys[part],
        "weight": episodes.weights[part] / games.slots,
    }
    if games.setting.tracking:
        groups = np.tile([slot < ACQUISITION_SLOTS, slot >= ACQUISITION_SLOTS], (games.count, 1))
        record |= {"slot": np.full(games.count, slot), "block": number, "groups": groups}
    else:
        users = episodes.users[part]
        groups = np.array([members[users] for members in table.groups.values()], bool).reshape(-1, games.count).T
        record |= {"user": users, "block": table.blocks[users], "groups": groups}
    if (positions_m := games.positions_m()) is not None:
        record["position"] = positions_m
    return record | {name: games.state[name].copy() for name in ("best_beam", "best_db")}
