"""Logs, which have a row for each measurement or for the strongest few, as tables of sweeps."""

import math
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from beamgym.files.cells import id_order, is_number, number_or_nan
from beamgym.files.sources import DataError, brief, check_size, listing
from beamgym.files.sweeps import Sweeps
from beamgym.files.table import Table


def read_log(table: Table, roles: list[list[int]]) -> tuple[Sweeps, NDArray]:
    """`roles` are the columns of SWEEP, BEAM and LEVEL. Also gives each row's sweep, or −1."""
    of_sweep, of_beam, of_level = roles
    if len({*of_sweep, *of_beam, *of_level}) < sum(map(len, roles)) or len(of_level) not in (1, len(of_beam)):
        raise DataError("long needs different columns for SWEEP, BEAM and LEVEL, and a beam's column for each level's")
    rows, levels, names = _measurements(table, of_beam, of_level)
    is_ranked = len(of_level) > 1 or table.kind(of_level[0]) == "list"
    heard = ~np.isnan(levels) & ~np.isin(levels, table.options.marked_levels)
    if not heard.any():
        raise DataError("nothing is heard in the log: every level is missing")
    if is_ranked:  # an unused rank often has a beam number such as −1
        names = [pc.if_else(heard, each, None) for each in names]
    beam, ids, shape = _beams(names)
    keys = None
    if of_sweep:
        sweep_of_row, keys = _sweeps([table.column(column).combine_chunks() for column in of_sweep])
    else:
        sweep_of_row = np.arange(len(table.cells)) if is_ranked else _rounds(beam)
    sweep = sweep_of_row[rows]
    unnamed = (beam < 0) | (sweep < 0)
    if (lost := unnamed & heard).any():
        raise DataError(f"row {rows[lost.argmax()] + 1:,} of the log has a level, but no sweep or no beam: fill it in")
    count = int(sweep_of_row.max()) + 1
    check_size(count, len(ids))
    values = np.full((count, len(ids)), np.nan, np.float32)
    cell = (sweep * len(ids) + beam)[heard]
    values.ravel()[cell] = levels[heard]
    if (clashes := values.ravel()[cell] != levels[heard]).any():
        first = np.flatnonzero(heard)[clashes.argmax()]
        raise DataError(
            f"beam {brief(ids[beam[first]])} has two levels in the sweep of row {rows[first] + 1:,}: "
            "if the log holds several users or cells, give long a list of columns for SWEEP or BEAM"
        )
    note = f" ({listing(ids, 2)}), from a log of {table.labels(of_level)} by {table.labels(of_beam)}"
    return Sweeps(values, shape, ids, "ranked log" if is_ranked else "log", keys, note=note), sweep_of_row


def _measurements(table: Table, of_beam: list[int], of_level: list[int]) -> tuple[NDArray, NDArray, list[pa.Array]]:
    """For each measurement: its row, its level, and the cells that name its beam."""
    if table.kind(of_level[0]) == "list":
        levels, rows = table.lists(of_level[0])
        numbers, beam_rows = table.lists(of_beam[0])
        if not np.array_equal(rows, beam_rows):
            raise DataError("some rows list unequally many beams and levels: correct them")
        return rows, levels.astype(np.float32), [pa.array(numbers)]
    names = [table.column(column).combine_chunks() for column in of_beam]
    if len(of_level) > 1:
        names = [pa.concat_arrays([each.cast(pa.string()) for each in names])]
    return np.tile(np.arange(len(table.cells)), len(of_level)), table.numbers(of_level).T.ravel(), names


def _distinct(columns: list[pa.Array]) -> tuple[NDArray, pa.Table]:
    """Which distinct combination of these cells each row has, and those combinations in order of appearance."""
    codes, *more = (each.dictionary_encode("encode").indices.to_numpy() for each in columns)
    for each in more:
        codes = pd.factorize(codes.astype(np.int64) * (each.max() + 1) + each)[0]
    first_rows = np.maximum.accumulate(codes).searchsorted(np.arange(codes.max() + 1, dtype=codes.dtype))
    return codes, pa.table({str(index): each.take(first_rows) for index, each in enumerate(columns)})


def _beams(names: list[pa.Array]) -> tuple[NDArray, tuple[str, ...], tuple[int, ...]]:
    """Each measurement's beam or −1, the beams' ids, and their shape. Two columns name a beam together, as 7/12."""
    codes, distinct = _distinct(names)
    check_size(1, len(distinct) - 1)
    parts = [[_beam_id(str(cell)) for cell in column.to_pylist()] for column in distinct.columns]
    labels = ["/".join(each) if all(each) else "" for each in zip(*parts, strict=True)]
    ids = tuple(sorted({*labels} - {""}, key=id_order))
    shape = tuple(len({*part} - {""}) for part in parts)
    return pd.Index(ids).get_indexer(labels)[codes], ids, shape if math.prod(shape) == len(ids) else (len(ids),)


def _beam_id(cell: str) -> str:
    """3, 03 and 3.0 are one beam."""
    return "" if cell.lower() in ("none", "nan") else f"{number_or_nan(cell):.15g}" if is_number(cell) else cell


def _sweeps(columns: list[pa.Array]) -> tuple[NDArray, pa.Table]:
    """Each row's sweep or −1, and what the columns say of each sweep. Mixed rows are ordered by numbers and times."""
    codes, keys = _distinct(columns)
    order = np.flatnonzero(np.all([column.is_valid() for column in keys.columns], axis=0))
    named = codes[np.isin(codes, order)] if len(order) < len(keys) else codes
    sortable = [name for name in keys.column_names if re.match(r"-?\d+\.?\d*$|\d{4}-|\d\d:", str(keys[name][0]))]
    if sortable and (named[1:] < named[:-1]).any():
        order = order[pc.sort_indices(keys.take(order), [(name, "ascending") for name in sortable])]
    return pd.Index(order).get_indexer(np.arange(len(keys)))[codes], keys.take(order)


def _rounds(beam: NDArray) -> NDArray:
    """Each measurement's sweep or −1, if the beams come round in a fixed order, or rise and start again."""
    named = beam[beam >= 0]
    period = named.max(initial=0) + 1
    rounds = np.r_[0, (np.diff(named) <= 0).cumsum()]
    if (named[period:] == named[:-period]).all():
        rounds = np.arange(len(named)) // period
    elif 3 * rounds[-1] >= len(named):  # in a random order, every second beam would start a round
        raise DataError("its beams do not come round in order, so long needs a column for SWEEP")
    sweep = np.full(len(beam), -1)
    sweep[beam >= 0] = rounds
    return sweep
