"""Logs, which have a row for each measurement or for the strongest few, as tables of sweeps."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from beamgym import checks
from beamgym.files.cells import is_number, number_or_nan
from beamgym.files.columns import chosen_columns
from beamgym.files.log_hints import plain_log, ranked_log, rounds_of
from beamgym.files.sources import DataError, brief, natural, refusing
from beamgym.files.tabular import Table, trimmed


class Log(NamedTuple):
    values: NDArray  # (sweeps, beams) float32, with NaN where the log has no level
    beams: list[str]
    shape: tuple[int, ...]
    sweeps: list[pa.Array]  # for each SWEEP column, what it says of each sweep
    groups: NDArray | None
    columns: list[list[int]]  # of the sweep, the beam and the level
    first_rows: NDArray  # where each sweep starts in the log


class _Entries(NamedTuple):
    """One for each measurement."""

    rows: NDArray  # which row of the log it is in
    levels: NDArray
    beams: list[Any]  # for each column that names the beam, its cells


def read_log(table: Table, long: Sequence[Any], group: int | None, missing: NDArray) -> Log:
    sample = table.sample
    roles = [[] if each is None else chosen_columns(each, sample.names, sample.width, "long") for each in long]
    of_sweep, of_beam, of_level = roles
    if len({*of_sweep, *of_beam, *of_level}) < sum(map(len, roles)) or len(of_level) not in (1, len(of_beam)):
        raise DataError("long needs different columns for SWEEP, BEAM and LEVEL, and a beam's column for each level's")
    is_ranked = len(of_level) > 1 or sample.holds_lists(of_level[0])
    cells = table.cells(of_sweep + of_beam)
    sweep_cells = [trimmed(each) for each in cells[: len(of_sweep)]]
    rows, levels, beam_cells = _entries(table, of_beam, of_level, cells[len(of_sweep) :])

    parts = [_beam_codes(each, sample.blanks) for each in beam_cells]
    unnamed = np.any(
        [codes < 0 for codes, _ in parts] + [pc.equal(each, "").to_numpy()[rows] for each in sweep_cells], axis=0
    )
    unheard = np.isnan(levels) | np.isin(levels, missing)
    if (lost := unnamed & ~unheard).any():
        raise DataError(f"row {rows[lost.argmax()] + 1:,} of the log has a level, but no sweep or no beam: fill it in")
    if unheard.all():
        raise DataError("nothing is heard in the log: every level is missing")
    kept = ~(unheard if is_ranked else unnamed)  # an unused rank often has a beam number such as −1
    rows, levels = rows[kept], levels[kept]
    beam, beams, shape = _beams([(codes[kept], labels) for codes, labels in parts])
    if sweep_cells:
        sweep = _sweep_codes(sweep_cells, rows)
    elif is_ranked:
        sweep = _renumbered(rows, by_value=True)[0]
    elif (rounds := rounds_of(beam)) is not None:
        sweep = rounds
    else:
        raise DataError("its beams do not come round in order, so long needs a column for SWEEP")

    count = int(sweep.max()) + 1
    with refusing():
        checks.table_size("the log's table", count, len(beams))
    values = np.full((count, len(beams)), np.nan, np.float32)
    values[sweep, beam] = levels
    clashes = ~np.isnan(levels) & (values[sweep, beam] != levels)
    if clashes.any() or (count == len(levels) and not is_ranked):
        at = clashes.argmax()
        fault = f"beam {brief(beams[beam[at]])} has two levels in the sweep of row {rows[at] + 1:,}"
        hint = ranked_log(sample, of_level) if is_ranked else plain_log(sample, of_level[0])
        advice = (
            f"set {hint.option}" if hint and hint.roles != roles else "give long a list of columns for SWEEP or BEAM"
        )
        raise DataError(f"{fault if clashes.any() else 'each sweep has only one measurement'}: {advice}")

    row_of_sweep = np.full(count, rows.max())
    np.minimum.at(row_of_sweep, sweep, rows)
    groups = None
    if group is not None:
        group_cells = trimmed(table.cells([group])[0])
        codes = _renumbered(group_cells)[0]
        if (codes[row_of_sweep][sweep] != codes[rows]).any():
            raise DataError("group changes within a sweep: add its column to SWEEP in long, or choose another")
        groups = group_cells.take(row_of_sweep).to_numpy().astype(str)
    return Log(values, beams, shape, [each.take(row_of_sweep) for each in sweep_cells], groups, roles, row_of_sweep)


@lru_cache(maxsize=4096)  # a folder's logs repeat the same beams
def beam_order(label: str) -> list[tuple[float, list[str]]]:
    return [(number_or_nan(part), []) if is_number(part) else (math.inf, natural(part)) for part in label.split("/")]


def _entries(table: Table, of_beam: list[int], of_level: list[int], beam_cells: list[Any]) -> _Entries:
    if table.sample.holds_lists(of_level[0]):
        (levels, lengths), (numbers, beam_lengths) = table.lists(of_level[0]), table.lists(of_beam[0])
        if (lengths != beam_lengths).any():
            raise DataError(f"row {(lengths != beam_lengths).argmax() + 1:,} lists unequally many beams and levels")
        return _Entries(np.repeat(np.arange(len(lengths)), lengths), levels, [pa.chunked_array([numbers])])
    levels = table.numbers(of_level)
    if len(of_level) > 1:
        beam_cells = [pa.chunked_array([chunk for each in beam_cells for chunk in trimmed(each).chunks])]
    return _Entries(np.tile(np.arange(len(levels)), len(of_level)), levels.T.ravel(), beam_cells)


def _beams(parts: list[tuple[NDArray, list[str]]]) -> tuple[NDArray, list[str], tuple[int, ...]]:
    """Each entry's beam, the beams' names, and their shape. Several columns name a beam together, as 7/12."""
    sizes = tuple(len(labels) for _, labels in parts)
    beam, found = _renumbered(np.ravel_multi_index([codes for codes, _ in parts], sizes), by_value=True)
    if len(found) > checks.MAX_BEAMS:
        raise DataError(f"it names {len(found):,} beams, and the limit is 16,384: is long [SWEEP, BEAM, LEVEL]?")
    columns = [np.take(labels, codes) for (_, labels), codes in zip(parts, np.unravel_index(found, sizes), strict=True)]
    names = ["/".join(labels) for labels in zip(*columns, strict=True)]
    return beam, names, sizes if math.prod(sizes) == len(names) else (len(names),)


def _renumbered(keys: Any, by_value: bool = False) -> tuple[NDArray, Any]:
    """Numbers from 0 for the distinct keys, in order of appearance or of value, and those keys."""
    encoded = pc.dictionary_encode(pa.chunked_array([keys]) if isinstance(keys, np.ndarray) else keys).combine_chunks()
    codes, distinct = encoded.indices.to_numpy(), encoded.dictionary
    if not by_value:
        return codes, distinct
    order = pc.sort_indices(distinct).to_numpy()
    return order.argsort()[codes], distinct.take(order).to_numpy(zero_copy_only=False)


@lru_cache(maxsize=4096)
def _beam_label(cell: str) -> str:
    """3, 03 and 3.0 are one beam."""
    return f"{number_or_nan(cell):.15g}" if is_number(cell) else cell


def _beam_codes(cells: Any, blanks: Any) -> tuple[NDArray, list[str]]:
    """Each cell's place among the beams' labels, or −1 for a blank."""
    codes, distinct = _renumbered(trimmed(cells))
    labels = list(map(_beam_label, distinct.to_pylist()))
    known = sorted({label for label in labels if label.lower() not in blanks} - {"nan"}, key=beam_order)
    place = {label: index for index, label in enumerate(known)}
    return np.array([place.get(label, -1) for label in labels])[codes], known


def _sweep_codes(columns: list[Any], rows: NDArray) -> NDArray:
    """Sweeps keep the order of the log. Where their rows are mixed, numbers and ISO times put them in order."""
    parts = [_renumbered(cells) for cells in columns]

    def combined(codes: list[NDArray], by_value: bool) -> NDArray:
        keys = np.zeros(len(rows), np.int64)
        for each in codes:
            keys = _renumbered(keys.astype(np.int64) * (int(each.max()) + 1) + each[rows], by_value)[0]
        return keys

    as_logged = combined([codes for codes, _ in parts], by_value=False)
    if (np.diff(as_logged[rows.argsort(kind="stable")]) >= 0).all():
        return as_logged
    return combined([_ranks(distinct)[codes] for codes, distinct in parts], by_value=True)


def _ranks(labels: pa.Array) -> NDArray:
    def are_all(pattern: str) -> bool:
        return pc.all(pc.match_substring_regex(labels, f"^({pattern})?$")).as_py()

    if are_all(r"-?\d+(\.\d*)?([eE][-+]?\d+)?"):
        labels = pc.if_else(pc.equal(labels, ""), None, labels).cast(pa.float64())
    elif not are_all(r"(\d{4}-\d\d-\d\d|\d\d:\d\d).*"):
        return np.arange(len(labels))
    return pc.sort_indices(labels).to_numpy().argsort()
