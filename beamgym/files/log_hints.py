"""Recognises a log from its first rows, and works out the `long` that reads it. This only ever advises."""

import re
from itertools import combinations, pairwise, product
from string import ascii_letters
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamgym.describing import typed
from beamgym.files.cells import GLANCE_ROWS, Sample, number_or_nan
from beamgym.files.columns import families, folded, names_no_beam, naming
from beamgym.files.sources import DataError, brief

FEW_BEAMS = 8  # a table of no more beams than this may be a log
_MOST_COLUMNS = 40
_BEAM = re.compile(r"beam|ssb|sector")
_NUMBER = re.compile(r"beam|ssb|sector|(^|_)(cri|awv|idx|index|code(word)?|ids?)(_|\d|$)")
_STATION = re.compile(r"(^|_)(pci|cell|ap|bs|trp|gnb|[tr]x)(_?(id|beam))?$")
_SWEEP = re.compile(r"sweep|time|scan|frame")
_LEVEL = re.compile(r"rsrp|rss|pow|pwr|prx|level|dbm")


class Hint(NamedTuple):
    option: str  # as it is typed
    roles: list[list[int]]  # the columns of the sweep, the beam and the level


def refuse_log(sample: Sample, columns: list[int] | None, given: bool, one_of_many: bool) -> None:
    """Read as a table, a log would give its beam numbers, or its ranks, as beams.

    `columns` are those about to be read, if any, and the user may have `given` them.
    """
    if hint := ranked_log(sample, columns if given or sample.names else None):
        raise DataError(f"each row lists a few beams with their numbers, and no column is one beam: set {hint.option}")
    if columns and (len(columns) > (1 if given else FEW_BEAMS) or sample.holds_lists(columns[0])):
        return
    if not (hint := plain_log(sample, columns[0] if columns and given else None, one_of_many)):
        return
    of_sweep, of_beam, (level,) = hint.roles
    if columns and len(columns) == 1 and not of_sweep and _step(sample, of_beam[0]) == 1:
        return  # one sweep, in order
    if columns and len(columns) > 1:
        label = sample.label(of_beam[-1])
        names_beams = of_sweep and _BEAM.search(folded(label)) and not names_no_beam(label)
        if level in columns and not names_beams if sample.names else {*of_sweep, *of_beam}.isdisjoint(columns):
            return  # the columns beside the beams merely count the rows
    otherwise = ", or else name the beams with the option columns" * bool(columns and len(columns) > 2)
    raise DataError(
        "it looks like a log with a row for each measurement, not a table of sweeps: "
        f"set {hint.option} if those are its sweep, beam and level{otherwise}"
    )


def refuse_ranks(levels: NDArray, beside: list[str]) -> None:
    """`beside` names the file's other arrays of the same shape."""
    numbers = [name for name in beside if _NUMBER.search(folded(name))]
    if numbers and not (np.diff(levels[:500].astype(float), axis=1) > 0).any():
        raise DataError(
            f"its levels fall along each row, so they are the strongest few beams, which {brief(numbers[0])} numbers: "
            "save both as the columns of one matrix, and read that with long"
        )


def _step(sample: Sample, column: int) -> float:
    """By how much the column changes from each row to the next, or 0 if that varies."""
    steps = np.diff(
        np.nan_to_num([number_or_nan(row[column]) for row in sample.rows], nan=np.nan, posinf=np.nan, neginf=np.nan)
    )
    return float(steps[0]) if np.ptp(steps) < 0.02 * abs(steps[0]) else 0.0


def rounds_of(beams: NDArray) -> NDArray | None:
    """The sweep of each measurement, if beams come round in a fixed order, or rise and start again."""
    period = len(np.unique(beams))
    if (beams[period:] == beams[:-period]).all():
        return np.arange(len(beams)) // period
    rounds = np.r_[0, (np.diff(beams) <= 0).cumsum()]
    return rounds if 3 * rounds[-1] < len(beams) else None  # in a random order, every second beam would start one


def plain_log(sample: Sample, level: int | None = None, one_sweep: bool = False) -> Hint | None:
    """Columns that name each row's sweep and beam, so that no two rows are alike. A file may be `one_sweep`."""
    rows = len(sample.rows)
    if rows < 4 or sample.width < 2:
        return None
    names = [folded(name) for name in sample.names or [""] * sample.width]
    cells = {column: [row[column] for row in sample.rows] for column in range(min(sample.width, _MOST_COLUMNS))}
    changes = {column: sum(a != b for a, b in pairwise(each)) for column, each in cells.items()}
    numeric = [column for column in cells if sample.holds_numbers(column) and sample.filled(column)]
    if not numeric:
        return None
    whole = {c for c in numeric if all(re.fullmatch(r"\d{1,5}(\.0*)?", cell) for cell in sample.filled(c))}
    negative, in_dbm = ({c for c in numeric if np.mean(sample.numbers([c]) < top) > 0.5} for top in (0, -30))
    first_dbm = min(in_dbm, default=None)
    if level is None:
        level = max(
            numeric, key=lambda c: (bool(_LEVEL.search(names[c])), c == first_dbm, c in negative, c not in whole, c)
        )

    def distinct(columns: list[int]) -> int:
        return len(set(zip(*(cells[column] for column in columns), strict=True)))

    others = [column for column in cells if column != level and changes[column]]
    ids = [c for c in others if _NUMBER.search(names[c]) or c in whole or c not in numeric or _step(sample, c)]
    times = {column for column in others if re.search(r"\d[:/-]\d", cells[column][0])}
    levels = {column for column in negative if distinct([column]) > rows / 1.5}
    beams = sorted(  # angles may name them too
        others,
        key=lambda c: (not _BEAM.search(names[c]), not _NUMBER.search(names[c]), c in times | levels, -changes[c]),
    )
    sweeps = sorted(others, key=lambda c: (not _SWEEP.search(names[c]), changes[c]))[:8]
    stations = [column for column in others if _STATION.search(names[column])]
    for of_sweep, of_beam in [
        *(([sweep], [beam]) for beam, sweep in product(beams[:3], sweeps)),
        *(([sweep], [station, beam]) for beam, station, sweep in product(beams[:1], stations, sweeps)),
        *((sorted(pair), [beam]) for beam, pair in product(beams[:1], combinations(sweeps, 2))),
    ]:
        if len({*of_sweep, *of_beam}) < len(of_sweep + of_beam) or distinct(of_sweep + of_beam) < rows:
            continue
        # The levels of a table can differ in pairs by chance too, but not in runs, or so that they fill the grid.
        counts = distinct(of_sweep), distinct(of_beam)
        in_runs = len(of_sweep) == 1 and changes[of_sweep[0]] + 1 == counts[0]
        is_dense = rows > 0.7 * counts[0] * counts[1]
        is_telling = is_dense or (in_runs and of_beam[-1] in ids) or _BEAM.search(names[of_beam[-1]])
        if is_telling and rows >= 1.5 * max(counts):
            return _hint(sample, [of_sweep, of_beam, [level]])
    for beam in [column for column in beams[:3] if column in ids]:
        is_numbering = _NUMBER.search(names[beam]) or (beam in whole and level in negative) or sample.width == 2
        rounds = rounds_of(np.unique(np.char.zfill(cells[beam], 20), return_inverse=True)[1])
        if is_numbering and rounds is not None and (rounds[-1] or one_sweep):
            return _hint(sample, [[], [beam], [level]])
    return None


def ranked_log(sample: Sample, chosen: list[int] | None = None) -> Hint | None:
    """Columns of levels, the `chosen` ones if any, beside as many that say which beam each level is of."""
    everything = range(sample.width)
    if len(sample.rows) < 4 or sample.width < 2 * len(chosen or [0]):
        return None
    sets = [[column] for column in everything if sample.holds_lists(column)]
    if sample.names:
        sets += families(sample.names, everything)
    elif not chosen and sample.width <= _MOST_COLUMNS:
        sets.append(np.flatnonzero((sample.numbers(everything) < -30).mean(axis=0) > 0.3).tolist())
    for levels in filter(None, [chosen] if chosen else sets):
        shifted = ([column + shift for column in levels] for shift in (-1, 1, -len(levels), len(levels)))
        if beams := next((each for each in (*sets, *shifted) if _are_ranks(sample, each, levels)), None):
            # The serving beam often comes first, in columns without a number.
            step = levels[1] - levels[0] if len(levels) > 1 else 0
            wider = [beams[0] - step, *beams], [levels[0] - step, *levels]
            if step > 1 and _are_ranks(sample, *wider) and (sample.numbers(wider[1][:1]) < 0).any():
                beams, levels = wider
            is_key = 0 not in beams + levels and len({row[0] for row in sample.rows}) == len(sample.rows)
            return _hint(sample, [[0] if is_key else [], beams, levels])
    return None


def _are_ranks(sample: Sample, beams: list[int], levels: list[int]) -> bool:
    """Whether `beams` hold whole numbers that differ within a row, and are named so or stand by falling levels."""
    if len(levels) == 1 and not sample.holds_lists(levels[0]):
        return False
    if len(beams) != len(levels) or not set(beams + levels) <= set(range(sample.width)) or set(beams) & set(levels):
        return False
    bare = [
        [row[column].lstrip(ascii_letters + "_# ") for column in beams] for row in sample.rows[:GLANCE_ROWS]
    ]  # SSB_3 is 3
    numbers, levels_db = Sample(None, bare).numbers(range(len(beams))), sample.numbers(levels)
    if numbers.shape != levels_db.shape or numbers.shape[1] < 2:
        return False
    used = (numbers >= 0) & (numbers < 2**16 - 1) & (np.abs(levels_db) < 250)
    numbers, levels_db = np.where(used, numbers, np.nan), np.where(used, levels_db, np.nan)
    if (
        not used[:, :2].any(axis=0).all()
        or (numbers[used] % 1).any()
        or not np.nan_to_num(np.diff(numbers, axis=0)).any()
    ):
        return False
    repeats = (np.diff(np.sort(numbers), axis=1) == 0).any(axis=1)
    named = sample.names and all(_NUMBER.search(folded(sample.names[column])) for column in beams)
    return bool(repeats.mean() < 0.1 and (named or not (np.diff(levels_db, axis=1) > 0).any()))


def _hint(sample: Sample, roles: list[list[int]]) -> Hint:
    values: list[Any] = [naming(columns, sample.names) if columns else None for columns in roles]
    return Hint(f"long={typed(values)}", roles)
