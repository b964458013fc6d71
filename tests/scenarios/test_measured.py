import io

import duckdb
import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import savemat

import beamgym
from beamgym.games.setting import load_setting
from beamgym.tables.export import write_export

SWEEPS_DB = np.random.default_rng(0).normal(-80, 6, (80, 12)).round(2)
FRAME = pd.DataFrame(SWEEPS_DB).add_prefix("beam_")
CLEAN = FRAME.to_csv(index=False)


def read(data, **options):
    return load_setting("measured", data=data, **options).table


def written(folder, text, name="sweeps.csv"):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / name


def same(table, expected_db=SWEEPS_DB):
    np.testing.assert_allclose(table.sweeps_db, expected_db, atol=1e-4)
    np.testing.assert_array_equal(table.splits, read(expected_db).splits)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", "."), ("\t", ","), ("|", ".")]),
    st.sampled_from(["named", "numbered", "none"]),
    *[st.booleans()] * 6,
    st.integers(0, 999),
)
def test_a_table_as_people_save_it_reads_as_the_clean_one(
    tmp_path_factory, dialect, header, index, bom, crlf, title, gaps, spaces, seed
):
    rng = np.random.default_rng(seed)
    sweeps_db = rng.normal(-80, 6, (rng.integers(20, 60), rng.integers(5, 20))).round(2)
    separator, decimal = dialect
    frame = pd.DataFrame(sweeps_db).add_prefix("Beam " if header == "named" else "")
    lines = frame.to_csv(sep=separator, decimal=decimal, index=index, header=header != "none").splitlines()
    padding = separator * lines[0].count(separator)
    if spaces:
        lines = [line.replace(separator, f" {separator} ") for line in lines]
    if gaps:
        lines = [*lines[:5], "", padding, *lines[5:], ""]
    if title:
        lines = ["Drive test 3" + padding * (seed % 2), "", *lines]
    same(
        read(written(tmp_path_factory.mktemp("t"), "\ufeff" * bom + ("\r\n" if crlf else "\n").join(lines))), sweeps_db
    )


def save_hdf5(path, values, matlab=False):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["run/rsrp"] = values.T if matlab else values
        file["run/time"] = np.arange(80)
        if matlab:
            file["run/rsrp"].attrs["MATLAB_class"] = np.bytes_("double")


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.npy", np.save),
        ("a.npz", lambda path, values: np.savez_compressed(path, rsrp=values, time=np.arange(80))),
        ("a.mat", lambda path, values: savemat(path, {"rsrp": values, "time": np.arange(80), "note": "x"})),
        ("a.mat", lambda path, values: save_hdf5(path, values, matlab=True)),
        ("a.h5", save_hdf5),
        ("a.txt", np.savetxt),
        ("it's [1].CSV", lambda path, values: np.savetxt(path, values, delimiter=",")),
        ("a.parquet", lambda path, values: duckdb.from_df(FRAME.assign(time=1.5)).write_parquet(str(path))),
    ],
)
def test_every_format_reads_alike_and_is_left_unchanged(tmp_path, name, save):
    save(tmp_path / name, SWEEPS_DB)
    before = (tmp_path / name).read_bytes()
    same(read(str(tmp_path / name)))
    assert (tmp_path / name).read_bytes() == before


def test_other_columns_never_become_beams(tmp_path):
    extras = {
        "time_s": np.arange(80) * 0.1,
        "x": -70.0,
        "y": np.random.default_rng(0).uniform(-50, 50, 80),
        "best_beam": SWEEPS_DB.argmax(axis=1),
        "ue": "a",
    }
    frame = pd.concat([pd.DataFrame(extras), FRAME], axis=1)
    table = read(written(tmp_path, frame.to_csv()))
    same(table)
    assert "ignored (unnamed), time_s" in table.notes[0]
    same(read(frame[sorted(frame.columns)]))
    unnamed = np.column_stack([np.arange(80), SWEEPS_DB, SWEEPS_DB.argmax(axis=1) + 1])
    same(read(unnamed))
    same(read(written(tmp_path, pd.DataFrame(unnamed).to_csv(header=False))))
    with_position = np.column_stack([np.random.default_rng(0).uniform(-50, 50, (80, 2)), SWEEPS_DB])
    with pytest.raises(ValueError, match="set columns to the beams"):
        read(with_position)
    same(read(with_position, columns="2:"))
    same(read(written(tmp_path, pd.DataFrame(SWEEPS_DB, columns=np.linspace(-55, 55, 12)).to_csv(index=False))))


@pytest.mark.parametrize(
    ("cell", "options"),
    [
        ("", {}),
        ("NaN", {}),
        ("-inf", {}),
        ("#N/A", {}),
        ("-999", {"missing": -999}),
        ("none heard", {"missing": "none heard"}),
    ],
)
def test_unheard_cells_sit_at_the_floor_and_empty_rows_go(tmp_path, cell, options):
    frame = FRAME.astype(object)
    frame.iloc[3, 4] = cell
    table = read(written(tmp_path, frame.to_csv(index=False) + ",".join([cell] * 12)), **options)
    assert len(table.sweeps_db) == 80
    assert table.sweeps_db[3, 4] == table.floor_db == table.sweeps_db[table.users("train")].min()
    assert "1 cells not heard; 1 empty rows dropped" in table.notes[1]


def test_units_are_asked_for_and_the_callers_array_is_left_alone():
    power = (10 ** (SWEEPS_DB / 10)).astype(np.float32)
    with pytest.raises(ValueError, match="unit=db, unit=linear or unit=amplitude"):
        read(power)
    same(read(power, unit="linear"))
    assert power.min() > 0
    np.testing.assert_allclose(read(SWEEPS_DB + 200, unit="db").sweeps_db, SWEEPS_DB + 200, atol=1e-4)


def test_splits_are_contiguous_or_by_group_and_the_floor_ignores_test_rows(tmp_path):
    splits = read(np.tile(SWEEPS_DB, (5, 1))).splits.reshape(40, 10)
    assert (splits == splits[:, :1]).all()
    assert np.bincount(splits[:, 0]).tolist() == [28, 4, 8]
    by_day = read(
        written(tmp_path, FRAME.assign(day=[f"d{i % 4}" for i in range(80)]).to_csv()), group="day"
    ).splits.reshape(20, 4)
    assert (by_day == by_day[0]).all()
    assert set(by_day[0]) == {0, 1, 2}
    table = read(FRAME, test_data=FRAME[FRAME.columns[::-1]][:10] - 30)
    np.testing.assert_allclose(table.sweeps_db[table.users("test")], SWEEPS_DB[:10] - 30, atol=1e-4)
    assert table.floor_db >= np.float32(SWEEPS_DB.min())


def test_files_join_by_ap_in_natural_order_and_axes_can_be_named(tmp_path):
    for ap, number in enumerate((1, 2, 10)):
        np.save(tmp_path / f"bs{number}.npy", SWEEPS_DB[:, 4 * ap : 4 * ap + 4])
    with pytest.raises(ValueError, match="join=aps"):
        read(str(tmp_path / "bs*.npy"))
    cube = SWEEPS_DB.reshape(80, 3, 4).transpose(1, 2, 0)
    for table in (read(str(tmp_path / "bs*.npy"), join="aps"), read(cube, beam_axes=[0, 1])):
        same(table)
        assert table.layout.shape == (3, 4)
    same(read([SWEEPS_DB[:30], SWEEPS_DB[30:]]))


def test_a_test_file_cannot_also_train(tmp_path):
    for day in (1, 2):
        np.save(tmp_path / f"day{day}.npy", SWEEPS_DB[day:])
    with pytest.raises(ValueError, match="in both data and test_data"):
        read(str(tmp_path / "day*.npy"), test_data=tmp_path / "day2.npy")


@pytest.mark.parametrize(("decimal", "first", "second"), [(".", "1,234,567.5", "1,234"), (",", "1.234.567,5", "1.234")])
def test_a_stated_decimal_mark_settles_thousands(tmp_path, decimal, first, second):
    table = read(
        written(tmp_path, "b1;b2\n" + f"{first};{second}\n" * 30), decimal=decimal, unit="linear", columns="b*"
    )
    np.testing.assert_allclose(table.sweeps_db[0], 10 * np.log10([1234567.5, 1234]), atol=1e-4)


def test_groups_and_columns_of_arrays_and_tracks(tmp_path):
    np.savez(tmp_path / "a.npz", rsrp=SWEEPS_DB, day=np.arange(80) % 4)
    np.testing.assert_array_equal(read(tmp_path / "a.npz", group="day").blocks, np.arange(80) % 4)
    table = read(np.column_stack([np.arange(80) % 4, SWEEPS_DB]), group=0, columns=[3, "5:7"])
    np.testing.assert_allclose(table.sweeps_db, SWEEPS_DB[:, [2, 4, 5]], atol=1e-4)
    np.testing.assert_array_equal(
        read(np.tile(SWEEPS_DB[:, None], (1, 3, 1)), beam_axes=-1).blocks, np.arange(240) // 3
    )
    same(read(pd.concat([FRAME, FRAME.add_prefix("snr_")], axis=1), columns="beam_*"))


def npy_header(shape):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
    return file.getvalue()


def saved(save, *arrays, **named):
    save(file := io.BytesIO(), *arrays, **named)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "empty"),
        ("a.csv", "\n\n", "no rows"),
        ("a.csv", CLEAN.splitlines()[0], "no rows"),
        ("a.csv", CLEAN[:-30], "cut short"),
        ("a.csv", CLEAN.replace(str(SWEEPS_DB[50, 3]), "oops"), "'oops' is not a number"),
        ("a.csv", "tx_beam,rx_beam,rssi\n" + "1,2,-70\n" * 30, "set columns to the beams, or long"),
        (
            "a.csv",
            pd.concat([FRAME, FRAME.add_prefix("snr_")], axis=1).to_csv(),
            r"\(beam_0, …, beam_11\) and \(snr_beam_0, …, snr_beam_11\): set columns",
        ),
        ("a.csv", "b1;b2\n" + "1,234;5,678\n" * 30, "decimals or thousands"),
        ("a.csv", "1,2,3,5,8,13,21,34,55,56,57,58\n" + FRAME.to_csv(index=False, header=False), "set header"),
        ("a.csv", ",".join(["-70"] * 20_000), "limit is 16,384"),
        ("a.csv", CLEAN.encode("utf-16"), "UTF-8"),
        ("a.csv", FRAME.to_csv() + "Total" + ",-6400" * 12, "row of totals"),
        ("a.mat", "version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("a.mat", CLEAN, "cannot be read"),
        ("a.npy", saved(np.save, SWEEPS_DB)[:-100], "truncated"),
        ("a.npy", saved(np.save, np.array([[{}] * 2] * 2)), "no numeric array"),
        ("a.npy", saved(np.save, SWEEPS_DB * 1j), "channels"),
        ("a.npy", saved(np.save, SWEEPS_DB.reshape(8, 10, 12)), "beam_axes"),
        ("a.npy", saved(np.save, np.where(np.eye(80, 12), 0, SWEEPS_DB)), "The first is 0.0, .* set missing"),
        ("a.npy", saved(np.save, np.where(np.eye(80, 12), -9999, SWEEPS_DB)), "set missing"),
        ("a.npy", saved(np.save, np.where(np.eye(80, 12), np.inf, SWEEPS_DB)), "inf"),
        ("a.npy", saved(np.save, SWEEPS_DB * np.nan), "nothing is heard"),
        ("a.npy", saved(np.save, SWEEPS_DB[:2]), "more data"),
        ("a.npy", npy_header((2**26, 64)), "limit is 2³¹"),
        ("a.npz", saved(np.savez, a=SWEEPS_DB, b=SWEEPS_DB), r"a \(80, 12\), b .* set array"),
        ("a.npz", saved(np.savez, loss=np.ones(9)), "no numeric array"),
        ("a.pdf", "x", "ends in"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_bad_files_are_refused_in_one_line(tmp_path, name, content, message):
    with pytest.raises(ValueError, match=message) as caught:
        read(written(tmp_path, content, name))
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("env", "options", "suffix"),
    [("dmimo", {"beam_grid": (1, 3)}, ".npz"), ("cell", {"antennas": 8, "codebook": 6}, ".mat")],
)
def test_an_export_gives_the_same_results(tmp_path, env, options, suffix):
    write_export(load_setting(env, **options).table, tmp_path / f"t{suffix}")
    common = {"episodes": 200, "probes": [2, 2], "survey_size": 300, "noise_db": 1, "step_db": 1}
    original, again = (
        beamgym.compare(["knn"], env, **options, **common),
        beamgym.compare(["knn"], "measured", data=tmp_path / f"t{suffix}", **common),
    )
    for a, b in zip(original, again, strict=True):
        assert (a.mean_gap_db, a.mean_gap_interval_db, a.groups) == (b.mean_gap_db, b.mean_gap_interval_db, b.groups)
        assert (a.metrics, "minority_rate_bps_hz" in b.metrics) == (b.metrics, env == "cell")
    with pytest.raises(ValueError, match="set only data"):
        read(tmp_path / f"t{suffix}", split_seed=1)
