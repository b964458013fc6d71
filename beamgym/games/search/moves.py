"""One search, compiled: the game that every environment and the evaluator run. `rules` is from `Rules.packed`.

A game's state is its short history of probes, which is scattered into a fresh observation at each step. There, a
steered probe is a beam of its own, numbered after the last beam and the action that stops.
"""

import numpy as np
from numpy.typing import NDArray

from beamgym.compiled import Record, inlined, kernel, record
from beamgym.games.observation import AT_FLOOR, COUNTERS, DB_PER_UNIT, PENDING, PROBES_PER_UNIT, UNREPORTED
from beamgym.games.receiver import HISTORY, NOBODY, NR, draw_of, limit, measure, put_in_steps
from beamgym.keys import REPORT, derive

STRONGEST, CHOSEN = range(2)
PROBING, NAMING, OVER = range(3)
NO_BEAM = -1

GAME = record(
    ("seed", "i8"),  # with `episodes`, gives the next key
    ("episodes", "i8"),
    ("key", "i8"),
    ("report_key", "i8"),
    ("row", "i8"),  # of the true sweeps: the one that is probed,
    ("scored_row", "i8"),  # and the one that the serving beam is scored on
    ("gap_db", "f8"),  # of the beam that would serve now
    ("probed", "i8"),  # bit b is set if a beam that is b modulo 64 is in the history, which saves most searches
    ("slot", "i4"),
    ("best_db", "f4"),
    ("best_beam", "i4"),
    ("served_beam", "i4"),
    ("phase", "i4"),
    ("probes", "i4"),
    ("rounds", "i4"),
    ("distinct", "i4"),  # beams in the history
    ("settled", "i4"),  # of them, how many are reported, and counted in `strongest_db`
    ("strongest_db", "f4"),
    ("steered_db", "f4"),  # the true level of the probe that is being steered
    ("at", "i4"),  # where in the history the beam that is being probed belongs
)


@inlined
def begin(game: Record, slot: int, row: int, scored_row: int, best_db: float, best_beam: int) -> None:
    game.report_key = derive(derive(game.key, REPORT), slot)
    game.slot = slot
    game.row = row
    game.scored_row = scored_row
    game.best_db = best_db
    game.best_beam = best_beam
    game.gap_db = 0.0
    game.served_beam = NO_BEAM
    game.phase = PROBING
    game.probes = 0
    game.rounds = 0
    game.distinct = 0
    game.probed = 0
    game.settled = 0
    game.strongest_db = -np.inf


@inlined
def listen(
    rules: Record, sweeps_db: NDArray, games: NDArray, history: NDArray, actions: NDArray, work: NDArray
) -> None:
    """Put into `work[0]` what each game would measure if its action were a probe. It uses three more rows."""
    levels_db = work[0]
    integers = work.view(np.int64)
    episode_keys = integers[1]
    report_keys = integers[2]
    draws = integers[3]
    for i in range(len(games)):  # in a pass of their own, the cache misses overlap
        beam = actions[i] if 0 <= actions[i] < rules.beams else 0
        levels_db[i] = games[i].steered_db if actions[i] > rules.beams else sweeps_db[games[i].row, beam]
    for i in range(len(games)):
        game = games[i]
        may_be_repeat = game.probed >> (actions[i] & 63) & 1
        at = np.uint32(0 if may_be_repeat else game.distinct)
        while at < game.distinct and history[i, at].beam != actions[i]:
            at += np.uint32(1)
        repeat = history[i, at].draws if at < game.distinct else 0
        game.at = at
        episode_keys[i] = game.key
        report_keys[i] = game.report_key
        draws[i] = draw_of(actions[i], repeat)
    measure(rules, levels_db, episode_keys, report_keys, draws)
    if rules.reports != NR:
        put_in_steps(rules, levels_db)


@inlined
def play(
    rules: Record, schedule: NDArray, sweeps_db: NDArray, game: Record, history: NDArray, action: int, level_db: float
) -> float:
    """Probe a beam, stop, or name a beam. `level_db` is from `listen`. Returns the reward."""
    before_db = game.gap_db
    cost_db = 0.0
    if game.phase == NAMING:
        game.phase = OVER
        _serve(rules, sweeps_db, game, action if action < rules.serving_beams else NO_BEAM)
    else:
        stops = action == rules.beams
        if stops:
            round_ends = game.probes > 0 and schedule[game.probes - 1] > 1  # one that has begun is cut short
        else:
            round_ends = schedule[game.probes] == 1
            cost_db = rules.probe_cost_db
            _probe(game, history, action, level_db)
        if round_ends:
            game.rounds += 1
            cost_db += rules.round_cost_db
        if round_ends or stops:
            _serve(rules, sweeps_db, game, _report(rules, game, history))
        if stops or not schedule[game.probes]:
            game.phase = NAMING if rules.serve == CHOSEN else OVER
    if rules.pays_each_round:
        return (before_db - game.gap_db - cost_db) / 10
    if game.phase == OVER:
        cost_db += game.gap_db
    return (0.0 - cost_db) / 10  # not −0.0


@inlined
def _probe(game: Record, history: NDArray, beam: int, level_db: float) -> None:
    entry = history[np.uint32(game.at)]
    if game.at == game.distinct:
        game.distinct += 1
        game.probed |= 1 << (beam & 63)
        entry.beam = beam
        entry.draws = 1
        entry.due = 1
        entry.heard = 0
        entry.due_db = level_db
    else:
        game.settled = 0  # the mean may fall, so the strongest is sought afresh
        game.strongest_db = -np.inf
        entry.due_db = (np.float64(entry.due_db) * entry.due + level_db) / (entry.due + 1)
        entry.draws += 1
        entry.due += 1
    game.probes += 1


@inlined
def _report(rules: Record, game: Record, history: NDArray) -> int:
    """Take in what the round reports. Returns the serving beam with the strongest report so far.

    Of equal reports, that of the beam probed first wins. NR also says which beam of a round is the strongest, so there
    the beam that serves already comes first, and then the round's strongest.
    """
    strongest = game.served_beam
    leader = NOBODY
    if rules.reported or rules.reports == NR:
        leader = limit(rules, history[: game.distinct])
    for at in range(np.uint32(game.settled), np.uint32(game.distinct)):
        entry = history[at]
        if entry.due and entry.heard:
            total_db = np.float64(entry.mean_db) * entry.heard + np.float64(entry.due_db) * entry.due
            entry.mean_db = total_db / (entry.heard + entry.due)
        elif entry.due:
            entry.mean_db = entry.due_db
        entry.heard += entry.due
        entry.due = 0
        leads = entry.mean_db > game.strongest_db
        if rules.reports == NR and entry.mean_db == game.strongest_db:
            leads = entry.beam == game.served_beam or (at == leader and strongest != game.served_beam)
        if leads and entry.heard and entry.beam < rules.serving_beams:
            strongest = np.int32(entry.beam)
            game.strongest_db = entry.mean_db
    game.settled = game.distinct
    return strongest


@kernel
def swept_beams(
    packed: NDArray, sweeps_db: NDArray, rows: NDArray, episode_keys: NDArray, report_keys: NDArray
) -> NDArray:
    """The beam that serves each of these games if it probes every serving beam, in order and in one round."""
    rules = packed[0]
    beams = np.arange(rules.serving_beams)  # these are also the draws of their first probes
    levels_db = np.empty(len(beams))
    keys = np.empty((2, len(beams)), np.int64)
    history = np.zeros(len(beams), HISTORY)
    games = np.zeros(len(rows), GAME)
    served = np.empty(len(rows), np.int64)
    for i in range(len(rows)):
        for beam in beams:
            levels_db[beam] = sweeps_db[rows[i], beam]
            keys[0, beam] = episode_keys[i]
            keys[1, beam] = report_keys[i]
        measure(rules, levels_db, keys[0], keys[1], beams)
        if rules.reports != NR:
            put_in_steps(rules, levels_db)
        game = games[i]
        begin(game, 0, rows[i], rows[i], 0.0, NO_BEAM)
        for beam in beams:
            game.at = beam
            _probe(game, history, beam, levels_db[beam])
        served[i] = _report(rules, game, history)
    return served


@inlined
def _serve(rules: Record, sweeps_db: NDArray, game: Record, beam: int) -> None:
    if beam == NO_BEAM:
        game.gap_db = game.best_db - rules.floor_db
    elif beam != game.served_beam:
        game.gap_db = game.best_db - max(np.float64(sweeps_db[game.scored_row, beam]), rules.floor_db)
    game.served_beam = beam


@inlined
def shown(floor_db: float, entry: Record) -> float:
    """A probed beam's value in the observation."""
    if entry.heard:
        return AT_FLOOR + (entry.mean_db - floor_db) / DB_PER_UNIT
    return PENDING if entry.due else UNREPORTED


@inlined
def show(
    rules: Record,
    schedule: NDArray,
    game: Record,
    history: NDArray,
    context: NDArray,
    observation: NDArray,
    mask: NDArray,
) -> None:
    """Write the game's observation and its mask. `context` is the position and the memory, as they are shown."""
    beams = rules.beams
    naming = game.phase == NAMING
    for beam in range(beams):
        observation[beam] = 0
    for action in range(len(mask)):
        mask[action] = 1
    rest = observation[beams + COUNTERS :]
    for at in range(len(context)):
        rest[at] = context[at]
    floor_db = rules.floor_db
    unprobed = beams
    for at in range(np.uint32(game.distinct)):
        entry = history[at]
        if entry.beam > beams:
            observation[rules.first_steered + entry.beam - beams - 1] = shown(floor_db, entry)
        else:
            observation[entry.beam] = shown(floor_db, entry)
            mask[entry.beam] = naming
            unprobed -= 1
    if not unprobed:
        mask[:] = 1
    if naming:
        mask[rules.serving_beams :] = 0
    left_in_round = 0
    left = 0
    if game.phase == PROBING:
        left_in_round = schedule[game.probes]
        left = len(history) - game.probes
    observation[beams] = left_in_round / PROBES_PER_UNIT
    observation[beams + 1] = left / PROBES_PER_UNIT
    observation[beams + 2] = naming
