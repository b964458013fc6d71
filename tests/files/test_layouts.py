"""The layouts that people have, and the questions that lead from a refusal to the right table."""

import gzip
import os
import re

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from beamgym.scenarios.measured import Measured

SWEEPS_DB = np.random.default_rng(1).normal(-80, 6, (30, 12)).round(2)
BARE = pd.DataFrame(SWEEPS_DB)
NAMED = BARE.add_prefix("beam_")
TIMES = pd.date_range("2026-03-04", periods=30, freq="s").astype(str).to_numpy()
LOG = pd.DataFrame({"time": TIMES.repeat(12), "beam_id": np.tile(np.arange(12), 30), "rsrp": SWEEPS_DB.ravel()})
NUMBERED_LOG = LOG.assign(time=np.arange(30).repeat(12))
BEST = np.argsort(-SWEEPS_DB)[:, :4]
BEST_DB = np.take_along_axis(SWEEPS_DB, BEST, 1)
RANKED = pd.DataFrame(
    {"time": TIMES}
    | {f"{name}_{k + 1}": part[:, k] for k in range(4) for name, part in (("ssb", BEST), ("rsrp", BEST_DB))}
)
RANKED_DB = np.where((BEST[..., None] == np.arange(12)).any(axis=1), SWEEPS_DB, np.nan)
POSITIONS_M = np.random.default_rng(2).uniform(-50, 50, (30, 3))
HOLES = np.eye(30, 12, dtype=bool)
HOLED_DB = np.where(HOLES, np.nan, SWEEPS_DB)


pytestmark = pytest.mark.usefixtures("in_tmp")


def csv(frame, **options):
    return frame.to_csv(**{"index": False} | options)


def bare(frame, **options):
    return csv(pd.DataFrame(frame), header=False, **options)


def lines(rows, form="{}", between=","):
    return "".join(between.join(map(form.format, row)) + "\n" for row in rows)


def cells(entries, shape=None):
    array = np.empty(len(entries), object)
    array[:] = list(entries)
    return array.reshape(shape or (-1, 1))


def workbook(**sheets):
    def save(path):
        with pd.ExcelWriter(path) as book:
            for name, frame in sheets.items():
                frame.to_excel(book, sheet_name=name, index=False)

    return save


def v73_cells(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        for index, row in enumerate(SWEEPS_DB):
            file.create_dataset(f"#refs#/{index}", data=row[:, None]).attrs["MATLAB_class"] = np.bytes_("double")
        references = [[file[f"#refs#/{index}"].ref for index in range(30)]]
        file.create_dataset("run/sweeps", data=references, dtype=h5py.ref_dtype).attrs["MATLAB_class"] = np.bytes_(
            "cell"
        )


def with_objects(path):
    """SciPy writes no objects, so two are appended as MATLAB stores them."""

    def element(kind, content):
        return np.array([kind, len(content)], "<u4").tobytes() + content + bytes(-len(content) % 8)

    def matrix(kind, *parts):
        return element(14, element(6, np.array([kind, 0], "<u4").tobytes()) + b"".join(parts))

    savemat(path, {"rsrp": SWEEPS_DB, "valid": SWEEPS_DB > -80})
    handle = matrix(13, element(5, np.array([2, 1], "<i4").tobytes()), element(1, b""), element(6, bytes(8)))
    with open(path, "ab") as file:  # noqa: PTH123
        for name in (b"started", b"ended"):
            file.write(matrix(17, element(1, name), element(1, b"MCOS"), element(1, b"datetime"), handle))


def made(name, content):
    """Write a file in the test's folder, and give what `data` should be."""
    if name is None:
        return content
    if isinstance(content, list):
        for index, each in enumerate(content):
            made(name.replace("*", str(index + 1)), each)
        return name
    os.makedirs(os.path.dirname(name) or ".", exist_ok=True)  # noqa: PTH103, PTH120
    if callable(content):
        content(name)
    elif isinstance(content, dict):
        savemat(name, content)
    elif isinstance(content, np.ndarray):
        np.save(name, content)
    else:
        with open(name, "wb") as file:  # noqa: PTH123
            file.write(content if isinstance(content, bytes) else content.encode())
    return name


def read(data, **options):
    return Measured(data=data, **options).table(0)


def assert_levels(table, expected_db):
    np.testing.assert_allclose(table.sweeps_db, np.nan_to_num(expected_db, nan=table.floor_db), atol=1e-4)


READABLE = {
    "aligned": ("a.txt", lines(SWEEPS_DB, "{:16.7e}", "")),
    "aligned with tabs too": ("a.dat", lines(SWEEPS_DB, "{:9.2f}", " ").replace("   ", " \t", 40)),
    "aligned with decimal commas": ("a.txt", lines(SWEEPS_DB, "{:9.2f}", "").replace(".", ",")),
    "aligned under a header": ("a.txt", NAMED.to_string(index=False)),
    "a header as a comment": ("a.txt", lambda path: np.savetxt(path, SWEEPS_DB, header="run 3\n" + " ".join(NAMED))),
    "a folder like a partition": ("p=-55/a.csv", bare(BARE)),
    "parquet there": ("p=-55/a.parquet", NAMED.to_parquet),
    "gzip": ("a.csv.gz", gzip.compress(csv(NAMED).encode())),
    "mixed line ends": ("a.csv", bare(BARE).replace("\n", "\r\n", 9).replace("\r\n", "\r", 3)),
    "lines of spaces": ("a.csv", bare(BARE).replace("\n", "\n  \n")),
    "semicolons in labels": ("a.csv", csv(NAMED.assign(**{"az ; el": "0 ; 5"}))),
    "line ends in labels": ("a.csv", csv(NAMED.assign(note='one\n"two"'))),
    "a delimiter after each row": ("a.csv", csv(NAMED).replace("\n", ",\n").replace(",\n", "\n", 1)),
    "words before bare levels": ("a.csv", bare(pd.concat([pd.DataFrame([["a"] * 13] * 30), BARE], axis=1))),
    "names in mixed cases": ("a.csv", csv(NAMED).replace("beam_1,", " BEAM 1 ,")),
    "a bracketed list": ("a.csv", csv(pd.DataFrame({"cam1": "a", "cam2": "b", "pwr": SWEEPS_DB.tolist()}))),
    "a list as NumPy prints it": ("a.csv", csv(pd.DataFrame({"t": TIMES, "pwr": list(map(str, SWEEPS_DB))}))),
    "a list with semicolons": ("a.csv", csv(pd.DataFrame({"t": TIMES, "pwr": lines(SWEEPS_DB, between=";").split()}))),
    "lists alone": ("a.txt", "\n".join(map(str, SWEEPS_DB.tolist()))),
    "lists in parquet": ("a.parquet", pd.DataFrame({"pwr": SWEEPS_DB.tolist()}).to_parquet),
    "arrays in a frame": (None, pd.DataFrame({"pwr": list(SWEEPS_DB), "x": 1})),
    "a workbook with notes": ("a.xlsx", workbook(notes=pd.DataFrame({"about": ["a", "b"]}), run=NAMED)),
    "a workbook of numbered beams": ("a.XLSX", lambda path: (BARE.to_excel("a.xlsx"), os.rename("a.xlsx", path))),  # noqa: PTH104
    "an instrument's export": ("a.csv", "!analyser\n\nBEGIN\n" + csv(NAMED) + "END\n\n"),
    "padded notes": ("a.csv", "Rows,30" + "," * 11 + "\n" + csv(NAMED.set_index(TIMES), index=True) + "END" + "," * 12),
    "notes around bare levels": ("a.txt", "Run of 4 March\n" + bare(BARE, sep=" ") + "end of data\n"),
    "a row of units": ("a.csv", csv(NAMED).replace("\n", "\n" + "dBm," * 11 + "dBm\n", 1)),
    "points and commas": ("a.csv", csv(NAMED, sep=";", decimal=",").replace(",", ".", 1)),
    "labels with spaces, and tabs": ("a.tsv", "Route 1\n" + csv(NAMED.rename("Point {}".format), index=True, sep="\t")),
    "two indexes": ("a.csv", csv(NAMED.assign(**{"Unnamed: 0": range(30), "Unnamed: 0.1": range(5, 35)}))),
    "a label, a trip and a time": (None, NAMED.assign(best=BEST[:, 0], trip=np.arange(30) // 7 - 80, t=range(30))),
    "any words in the names": ("a.csv", csv(BARE.add_prefix("top_pos_label_"))),
    "nested lists": ("a.csv", csv(pd.DataFrame({"h": "[[1.5]]", "pwr": SWEEPS_DB[:, :, None].tolist()}))),
    "a matrix in each cell": ("a.csv", csv(pd.DataFrame({"pwr": list(map(str, SWEEPS_DB.reshape(30, 3, 4)))}))),
    "lists of NumPy's numbers": ("a.csv", csv(pd.DataFrame({"pwr": [str(list(row)) for row in SWEEPS_DB]}))),
    "nested lists in parquet": ("a.parquet", pd.DataFrame({"pwr": SWEEPS_DB.reshape(30, 3, 4).tolist()}).to_parquet),
    "complex without imaginary parts": ("a.npy", SWEEPS_DB + 0j),
    "a masked array": (None, np.ma.masked_array(SWEEPS_DB)),
    "a struct": ("a.mat", {"run": {"meas": {"rsrp": SWEEPS_DB, "note": "x"}}}),
    "a cell for each sweep": ("a.mat", {"sweeps": cells(SWEEPS_DB[:, :, None], (1, -1))}),
    "a cell for each level": ("a.mat", {"sweeps": SWEEPS_DB.astype(object)}),
    "a struct for each sweep": ("a.mat", {"s": np.rec.fromarrays([cells(SWEEPS_DB), cells(range(30))], names="p,t")}),
    "cells in v7.3": ("a.mat", v73_cells),
    "objects and a mask": ("a.mat", with_objects),
    "an axis of length one": ("a.npy", SWEEPS_DB[:, None, :, None]),
}


@pytest.mark.parametrize("case", READABLE)
def test_what_is_unambiguous_is_read(case):
    assert_levels(read(made(*READABLE[case])), SWEEPS_DB)


SWEEP_FILE = LOG[["beam_id", "rsrp"]]
TWO_USERS = LOG.assign(time=TIMES[:15].repeat(24), ue=np.tile(["a", "b"], 15).repeat(12))
BY_INDEX = {"long": [0, 1, 2]}
BY_RANK = {"long": [0, "1:9:2", "2:9:2"], "unlisted": "floor"}
BY_ROWS = {"join": "rows"}
# The file, the options that settle it, of which the question must name the first, and the table if it is another.
ASKED = {
    "a log": ("a.csv", csv(LOG), BY_INDEX),
    "a log among other columns": ("a.csv", csv(LOG.assign(ant1=0.5, ant2=0.7, snr=3.5)), BY_INDEX),
    "a log of two antennas": ("a.csv", csv(LOG.assign(rsrp1=LOG.rsrp[::-1].values)).replace("p,", "p0,"), BY_INDEX),
    "a bare log": ("a.csv", bare(LOG), BY_INDEX),
    "a bare log of numbers": ("a.csv", bare(NUMBERED_LOG), BY_INDEX),
    "a bare log of angles": ("a.csv", bare(LOG.assign(beam_id=LOG.beam_id * 2.5 - 20)), BY_INDEX),
    "a bare log with a quality": ("a.csv", bare(LOG.assign(rsrq=LOG.rsrp[::-1].to_numpy() / 8)), BY_INDEX),
    "a log as a matrix": ("a.npy", NUMBERED_LOG.to_numpy(), BY_INDEX),
    "a log as a frame": (None, LOG.assign(time=pd.to_datetime(LOG.time)), BY_INDEX),
    "a log with holes": ("a.csv", csv(LOG[~HOLES.ravel()]), BY_INDEX, HOLED_DB),
    "a log without sweeps": ("a.csv", csv(SWEEP_FILE[~HOLES.ravel()]), {"long": [None, 0, 1]}, HOLED_DB),
    "a log of two users": ("a.csv", csv(TWO_USERS), {"long": [["time", "ue"], 1, 2]}),
    "a log of two cells": (None, LOG.assign(pci=LOG.beam_id // 6, beam_id=LOG.beam_id % 6), {"long": [0, [3, 1], 2]}),
    "a log under two headers": ("a.csv", "When,,What\n" + csv(LOG), BY_INDEX),
    "the strongest few": ("a.csv", csv(RANKED), BY_RANK, RANKED_DB),
    "the strongest few, bare": ("a.csv", bare(RANKED), BY_RANK, RANKED_DB),
    "the strongest few, with names": (
        None,
        RANKED.assign(**"B" + RANKED.filter(like="ssb").astype(str)),
        BY_RANK,
        RANKED_DB,
    ),
    "the strongest few in lists": (
        "a.csv",
        csv(pd.DataFrame({"ids": BEST.tolist(), "rsrp": BEST_DB.tolist()})),
        {"long": [None, "ids", "rsrp"], "unlisted": "floor"},
        RANKED_DB,
    ),
    "a column in each file": ("s_*.txt", [lines(row[:, None]) for row in SWEEPS_DB], BY_ROWS),
    "a named column in each file": ("s_*.txt", ["power dBm\n" + lines(row[:, None]) for row in SWEEPS_DB], BY_ROWS),
    "a counted column in each file": ("s_*.csv", [bare(np.c_[range(12), row]) for row in SWEEPS_DB], BY_ROWS),
    "a row in each file": ("[day 1]/s_*.csv", [lines([row]) for row in SWEEPS_DB], BY_ROWS),
    "a counted row in each file": ("s_*.csv", [lines([[i, *row]]) for i, row in enumerate(SWEEPS_DB)], BY_ROWS),
    "a vector in each file": ("s_*.npy", list(SWEEPS_DB), BY_ROWS),
    "a ranking in each file": (
        "s_*.csv",
        [csv(rows.sort_values("rsrp")) for _, rows in SWEEP_FILE.groupby(LOG.time)],
        {"long": [None, 0, 1], "join": "rows"},
    ),
    "two tabs": ("a.txt", lines(SWEEPS_DB, between="\t\t"), {"columns": "::2"}),
    "beams without numbers": (
        "a.csv",
        csv(BARE.set_axis(list("abcdefghijkl"), axis=1).assign(t=1)),
        {"columns": ":12"},
    ),
    "named beams in rows": ("a.csv", NAMED.T.add_prefix("sweep_").to_csv(), {"beam_axes": 0}),
    "numbered beams in rows": ("a.csv", BARE.set_axis(TIMES).T.to_csv(index_label="Beam"), {"beam_axes": 0}),
    "three axes": ("a.npy", SWEEPS_DB.reshape(30, 3, 4).transpose(1, 2, 0), {"beam_axes": [0, 1]}),
    "two families": ("a.csv", csv(NAMED.join(-BARE.add_prefix("snr"))), {"columns": "beam_*"}),
    "two panels": (
        None,
        BARE.set_axis([f"{p}_{b}" for p in ("top", "low") for b in range(6)], axis=1),
        {"columns": "*"},
    ),
    "a beam without a number": ("a.csv", csv(NAMED.rename(columns={"beam_11": "best"})), {"columns": ":"}),
    "positions beside bare levels": ("a.csv", bare(np.c_[POSITIONS_M, SWEEPS_DB]), {"columns": "3:"}),
    "small positions": ("a.csv", bare(np.c_[POSITIONS_M / 5, SWEEPS_DB]), {"columns": "3:"}),
    "a label among bare levels": ("a.npy", np.insert(SWEEPS_DB, 6, np.arange(30) % 7, 1), {"columns": [":6", "7:"]}),
    "a header one name short": ("a.csv", NAMED.to_csv(index_label=False), {"header": False}),
    "a header of uneven numbers": ("a.csv", csv(BARE.set_axis([9, *range(20, 31)], axis=1)), {"header": True}),
    "a struct beside positions": ("a.mat", {"pos": POSITIONS_M, "meas": {"rsrp": SWEEPS_DB}}, {"array": "meas.rsrp"}),
    "two sheets": ("a.xlsx", workbook(places=pd.DataFrame(POSITIONS_M[:9]), run=NAMED), {"array": "run"}),
    "Windows text": ("a.csv", csv(NAMED.assign(route="Genève")).encode("cp1252"), {"encoding": "cp1252"}),
    "UTF-16": ("a.txt", csv(NAMED, sep="\t").encode("utf-16"), {"encoding": "utf-16"}),
    "UTF-16 without a mark": ("a.txt", csv(NAMED).encode("utf-16-be"), {"encoding": "utf-16-be"}),
    "colons": ("a.csv", csv(NAMED, sep=":"), {"delimiter": ":"}),
    "a word for not heard": ("a.csv", csv(NAMED.mask(HOLES), na_rep="lost"), {"missing": "lost"}, HOLED_DB),
    "glitches": (
        "a.csv",
        bare(np.where(HOLES, [950.37, -700.4] * 6, SWEEPS_DB)),
        {"missing": [950.37, -700.4]},
        HOLED_DB,
    ),
    **{
        f"the mark {mark}": ("a.csv", bare(np.where(HOLES, mark, SWEEPS_DB)), {"missing": mark}, HOLED_DB)
        for mark in (2**31 - 1, 123456789, 3.4028235e38, 0, 99, -9999, np.inf)
    },
}


@pytest.mark.parametrize("case", ASKED)
def test_a_question_names_the_option_that_gives_the_right_table(case):
    name, content, options, *expected_db = ASKED[case]
    data = made(name, content)
    with pytest.raises(ValueError, match=rf"\b{next(iter(options))}\b") as caught:
        read(data)
    assert len(str(caught.value)) < 300
    assert not re.search(r"(array|long|missing|encoding|delimiter)=|columns=[^\":]", str(caught.value))
    assert_levels(read(data, **options), *expected_db or [SWEEPS_DB])


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.csv", bare(BARE.T), {"beam_axes": 0}),
        ("a.xlsx", workbook(run=NAMED.T.reset_index()), {"beam_axes": 0}),
        (None, BARE.T, {"beam_axes": 0}),
        ("a.csv", csv(NAMED[sorted(NAMED)]), {"columns": " Beam_*"}),
        ("a.csv", csv(LOG.sample(frac=1, random_state=0)), {"long": "[Time,BEAM ID,rsrp]"}),
        ("a.csv", csv(NUMBERED_LOG.sort_values(["beam_id", "rsrp"])), {"long": [0, 1, 2]}),
        ("a.csv", csv(NUMBERED_LOG.assign(time=99 - NUMBERED_LOG.time)), {"long": [0, 1, 2]}),
        ("a.csv", csv(LOG.assign(beam_id="b" + LOG.beam_id.astype(str))), {"long": [0, 1, 2]}),
        ("a.csv", csv(LOG, sep=";", decimal=",") + ";;\n", {"long": [0, 1, 2]}),
        ("s_*.csv", [csv(rows) for _, rows in SWEEP_FILE.groupby(LOG.time)], {"columns": "rsrp", "join": "rows"}),
        ("s_*.txt", [lines(row[:, None]).replace(".", ",") for row in SWEEPS_DB], {"decimal": ",", "join": "rows"}),
        ("a.mat", {"pos": POSITIONS_M, "meas": {"rsrp": SWEEPS_DB}}, {"array": "meas.rsrp"}),
    ],
    ids=lambda value: "" if len(str(value)) > 50 else str(value),
)
def test_options_are_followed(name, content, options):
    assert_levels(read(made(name, content), **options), SWEEPS_DB)


def test_logs_join_whatever_beams_each_heard():
    first, second = (
        LOG[:120].query("beam_id != 0"),
        LOG[120:].query("beam_id != 10").assign(day=lambda f: f.index // 60),
    )
    expected_db = SWEEPS_DB.copy()
    expected_db[:10, 0] = expected_db[10:, 10] = np.nan
    table = read([first.assign(day=0), second], long=[0, 1, 2], group="day")
    assert_levels(table, expected_db)
    assert table.blocks.tolist() == [0] * 10 + np.arange(1, 5).repeat(5).tolist()
    assert read([LOG, LOG.assign(rsrp=LOG.rsrp - 3)], long=[0, 1, 2], join="aps").layout.shape == (2, 12)
    with pytest.raises(ValueError, match="same sweeps"):
        read([LOG[12:], LOG[:-12]], long=[0, 1, 2], join="aps")


def test_a_row_that_one_ap_does_not_hear_keeps_its_place():
    expected_db = SWEEPS_DB.copy()
    expected_db[[0, 28], 6:] = np.nan
    assert_levels(read(made("ap*.csv", [bare(expected_db[:, :6]), bare(expected_db[:, 6:])]), join="aps"), expected_db)


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.csv", csv(NAMED), {"array": "a"}, "array is only for"),
        ("a.npy", SWEEPS_DB, {"array": "a"}, "array is only for"),
        ("a.npy", SWEEPS_DB, {"header": True}, "header is only for"),
        ("a.npy", SWEEPS_DB, {"missing": "lost"}, "no text such as"),
        ("a.parquet", NAMED.to_parquet, {"decimal": ","}, "decimal is only for"),
        ("a.xlsx", workbook(run=NAMED), {"encoding": "cp1252"}, "encoding is only for"),
        (None, NAMED, {"delimiter": ";"}, "delimiter is only for"),
        (None, NAMED, {"join": "aps"}, "a file for each AP"),
        (None, NAMED, {"group": "beam_*"}, "one column"),
        (None, NAMED, {"columns": "0:13"}, "its 12 columns"),
        (None, LOG, {"long": [0, 1, 2], "columns": "rsrp"}, "leave columns out"),
        (None, LOG, {"long": [0, 1]}, "SWEEP, BEAM, LEVEL"),
        (None, LOG, {"long": [0, 1, 2], "group": "beam_id"}, "within a sweep"),
        (None, pd.concat([LOG, LOG[:1].assign(rsrp=-50)]), {"long": [0, 1, 2]}, "beam 0 has two levels"),
        (None, LOG.assign(time=LOG.time.mask(LOG.index == 7)), {"long": [0, 1, 2]}, "row 8 .* no sweep"),
        ("a.csv", csv(NAMED), {"encoding": "klingon"}, "must name an encoding"),
        ("a.csv", csv(NAMED.astype(str) + " dBm"), {}, "no rows of numbers, .* dBm"),
        (
            "a.csv",
            csv(pd.DataFrame({"p": [list(enumerate(row)) for row in SWEEPS_DB.tolist()]})),
            {},
            "no rows of numbers",
        ),
        ("a.txt", "% 1 2 3\n" + bare(BARE, sep=" "), {}, "line 1 .* has 4 cells"),
        ("a.mat", {"beam_idx": BEST, "rsrp": BEST_DB}, {"array": "rsrp"}, "every row descends"),
        ("a.csv", csv(NAMED[:20]) + "pause\n" + bare(BARE), {}, r"line 22 \(pause\) has 1 cells"),
        ("a.xlsx", csv(NAMED), {}, "it is no workbook"),
        ("a.csv", csv(NAMED.assign(note="a")).replace(",a", ',"a', 1), {}, "never closed"),
        (
            "a.csv",
            csv(NAMED).replace(str(SWEEPS_DB[28, 3]), "x" * 9000),
            {},
            r"not a number \(row 29 of the data, beam_3\)",
        ),
        (
            "a.csv",
            csv(NAMED + HOLES * 900),
            {},
            "12 cells .* sweep 1, at beam beam_0",
        ),
        ("a.csv", csv(pd.DataFrame({"p": [*SWEEPS_DB.tolist(), [-70, -71]]})), {}, "row 31 lists 2 levels"),
        ("a*.csv", [csv(NAMED), csv(NAMED[:9]), bare(BARE)], {}, "a1.csv and a3.csv hold the same values"),
        ("a.h5", lambda path: h5py.File(path, "w").create_dataset("a", (2**26, 8, 8), "f4"), {}, "limit is 2³¹"),
        ("a.h5", lambda path: h5py.File(path, "w").create_dataset("a", (2**40, 64), "f4"), {}, "limit is 2³¹"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_refused_briefly(name, content, options, message):
    with pytest.raises(ValueError, match=message) as caught:
        read(made(name, content), **options)
    assert len(str(caught.value)) < 300


def test_a_name_is_not_a_pattern():
    made("run1.csv", bare(BARE - 9))
    assert_levels(read(made("run[1].csv", bare(BARE))), SWEEPS_DB)


@pytest.mark.parametrize("case", ["gzip", "parquet there", "a workbook with notes", "a struct", "cells in v7.3"])
def test_a_name_need_not_be_utf8(case):
    name = made(*READABLE[case])
    os.rename(name, odd := os.fsdecode(b"Gen\xe8ve") + name[name.index(".") :])  # noqa: PTH104
    table = read(odd)
    assert_levels(table, SWEEPS_DB)
    assert table.notes[0].encode().startswith(b"Gen")


def test_the_summary_names_what_was_chosen():
    assert "in the array run/meas/rsrp" in read(made(*READABLE["a struct"])).notes[0]
    assert "(beam_0, …, beam_11) in the sheet run" in read(made(*READABLE["a workbook with notes"])).notes[0]
    assert "(the columns 1 to 12, from 0); ignored the rest" in read(np.c_[np.arange(30), SWEEPS_DB]).notes[0]
    assert "of rsrp by beam_id; ignored snr" in read(LOG.assign(snr=1), long=[0, 1, 2]).notes[0]
    assert len(read(made("s*.npy", list(SWEEPS_DB)), join="rows").notes) == 5


def test_small_tables_of_whole_levels_are_not_taken_for_logs():
    rng = np.random.default_rng(0)
    for _ in range(100):
        levels_db = rng.normal(rng.choice([-80, 25]), 4, (rng.integers(12, 60), rng.integers(2, 9))).round()
        assert_levels(read(levels_db, unit="db"), levels_db)
