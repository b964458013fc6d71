"""Plays agents and the reference searches on episodes. The outcome is a record of each search."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from beamgym.compiled import chunks
from beamgym.games.kind import Episodes
from beamgym.games.scoring import Records
from beamgym.games.search.moves import NAMING, NO_BEAM, OVER, PROBING, swept_beams
from beamgym.games.search.player import Player
from beamgym.games.search.simulator import Simulator
from beamgym.games.search.tracking import simulator_for
from beamgym.games.spec import Game
from beamgym.radio import ula
from beamgym.tables.table import SweepTable

type Recorded = tuple[Records, list[str]]  # with the names of the groups
STEERED = -2  # in the record of the probes
_BATCH_CELLS = 2**20
_ONLINE_BATCH = 8


def each_search(
    table: SweepTable, game: Game, episodes: Episodes, batch: int | None = None
) -> Iterator[tuple[Simulator, int, slice]]:
    """Batches at the start of each search, with its slot, and the episodes that they are."""
    if batch is None:
        cells = max(game.beams * (game.horizon + 1), game.probes)
        batch = max(_BATCH_CELLS // cells, 1)
    for part in chunks(len(episodes.keys), batch):
        simulator = simulator_for(table, game, part.stop - part.start)
        simulator.reset(simulator.everyone, episodes.keys[part], episodes.users[part])
        for slot in range(game.slots):
            yield simulator, slot, part
            simulator.move_on(simulator.everyone)


def each_move(simulator: Simulator, slot: int, player: Player) -> Iterator[tuple[NDArray | None, NDArray]]:
    """Play a batch's current search. Yields the first observations, and then each move with those that follow it."""
    player.start_search(simulator.state["key"].copy(), slot)
    observations, _ = simulator.observe()
    phases = simulator.state["phase"]
    yield None, observations
    while (phase := phases.min()) != OVER:
        moving = phases == phase
        if phase == PROBING:  # those that have stopped wait, so that all name their beams together
            simulator.game.observation.split(observations).counters[phases == NAMING] = 0
        actions = player.act(observations, moving)
        observations, *_ = simulator.play(actions, ~moving)
        yield actions.astype(np.int16) if actions.ndim == 1 else np.full(len(actions), STEERED, np.int16), observations


def play(table: SweepTable, game: Game, episodes: Episodes, player: Player, online: bool) -> Recorded:
    predicts_after = player.predicts_after
    budget = game.probes

    def search(simulator: Simulator, slot: int) -> Records:
        state = simulator.state
        record: Records = {}
        probed = np.full((simulator.count, budget), NO_BEAM, np.int16)
        for moves, (move, observations) in enumerate(each_move(simulator, slot, player)):
            if move is not None and moves <= budget:
                probed[:, moves - 1] = np.where(state["probes"] == moves, move, NO_BEAM)
            if player.ranks and not record and (moves == predicts_after or PROBING not in state["phase"]):
                record = _predicted(simulator, player, observations)
        if online:
            player.update(observations)
        view = game.observation.one_shot.decode(observations)
        reports_db = np.take_along_axis(view.reports_db, probed.clip(0), axis=1)
        if view.steered_db is not None:
            reports_db = np.where(probed == STEERED, view.steered_db, reports_db)
        record |= {"probes": probed, "reports": np.where(probed == NO_BEAM, np.nan, reports_db)}
        record |= _served(simulator, state["served_beam"].copy())
        return record | _spent(simulator, state["probes"], state["rounds"])

    return _record(table, game, episodes, search, _ONLINE_BATCH if online else None)


def sweep_exhaustively(table: SweepTable, game: Game, episodes: Episodes) -> Recorded:
    """Serve the strongest report of a full sweep, with the errors that any agent would meet."""

    def search(simulator: Simulator, slot: int) -> Records:
        whose = (simulator.state[name].copy() for name in ("row", "key", "report_key"))
        beams = swept_beams(game.packed, simulator.sweeps_db, *whose)
        return _served(simulator, beams) | _spent(simulator, game.serving_beams, 1)

    return _record(table, game, episodes, search)


def combine_with_equal_gain(table: SweepTable, game: Game, episodes: Episodes) -> Recorded:
    def search(simulator: Simulator, slot: int) -> Records:
        assert table.channels is not None
        gain = ula.equal_gain_bound(table.channels[simulator.state["row"]])
        record = _served(simulator, np.full(simulator.count, NO_BEAM)) | _spent(simulator, 0, 0)
        return record | {"served_db": 10 * np.log10(np.maximum(gain, 10 ** (table.floor_db / 10)))}

    return _record(table, game, episodes, search)


def _predicted(simulator: Simulator, player: Player, observations: NDArray) -> Records:
    """How the agent's ranking stands against the truth, and what would serve without it. Ranks start from 1."""
    scores = player.ranking(observations)
    order = np.argsort(-scores, axis=1, kind="stable")
    ranked_db = np.take_along_axis(simulator.true_sweeps_db("scored_row"), order, axis=1)
    swept = _served(simulator, simulator.state["served_beam"].copy())
    record = {
        "rank": 1 + ranked_db.argmax(axis=1),
        "predicted_beam": order[:, 0],
        "predicted_true_rank": 1 + (ranked_db > ranked_db[:, :1]).sum(axis=1),
        "predicted_gap_db": ranked_db.max(axis=1) - ranked_db[:, 0],
        "set_b_beam": swept["served_beam"],
        "set_b_gap_db": ranked_db.max(axis=1) - swept["served_db"],
    }
    if player.hooks.ranks_by_level:
        record["level_error_db"] = scores.max(axis=1) - ranked_db[:, 0]
    return record


def _spent(simulator: Simulator, probes: NDArray | int, rounds: NDArray | int) -> Records:
    return {
        "probes_made": np.full(simulator.count, probes, np.int32),
        "rounds_made": np.full(simulator.count, rounds, np.int32),
    }


def _served(simulator: Simulator, beams: NDArray) -> Records:
    is_served = beams != NO_BEAM
    level_db = np.where(is_served, simulator.sweeps_db[simulator.state["scored_row"], beams], -np.inf)
    return {
        "served_beam": beams,
        "served_ap": np.where(is_served, simulator.table.layout.ap[beams], NO_BEAM),
        "served_db": np.maximum(level_db, simulator.table.floor_db),
    }


def _record(
    table: SweepTable,
    game: Game,
    episodes: Episodes,
    search: Callable[[Simulator, int], Records],
    batch: int | None = None,
) -> Recorded:
    rows = []
    for simulator, slot, part in each_search(table, game, episodes, batch):
        rows.append(search(simulator, slot) | _circumstances(simulator, part, episodes))
    order = np.concatenate([row["episode"] for row in rows]).argsort(kind="stable")
    records = {name: np.concatenate([row[name] for row in rows])[order] for name in rows[0]}
    records["gap_db"] = records["best_db"].astype(float) - records["served_db"]
    if table.noise_power_db is not None:
        records["rate_bps_hz"] = np.log2(1 + 10 ** ((records["served_db"].astype(float) - table.noise_power_db) / 10))
    if table.layout.ids is not None:
        ids = np.array([*table.layout.ids, ""])  # the last is that of no beam
        records |= {"served_id": ids[records["served_beam"]], "best_id": ids[records["best_beam"]]}
    return records, list(simulator.groups())


def _circumstances(simulator: Simulator, part: slice, episodes: Episodes) -> Records:
    record = {
        "episode": np.arange(part.start, part.stop),
        "key": episodes.keys[part],
        "weight": episodes.weights[part] / simulator.game.slots,
        **simulator.whereabouts(),
        "groups": np.array(list(simulator.groups().values()), bool).reshape(-1, simulator.count).T,
    }
    positions_m = simulator.positions_m()
    if positions_m is not None and not simulator.table.block_sites:  # places on many maps make no picture
        record["position"] = positions_m
    return record | {name: simulator.state[name].copy() for name in ("best_beam", "best_db")}
