"""The rules of one search, compiled. Every environment and the evaluator run these.

A game's state is its short history of probes, which is scattered into a fresh observation at each step.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from beamgym.compiled import inlined, kernel, lean_kernel
from beamgym.envs.observation import AT_FLOOR, DB_PER_UNIT, MAX_SPAN_DB, PENDING, PROBES_PER_UNIT
from beamgym.keys import EPISODE, REPORT, USER, derive, normal, uniform

PROBING, NAMING, OVER = range(3)
_GAME_FIELDS = np.dtype(
    [
        ("seed", "i8"),  # with `episodes`, gives the next key
        ("episodes", "i8"),
        ("key", "i8"),
        ("report_key", "i8"),
        ("slot", "i8"),
        ("row", "i8"),  # of the true sweeps
        ("gap_db", "f8"),  # of the beam that would serve now
        ("best_db", "f4"),
        ("best_beam", "i4"),
        ("served_beam", "i4"),
        ("phase", "i4"),
        ("probes", "i4"),
        ("distinct", "i4"),  # beams in the history
        ("settled", "i4"),  # of them, how many are shown as they stand, and counted in `strongest_db`
        ("strongest_db", "f4"),
    ],
    align=True,
)
GAME = np.dtype((np.record, _GAME_FIELDS))
# One entry for each distinct beam, in the order of first probing.
HISTORY = np.dtype((np.record, [("beam", "u4"), ("count", "u4"), ("mean_db", "f4"), ("shown", "f4")]))
# `rules` is a float64 array: these settings, then for each number of probes made, the probes left in that round.
NOISE_DB, STEP_DB, FLOOR_DB, CHOSEN, SCHEDULE = range(5)


def pack_rules(rounds: tuple[int, ...], serve: str, noise_db: float, step_db: float, floor_db: float) -> NDArray:
    left_in_round = [left for size in rounds for left in range(size, 0, -1)]
    return np.array([noise_db, step_db, np.float32(floor_db), serve == "chosen", *left_in_round, 0], float)


@inlined
def report_db(rules: NDArray, true_db: float, report_key: int, beam: int, repeat: int) -> np.float32:
    level_db = np.float64(true_db)
    if rules[NOISE_DB]:
        level_db += rules[NOISE_DB] * normal(report_key, (np.int64(repeat) << 32) + np.int64(beam))
    if rules[STEP_DB]:
        level_db = np.rint(level_db / rules[STEP_DB]) * rules[STEP_DB]
    return np.float32(min(max(level_db, rules[FLOOR_DB]), rules[FLOOR_DB] + MAX_SPAN_DB))


@inlined
def next_key(game: Any) -> int:
    game.episodes += 1
    return derive(derive(game.seed, EPISODE), game.episodes - 1)


@inlined
def begin(game: Any, slot: int, row: int, best_db: float, best_beam: int) -> None:
    game.report_key = derive(derive(game.key, REPORT), slot)
    game.slot, game.row, game.best_db, game.best_beam = slot, row, best_db, best_beam
    game.gap_db, game.served_beam, game.phase, game.probes, game.distinct = 0.0, -1, PROBING, 0, 0
    game.settled, game.strongest_db = 0, -np.inf


@inlined
def play(rules: NDArray, sweeps_db: NDArray, game: Any, history: NDArray, i: int, beam: int, true_db: float) -> float:
    """Probe or name `beam`, whose true level is `true_db`, in game `i`. Returns the reward."""
    if game.phase == NAMING:
        game.phase = OVER
        return _serve(rules, game, beam, true_db)

    at = np.uint32(0)
    while at < game.distinct and history[i, at].beam != beam:
        at += np.uint32(1)
    entry = history[i, at]
    if at == game.distinct:
        game.distinct += 1
        entry.beam, entry.count, entry.shown = beam, 1, PENDING
        entry.mean_db = report_db(rules, true_db, game.report_key, beam, 0)
    else:
        heard_db = report_db(rules, true_db, game.report_key, beam, entry.count)
        entry.mean_db = (np.float64(entry.mean_db) * entry.count + heard_db) / (entry.count + 1)
        entry.count += 1
        game.settled, game.strongest_db = 0, -np.inf
    game.probes += 1
    if rules[SCHEDULE + game.probes - 1] > 1:
        return 0.0

    if not rules[SCHEDULE + game.probes]:
        game.phase = NAMING if rules[CHOSEN] else OVER
    strongest = game.served_beam
    for due in range(np.uint32(game.settled), np.uint32(game.distinct)):
        entry = history[i, due]
        entry.shown = AT_FLOOR + (entry.mean_db - rules[FLOOR_DB]) / DB_PER_UNIT
        if entry.mean_db > game.strongest_db:
            strongest, game.strongest_db = np.int32(entry.beam), entry.mean_db
    game.settled = game.distinct
    if strongest == game.served_beam:
        return 0.0
    return _serve(rules, game, strongest, true_db if strongest == beam else sweeps_db[game.row, strongest])


@inlined
def _serve(rules: NDArray, game: Any, beam: int, true_db: float) -> float:
    before_db = game.gap_db
    game.served_beam, game.gap_db = beam, game.best_db - max(np.float64(true_db), rules[FLOOR_DB])
    return (before_db - game.gap_db) / 10


@inlined
def show(rules: NDArray, game: Any, history: NDArray, i: int, observation: NDArray, mask: NDArray) -> None:
    """Write game `i` into the start of `observation`, and its advice into `mask`."""
    beams = len(mask)
    for beam in range(beams):
        observation[beam] = 0
    for beam in range(beams):
        mask[beam] = 1
    any_beam = game.phase == NAMING or game.distinct == beams
    for at in range(np.uint32(game.distinct)):
        entry = history[i, at]
        observation[entry.beam] = entry.shown
        mask[entry.beam] = any_beam
    observation[beams] = rules[SCHEDULE + game.probes] / PROBES_PER_UNIT
    observation[beams + 1] = (history.shape[1] - game.probes) / PROBES_PER_UNIT
    observation[beams + 2] = game.phase == NAMING


@kernel
def start_games(
    games: NDArray, keys: NDArray, users: NDArray, pool: NDArray, shares: NDArray, best_db: NDArray, best_beam: NDArray
) -> None:
    """Where `keys` or `users` is empty they are drawn. `shares` is cumulative over `pool`, or empty for equal ones."""
    for i in range(len(games)):
        game = games[i]
        game.key = keys[i] if len(keys) else next_key(game)
        if len(users):
            user = users[i]
        else:
            draw = uniform(game.key, USER)
            user = pool[np.searchsorted(shares, draw, side="right") if len(shares) else int(draw * len(pool))]
        begin(game, 0, user, best_db[user], best_beam[user])


@lean_kernel
def step_one(
    rules: NDArray, sweeps_db: NDArray, games: NDArray, history: NDArray, beam: int, observation: NDArray, mask: NDArray
) -> tuple[float, bool]:
    game = games[0]
    reward = play(rules, sweeps_db, game, history, 0, beam, sweeps_db[game.row, beam])
    show(rules, game, history, 0, observation, mask)
    return reward, game.phase == OVER


@lean_kernel
def step_all(
    rules: NDArray,
    sweeps_db: NDArray,
    games: NDArray,
    history: NDArray,
    beams: NDArray,
    rewards: NDArray,
    observations: NDArray,
    masks: NDArray,
) -> int:
    """Step games that are all in one phase. Returns their new phase, or −1, with nothing changed, for a bad beam."""
    # Gathering in a pass of its own lets the cache misses overlap.
    for i in range(len(games)):
        if not 0 <= beams[i] < sweeps_db.shape[1]:
            return -1
        rewards[i] = sweeps_db[games[i].row, beams[i]]
    for i in range(len(games)):
        rewards[i] = play(rules, sweeps_db, games[i], history, i, beams[i], rewards[i])
        show(rules, games[i], history, i, observations[i], masks[i])
    return games[0].phase


@lean_kernel
def show_all(rules: NDArray, games: NDArray, history: NDArray, observations: NDArray, masks: NDArray) -> None:
    for i in range(len(games)):
        show(rules, games[i], history, i, observations[i], masks[i])


@kernel
def sweep_reports_db(rules: NDArray, sweeps_db: NDArray, rows: NDArray, report_keys: NDArray) -> NDArray:
    """The first report of every beam, exactly as probing it would give."""
    reports_db = np.empty((len(rows), sweeps_db.shape[1]), np.float32)
    for i in range(len(rows)):
        for beam in range(sweeps_db.shape[1]):
            reports_db[i, beam] = report_db(rules, sweeps_db[rows[i], beam], report_keys[i], beam, 0)
    return reports_db
