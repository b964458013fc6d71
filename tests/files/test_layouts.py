"""The layouts that people have, and the advice that leads from a refusal to the right table."""

import gzip
import json
import os
import re

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from beamgym.files import tabular
from beamgym.files.channels import read_channels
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


@pytest.fixture(autouse=True, params=["whole", "in blocks"])
def either_parser(request, monkeypatch, in_tmp):
    """Small files are split by Python, and large ones by Arrow."""
    if request.param == "in blocks":
        monkeypatch.setattr(tabular, "_SAMPLE_ROWS", 26)
        monkeypatch.setattr(tabular, "_BLOCK_CHARACTERS", 500)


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
ADVISED = {
    "a log": ("a.csv", csv(LOG), {}, SWEEPS_DB),
    "a log among other columns": ("a.csv", csv(LOG.assign(ant1=0.5, ant2=0.7, snr=3.5)), {}, SWEEPS_DB),
    "a log with its level chosen": ("a.csv", csv(LOG), {"columns": "rsrp"}, SWEEPS_DB),
    "a bare log": ("a.csv", bare(LOG), {}, SWEEPS_DB),
    "a bare log of numbers": ("a.csv", bare(NUMBERED_LOG), {}, SWEEPS_DB),
    "a bare log of positive levels": ("a.csv", bare(NUMBERED_LOG + [0, 0, 110]), {"unit": "db"}, SWEEPS_DB + 110),  # noqa: RUF005
    "a bare log of angles": ("a.csv", bare(LOG.assign(beam_id=LOG.beam_id * 2.5 - 20)), {}, SWEEPS_DB),
    "a bare log with a quality": ("a.csv", bare(LOG.assign(rsrq=LOG.rsrp[::-1].to_numpy() / 8)), {}, SWEEPS_DB),
    "a log of antennas": ("a.csv", csv(LOG.assign(rsrp0=LOG.rsrp - 2, rsrp1=LOG.rsrp - 4)), {}, SWEEPS_DB),
    "a log with spaces in its names": ("a.csv", csv(LOG).replace("beam_id", "SSB Index"), {}, SWEEPS_DB),
    "angles in each file": (
        "s_*.txt",
        [bare(np.c_[np.linspace(-45, 45, 12), row]) for row in SWEEPS_DB],
        {},
        SWEEPS_DB,
    ),
    "a log as a matrix": ("a.npy", NUMBERED_LOG.to_numpy(), {}, SWEEPS_DB),
    "a log as a frame": (None, LOG.assign(time=pd.to_datetime(LOG.time)), {}, SWEEPS_DB),
    "a log with holes": ("a.csv", csv(LOG[~HOLES.ravel()]), {}, HOLED_DB),
    "a log without sweeps": ("a.csv", csv(SWEEP_FILE[~HOLES.ravel()]), {}, HOLED_DB),
    "a log with a time for each row": ("a.csv", csv(LOG.assign(time=range(360))), {"long": [0, 1, 2]}, SWEEPS_DB),
    "a log of two users": ("a.csv", csv(TWO_USERS), {"long": [0, 1, 2]}, SWEEPS_DB),
    "a log of two cells": ("a.csv", csv(LOG.assign(pci=LOG.beam_id // 6, beam_id=LOG.beam_id % 6)), {}, SWEEPS_DB),
    "the strongest few": ("a.csv", csv(RANKED), {}, RANKED_DB),
    "their levels chosen": ("a.csv", csv(RANKED), {"columns": "rsrp_*"}, RANKED_DB),
    "the serving beam first": ("a.csv", csv(RANKED).replace("ssb_1,rsrp_1", "ssb,rsrp"), {}, RANKED_DB),
    "the strongest few, bare": ("a.csv", bare(RANKED), {}, RANKED_DB),
    "the strongest few in lists": (
        "a.csv",
        csv(pd.DataFrame({"ids": BEST.tolist(), "rsrp": BEST_DB.tolist()})),
        {"columns": "rsrp"},
        RANKED_DB,
    ),
    "a column in each file": ("s_*.txt", [lines(row[:, None]) for row in SWEEPS_DB], {}, SWEEPS_DB),
    "a named column in each file": (
        "s_*.txt",
        ["power dBm\n" + lines(row[:, None]) for row in SWEEPS_DB],
        {},
        SWEEPS_DB,
    ),
    "a row in each file": ("[day 1]/s_*.csv", [lines([row]) for row in np.sort(SWEEPS_DB)], {}, np.sort(SWEEPS_DB)),
    "a counted row in each file": ("s_*.csv", [lines([[i, *row]]) for i, row in enumerate(SWEEPS_DB)], {}, SWEEPS_DB),
    "aligned with two tabs": ("a.txt", lines(SWEEPS_DB, between="\t\t"), {}, SWEEPS_DB),
    "beams without numbers": ("a.csv", csv(BARE.set_axis(list("abcdefghijkl"), axis=1).assign(t=1)), {}, SWEEPS_DB),
    "ranked beams with names": (
        "a.csv",
        csv(RANKED.assign(**"B" + RANKED.filter(like="ssb").astype(str))),
        {},
        RANKED_DB,
    ),
    "a log under two headers": ("a.csv", "When,,What\n" + csv(LOG), {}, SWEEPS_DB),
    "a vector in each file": ("s_*.npy", list(SWEEPS_DB), {}, SWEEPS_DB),
    "a ranking in each file": (
        "s_*.csv",
        [csv(rows.sort_values("rsrp")) for _, rows in SWEEP_FILE.groupby(LOG.time)],
        {},
        SWEEPS_DB,
    ),
    "named beams in rows": ("a.csv", NAMED.T.add_prefix("sweep_").to_csv(), {}, SWEEPS_DB),
    "numbered beams in rows": ("a.csv", BARE.set_axis(TIMES).T.to_csv(index_label="Beam"), {}, SWEEPS_DB),
    "two families": (
        "a.csv",
        csv(pd.concat([NAMED.assign(beam_mean=0), -BARE.add_prefix("snr")], axis=1)),
        {},
        SWEEPS_DB,
    ),
    "positions beside bare levels": ("a.csv", bare(np.c_[POSITIONS_M, SWEEPS_DB]), {}, SWEEPS_DB),
    "a label among bare levels": ("a.npy", np.insert(SWEEPS_DB, 6, np.arange(30) % 7, axis=1), {}, SWEEPS_DB),
    "a header one name short": ("a.csv", NAMED.to_csv(index_label=False), {}, SWEEPS_DB),
    "a header of uneven numbers": ("a.csv", csv(BARE.set_axis([9, *range(20, 31)], axis=1)), {}, SWEEPS_DB),
    "a struct beside positions": ("a.mat", {"pos": POSITIONS_M, "meas": {"rsrp": SWEEPS_DB}}, {}, SWEEPS_DB),
    "two sheets": ("a.xlsx", workbook(places=pd.DataFrame(POSITIONS_M[:9]), run=NAMED), {}, SWEEPS_DB),
    "Windows text": ("a.csv", csv(NAMED.assign(route="Genève")).encode("cp1252"), {}, SWEEPS_DB),
    "UTF-16": ("a.txt", csv(NAMED, sep="\t").encode("utf-16"), {}, SWEEPS_DB),
    "UTF-16 without a mark": ("a.txt", csv(NAMED).encode("utf-16-be"), {}, SWEEPS_DB),
    "points and commas": ("a.csv", csv(NAMED, sep=";", decimal=",").replace(",", ".", 1), {}, SWEEPS_DB),
    "a word for not heard": ("a.csv", csv(NAMED.mask(HOLES), na_rep="lost"), {}, HOLED_DB),
    "glitches": ("a.csv", bare(np.where(HOLES, [950.37, -700.4] * 6, SWEEPS_DB)), {}, HOLED_DB),
    "a beam of marks": (
        "a.npy",
        np.where(HOLES | (np.arange(12) == 0), 0, SWEEPS_DB),
        {},
        HOLED_DB * np.r_[np.nan, [1] * 11],
    ),
    "a mark among powers": ("a.npy", np.where(HOLES, -1, 10 ** (SWEEPS_DB / 10)), {"unit": "linear"}, HOLED_DB),
    **{
        f"the mark {mark}": ("a.csv", bare(np.where(HOLES, mark, SWEEPS_DB)), {}, HOLED_DB)
        for mark in (2**31 - 1, 123456789, 3.4028235e38, 0, 99, -9999, np.inf)
    },
}


@pytest.mark.parametrize("case", ADVISED)
def test_advice_leads_to_the_right_table(case):
    name, content, options, expected_db = ADVISED[case]
    data, options = made(name, content), dict(options)
    for attempt in range(3):
        try:
            table = read(data, **options)
            break
        except ValueError as error:
            assert len(str(error)) < 400
            option, text = re.search(r"(\w+)=(\S+?)[,;]?( |$)", str(error).split(": ", 1)[1]).groups()[:2]
            assert attempt < 2, error
        try:
            options[option] = json.loads(text)
        except ValueError:
            options[option] = text
        if option == "long":
            options.pop("columns", None)
    assert attempt
    assert_levels(table, expected_db)


def test_the_advice_on_axes_includes_the_right_ones():
    cube = SWEEPS_DB.reshape(30, 3, 4).transpose(1, 2, 0)
    with pytest.raises(ValueError, match=re.escape("beam_axes=[0,1] (30 sweeps of 12)")):
        read(cube)


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.csv", bare(BARE.T), {"beam_axes": 0}),
        ("a.xlsx", workbook(run=NAMED.T.reset_index()), {"beam_axes": 0}),
        (None, BARE.T, {"beam_axes": 0}),
        ("a.csv", csv(NAMED, sep=":"), {"delimiter": ":"}),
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
        ("a.csv", csv(NAMED.astype(str) + " dBm"), {}, "'-77.93 dBm' is not a number"),
        ("a.csv", csv(pd.DataFrame({"p": [list(enumerate(row)) for row in SWEEPS_DB.tolist()]})), {}, "not a number"),
        ("a.txt", "% 1 2 3\n" + bare(BARE, sep=" "), {}, "line 1 .* has 4 cells"),
        ("a.mat", {"beam_idx": BEST, "rsrp": BEST_DB}, {"array": "rsrp"}, "strongest few beams, which beam_idx"),
        ("a.csv", csv(NAMED) + "the end\n", {}, r"line 32 \(the end\) has 1 cells"),
        ("a.csv", csv(NAMED.assign(note="a")).replace(",a", ',"a', 1), {}, "never closed"),
        ("a.csv", csv(NAMED).replace(str(SWEEPS_DB[28, 3]), "x" * 9000), {}, r"not a number \(line 30, beam_3\)"),
        (
            "a.csv",
            csv(NAMED + HOLES * 900),
            {},
            r"12 cells .* row 1 .* beam_0: correct them$",
        ),
        ("a.csv", csv(pd.DataFrame({"p": [*SWEEPS_DB.tolist(), [-70, -71]]})), {}, "row 31 lists 2 levels"),
        ("a.mat", {"pos": POSITIONS_M, "s": cells([np.ones(2), np.ones(3)])}, {}, "suggests positions"),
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
    assert "in the sheet run (beam_0, …, beam_11)" in read(made(*READABLE["a workbook with notes"])).notes[0]
    assert "(column 1, …, column 12); ignored column 0" in read(np.c_[np.arange(30), SWEEPS_DB]).notes[0]
    assert "of rsrp by beam_id and time; ignored snr" in read(LOG.assign(snr=1), long=[0, 1, 2]).notes[0]
    assert len(read(made("s*.npy", list(SWEEPS_DB)), join="rows").notes) == 5


def test_small_tables_of_whole_levels_are_not_taken_for_logs():
    rng = np.random.default_rng(0)
    for _ in range(100):
        levels_db = rng.normal(rng.choice([-80, 25]), 4, (rng.integers(12, 60), rng.integers(2, 9))).round()
        assert_levels(read(levels_db, unit="db"), levels_db)


def test_channels_may_have_axes_of_length_one_and_text_options():
    channels = SWEEPS_DB[:, :6] + 1j * SWEEPS_DB[:, 6:]
    for array in (channels[:, None, :, None], channels[None], np.stack([channels.real, channels.imag], -1)[:, None]):
        np.testing.assert_array_equal(read_channels(made("h.npy", array), None)[0], channels)
    pairs = BARE.set_axis([f"{part} {m}" for part in ("Re", "IM") for m in range(6)], axis=1)
    made("h.csv", csv(pairs, sep=":").encode("utf-16"))
    np.testing.assert_array_equal(read_channels("h.csv", None, ":", "utf-16")[0], channels)
    with pytest.raises(ValueError, match=r"correct it$"):  # the cell has no option missing
        read_channels(made("h.csv", csv(pairs.mask(HOLES), na_rep="lost")), None)
    with pytest.raises(ValueError, match="array is only for"):
        read_channels("h.csv", "h")
    with pytest.raises(ValueError, match="same values"):
        read_channels([channels, channels], None)
