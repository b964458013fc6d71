"""Beams keep the ids that a header or a log gives them, and files are matched by those."""

import numpy as np
import pandas as pd
import pytest

from beamgym.scenarios.measured import Measured

SWEEPS_DB = np.random.default_rng(4).normal(-80, 6, (60, 4)).round(2)
IDS = ("ssb 8", "ssb 9", "ssb 10", "ssb 40")
NAMED = pd.DataFrame(SWEEPS_DB, columns=IDS)
LOG = pd.DataFrame({"t": np.arange(60).repeat(4), "beam": [8, 9, 10, 40] * 60, "rsrp": SWEEPS_DB.ravel()})


def read(data, **options):
    return Measured(data=data, **options).table(0)


def test_ids_come_from_a_header_or_a_log():
    assert read(NAMED).layout.ids == IDS
    assert read(NAMED, probing_data=SWEEPS_DB - 3).layout.ids == IDS
    assert read(LOG, long=[0, 1, 2]).layout.ids == ("8", "9", "10", "40")
    assert read(LOG.assign(pci=7), long=["t", ["pci", "beam"], "rsrp"]).layout.ids == ("7/8", "7/9", "7/10", "7/40")
    assert read([NAMED, NAMED - 1], join="aps").layout.ids[3:5] == ("0/ssb 40", "1/ssb 8")
    assert read(SWEEPS_DB).layout.ids is None


def test_the_order_of_columns_does_not_matter():
    assert read(NAMED[sorted(IDS)]).digest == read(NAMED).digest
    compass = NAMED.set_axis(["north", "east", "south", "west"], axis=1)
    turned = compass.iloc[:, ::-1].rename(columns=str.upper)
    for table in (
        read(compass[:40], test_data=turned[40:], columns=":"),
        read([compass[:40], turned[40:]], columns=":"),
    ):
        assert table.layout.ids == ("north", "east", "south", "west")
        np.testing.assert_allclose(table.sweeps_db, SWEEPS_DB)


@pytest.mark.parametrize("join", [None, "aps"])
def test_other_beams_are_refused(join):
    shifted = NAMED.rename(columns={"ssb 8": "ssb 41"})
    data, test_data = ([each, each - 1] if join else each for each in (NAMED[:40], shifted[40:]))
    with pytest.raises(ValueError, match=r"lacks \(.*ssb 41\)"):
        read(data, test_data=test_data, join=join)


def test_a_test_log_may_name_other_beams():
    table = read(LOG[:160], test_data=LOG[160:].replace({"beam": {8: 41}}), long=[0, 1, 2], floor_db=-120)
    assert table.layout.ids == ("8", "9", "10", "40", "41")
    np.testing.assert_allclose(table.sweeps_db[-1], [-120, *SWEEPS_DB[-1, 1:], SWEEPS_DB[-1, 0]])
