"""The rules of one search: their options, and the compiled game that every environment and the evaluator run.

A game's state is its short history of probes, which is scattered into a fresh observation at each step.
"""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from beamgym import checks
from beamgym.compiled import inlined, kernel
from beamgym.envs.observation import AT_FLOOR, COUNTERS, DB_PER_UNIT, MAX_SPAN_DB, PENDING, PROBES_PER_UNIT
from beamgym.keys import REPORT, derive, normal
from beamgym.options import Options, option
from beamgym.scenarios.table import SPLITS, SweepTable

MAX_PROBES = 65_536
STRONGEST, CHOSEN = range(2)
PROBING, NAMING, OVER = range(3)
NO_BEAM = -1


def checked_probes(name: str, probes: Any) -> int | tuple[int, ...]:
    if not isinstance(probes, list | tuple | np.ndarray):
        return checks.integer(f"{name} (or a list of rounds, such as [16, 16])", probes, 1, MAX_PROBES)
    rounds = checks.integers(name, probes)
    checks.integer(f"the sum of {name}", sum(rounds), 1, MAX_PROBES)
    return rounds


@dataclass(frozen=True)
class Rules(Options):
    """The options of every environment. A scenario may have other defaults."""

    probes: int | tuple[int, ...] = option(
        16,
        "8 is eight probes, each reported at once; [16, 16] is two rounds, each reported at its end.",
        checked_probes,
    )
    serve: str = option(
        "strongest",
        'The "strongest" report serves, or one more step names the "chosen" beam.',
        checks.one_of,
        ("strongest", "chosen"),
    )
    split: str = option("train", 'The users: "train", "val" or "test". Evaluation uses "test".', checks.one_of, SPLITS)
    split_seed: int = option(0, "Fixes who is in which split.", checks.integer, 0, 2**63 - 1)
    noise_db: float = option(1.0, "The deviation of a report's Gaussian error.", checks.number, 0, 100)
    step_db: float = option(1.0, "A report's quantisation step.", checks.number, 0, 100)
    floor_db: float | None = option(
        None, "The weakest level that can be reported; by default the scenario's.", checks.number
    )

    @property
    def rounds(self) -> tuple[int, ...]:
        """The probes in each round."""
        return (1,) * self.probes if isinstance(self.probes, int) else self.probes

    @property
    def schedule(self) -> NDArray:
        """For each number of probes made, how many are left in that round."""
        return np.array([*(left for size in self.rounds for left in range(size, 0, -1)), 0], np.int32)

    def packed(self, table: SweepTable, pays_each_round: bool = True) -> NDArray:
        """One record, from which kernels read each option by name. None is 0, and a choice is its number."""
        values = {"serving_beams": table.serving_beams, "pays_each_round": pays_each_round}
        for each in fields(self):
            value, check = getattr(self, each.name), each.metadata["check"]
            if check is checks.one_of:
                values[each.name] = each.metadata["limits"][0].index(value)
            elif check in (checks.number, checks.integer):
                values[each.name] = (float if check is checks.number else int)(value or 0)
        values["floor_db"] = float(np.float32(table.floor_db))  # type: ignore[assignment]
        names = tuple((name, "f8" if isinstance(value, float) else "i8") for name, value in values.items())
        return np.array([tuple(values.values())], _RECORDS.setdefault(names, _record(*names)))


def _record(*names: tuple[str, str]) -> np.dtype:
    return np.dtype((np.record, np.dtype(list(names), align=True)))


_RECORDS: dict[Any, np.dtype] = {}  # numba recognises a dtype quickly only if it is the same object
GAME = _record(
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
)
# One entry for each distinct beam, in the order of first probing.
HISTORY = _record(("beam", "u4"), ("count", "u4"), ("mean_db", "f4"), ("shown", "f4"))


@inlined
def report_db(rules: Any, true_db: float, report_key: int, beam: int, repeat: int) -> np.float32:
    level_db = np.float64(true_db)
    if rules.noise_db:
        level_db += rules.noise_db * normal(report_key, (np.int64(repeat) << 32) + np.int64(beam))
    if rules.step_db:
        level_db = np.rint(level_db / rules.step_db) * rules.step_db
    return np.float32(min(max(level_db, rules.floor_db), rules.floor_db + MAX_SPAN_DB))


@kernel
def sweep_reports_db(packed: NDArray, sweeps_db: NDArray, rows: NDArray, report_keys: NDArray) -> NDArray:
    """The first report of every beam, exactly as probing it would give."""
    reports_db = np.empty((len(rows), sweeps_db.shape[1]), np.float32)
    for i in range(len(rows)):
        for beam in range(sweeps_db.shape[1]):
            reports_db[i, beam] = report_db(packed[0], sweeps_db[rows[i], beam], report_keys[i], beam, 0)
    return reports_db


@inlined
def begin(game: Any, slot: int, row: int, best_db: float, best_beam: int) -> None:
    game.report_key = derive(derive(game.key, REPORT), slot)
    game.slot, game.row, game.best_db, game.best_beam = slot, row, best_db, best_beam
    game.gap_db, game.served_beam, game.phase, game.probes, game.distinct = 0.0, NO_BEAM, PROBING, 0, 0
    game.settled, game.strongest_db = 0, -np.inf


@inlined
def play(rules: Any, schedule: NDArray, true_db: NDArray, game: Any, history: NDArray, beam: int) -> float:
    """Probe or name `beam`. `true_db` is the user's sweep. Returns the reward."""
    before_db = game.gap_db
    if game.phase == NAMING:
        game.phase = OVER
        _serve(rules, true_db, game, beam if beam < rules.serving_beams else NO_BEAM)
    else:
        round_ends = schedule[game.probes] == 1
        _probe(rules, true_db, game, history, beam)
        if round_ends:
            _serve(rules, true_db, game, _report(rules, game, history))
        if not schedule[game.probes]:
            game.phase = NAMING if rules.serve == CHOSEN else OVER
    if rules.pays_each_round:
        return (before_db - game.gap_db) / 10
    return -game.gap_db / 10 if game.phase == OVER else 0.0


@inlined
def _probe(rules: Any, true_db: NDArray, game: Any, history: NDArray, beam: int) -> None:
    at = np.uint32(0)
    while at < game.distinct and history[at].beam != beam:
        at += np.uint32(1)
    entry = history[at]
    if at == game.distinct:
        game.distinct += 1
        entry.beam, entry.count, entry.shown = beam, 1, PENDING
        entry.mean_db = report_db(rules, true_db[beam], game.report_key, beam, 0)
    else:
        heard_db = report_db(rules, true_db[beam], game.report_key, beam, entry.count)
        entry.mean_db = (np.float64(entry.mean_db) * entry.count + heard_db) / (entry.count + 1)
        entry.count += 1
        game.settled, game.strongest_db = 0, -np.inf
    game.probes += 1


@inlined
def _report(rules: Any, game: Any, history: NDArray) -> int:
    """Show what the round has heard. Returns the serving beam with the strongest report so far."""
    strongest = game.served_beam
    for due in range(np.uint32(game.settled), np.uint32(game.distinct)):
        entry = history[due]
        entry.shown = AT_FLOOR + (entry.mean_db - rules.floor_db) / DB_PER_UNIT
        if entry.mean_db > game.strongest_db and entry.beam < rules.serving_beams:
            strongest, game.strongest_db = np.int32(entry.beam), entry.mean_db
    game.settled = game.distinct
    return strongest


@inlined
def _serve(rules: Any, true_db: NDArray, game: Any, beam: int) -> None:
    if beam == NO_BEAM:
        game.gap_db = game.best_db - rules.floor_db
    elif beam != game.served_beam:
        game.gap_db = game.best_db - max(np.float64(true_db[beam]), rules.floor_db)
    game.served_beam = beam


@inlined
def show(
    rules: Any, schedule: NDArray, game: Any, history: NDArray, memory: NDArray, observation: NDArray, mask: NDArray
) -> None:
    """Write the game's observation and its mask."""
    beams, naming = len(mask), game.phase == NAMING
    for beam in range(beams):
        observation[beam] = 0
    for beam in range(beams):
        mask[beam] = 1
    any_beam = naming or game.distinct == beams
    for at in range(np.uint32(game.distinct)):
        entry = history[at]
        observation[entry.beam] = entry.shown
        mask[entry.beam] = any_beam
    if naming:
        mask[rules.serving_beams :] = 0
    observation[beams] = schedule[game.probes] / PROBES_PER_UNIT
    observation[beams + 1] = (len(history) - game.probes) / PROBES_PER_UNIT
    observation[beams + 2] = naming
    rest = observation[beams + COUNTERS :]
    for at in range(len(memory)):
        rest[at] = memory[at]
