import copy

import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.impute import KNNImputer
from sklearn.tree import DecisionTreeRegressor

import beamgym
from beamgym import agents
from beamgym.agents.imputers.growing import grow_forest
from beamgym.agents.imputers.masking import Masking

IMPUTERS = {
    "rf": lambda: agents.RandomForest(trees=10),
    "mf": lambda: agents.MissForest(trees=5),
    "cgan": lambda: agents.ConditionalGAN(pretrain_epochs=100, epochs=3),
    "knn": agents.NearestNeighbours,
}


@pytest.mark.parametrize("name", IMPUTERS)
def test_an_imputer_works_alone_and_on_each_row_apart(name, bumps_db):
    masking = Masking(8)
    imputer = IMPUTERS[name]()
    with pytest.raises(ValueError, match="not fitted"):
        imputer.transform(bumps_db)
    training_db = masking.copies(bumps_db[:500], 3)[0] if name == "mf" else bumps_db[:500]
    imputer.fit(training_db, *([] if name == "knn" else [masking]))
    masked_db = Masking(8, seed=1).copies(bumps_db[500:], 1)[0]
    imputed_db = imputer.transform(masked_db)
    hidden = np.isnan(masked_db)
    np.testing.assert_allclose(imputed_db[~hidden], masked_db[~hidden], atol=1e-4)
    assert (
        abs(imputed_db - bumps_db[500:])[hidden].mean()
        < 0.5 * abs(bumps_db.mean(axis=0) - bumps_db[500:])[hidden].mean()
    )
    np.testing.assert_allclose(imputer.transform(masked_db[7:8])[0], imputed_db[7], atol=1e-3)
    with pytest.raises(ValueError, match="24 beams"):
        imputer.transform(masked_db[:, 1:])


@pytest.mark.parametrize("filler", [0, 20, 63])
@pytest.mark.parametrize("rows", [2000, 20_000])  # a large node is split on a sample
def test_a_tree_finds_a_known_step_wherever_the_filler_is(filler, rows):
    codes = np.random.default_rng(0).integers(64, size=(rows, 1), dtype=np.uint8)
    targets = (codes > 37).astype(np.float32)
    forest, _, _ = grow_forest(codes, np.array([filler], np.uint8), targets, np.arange(1), 1, np.arange(1))
    assert (forest.threshold.tolist(), forest.child.tolist()) == ([37, 255, 255], [1, 1, 2])
    np.testing.assert_array_equal(forest.leaves(codes)[0], 1 + targets[:, 0])


@pytest.mark.parametrize("outputs", [1, 3])
def test_a_tree_on_one_feature_is_scikit_learns_on_the_same_draws(outputs):
    rng = np.random.default_rng(outputs)
    codes = rng.integers(64, size=(400, 1), dtype=np.uint8)
    targets = rng.normal(size=(400, outputs)).astype("f4")
    _, rows, leaves = grow_forest(codes, np.array([30], np.uint8), targets, np.arange(1), 9, np.arange(1))
    theirs = DecisionTreeRegressor(min_samples_leaf=9).fit(codes[rows], targets[rows]).apply(codes[rows])
    assert len(rows) == 400 > len(set(rows))
    assert len(set(zip(leaves, theirs, strict=True))) == len(set(leaves)) == len(set(theirs)) > 15


def test_the_forest_is_as_accurate_as_scikit_learns(bumps_db):
    masking = Masking(6)
    means_db = bumps_db[:500].mean(axis=0)
    masked_db, source = masking.copies(bumps_db[:500], 10)
    reference = RandomForestRegressor(20, min_samples_leaf=4, max_features="sqrt", random_state=0)
    reference.fit(np.where(np.isnan(masked_db), means_db, masked_db), bumps_db[source])
    test_db, source = Masking(6, seed=1).copies(bumps_db[500:], 10)
    ours_db = agents.RandomForest(20).fit(bumps_db[:500], masking).transform(test_db)
    hidden = np.isnan(test_db)
    theirs_db = reference.predict(np.where(hidden, means_db, test_db))
    ours, theirs = (np.sqrt(np.mean((each - bumps_db[500:][source])[hidden] ** 2)) for each in (ours_db, theirs_db))
    assert ours == pytest.approx(theirs, rel=0.1)


def test_miss_forest_stops_by_its_rule_and_refuses_too_many_beams(bumps_db):
    imputer = agents.MissForest(trees=3, passes=30).fit(Masking(12).copies(bumps_db, 1)[0])
    assert len(imputer.models) % 24 == 0
    assert 2 <= len(imputer.models) // 24 < 30
    with pytest.raises(ValueError, match="2,048"):
        agents.MissForest().fit(np.zeros((3, 3000)))


def test_the_cgan_has_the_papers_layers(bumps_db):
    generator = agents.ConditionalGAN(0, 0).fit(bumps_db).generator
    assert [w.shape for w in generator.weights] == [(128, 124), (256, 128), (256, 256), (128, 256), (24, 128)]


@pytest.mark.parametrize("seed", [0, 1])
def test_the_discriminator_alone_teaches_the_generator(seed):
    sweeps_db = np.random.default_rng(0).normal(-60, 1, (32, 12))
    sweeps_db[0] = -100  # an untrained generator gives about the lowest level
    masked_db = Masking(3, seed=9).copies(sweeps_db[1:], 1)[0]

    def error_db(epochs):
        imputer = agents.ConditionalGAN(0, epochs, reconstruction=0).fit(sweeps_db, Masking(3, seed=seed))
        return abs(imputer.transform(masked_db) - sweeps_db[1:])[np.isnan(masked_db)].mean()

    assert error_db(450) < error_db(0) - 4


@pytest.mark.parametrize(("rows", "hidden_share"), [(500, 0), (500, 0.3), (7, 0)])
def test_knn_gives_scikit_learns_values(bumps_db, rows, hidden_share):
    rng = np.random.default_rng(0)
    sweeps_db = (bumps_db + rng.normal(size=bumps_db.shape)).astype(np.float32)  # no ties
    training_db = np.where(rng.random((rows, 24)) < hidden_share, np.nan, sweeps_db[:rows])
    probed = rng.random((100, 24)).argsort(axis=1) < np.r_[0, 24, rng.integers(3, 24, 98)][:, None]
    masked_db = np.where(probed, sweeps_db[500:], np.nan)
    imputer = agents.NearestNeighbours().fit(training_db)
    reference = KNNImputer(n_neighbors=20).fit(training_db)
    np.testing.assert_allclose(imputer.transform(masked_db), reference.transform(masked_db), atol=1e-3)
    np.testing.assert_allclose(imputer.transform(masked_db[:1]), reference.transform(masked_db[:1]), atol=1e-3)


@pytest.fixture(scope="module")
def fitted(bumps_db):
    small = {
        "rf": agents.RandomForest(trees=3),
        "mf": agents.MissForest(trees=2, passes=1),
        "cgan": agents.ConditionalGAN(1, 1),
        "knn": agents.NearestNeighbours(),
    }
    return {name: imputer.fit(bumps_db[:100]) for name, imputer in small.items()}


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("rf", lambda rf: rf.forest.child.put(rf.forest.child[0], 0), "does not end"),  # a circle
        ("rf", lambda rf: rf.forest.child.put(0, len(rf.forest.child) - 1), "does not end"),  # no second child
        ("rf", lambda rf: rf.forest.threshold.put(0, 255), "does not end"),
        ("rf", lambda rf: rf.first_member.put(-2, rf.first_member[-1]), "each leaf has some"),
        ("rf", lambda rf: setattr(rf, "sweeps_db", rf.sweeps_db[:50]), "entries outside 0 to 49"),
        ("rf", lambda rf: setattr(rf, "sweeps_db", rf.sweeps_db.astype(np.float16)), "float16"),
        ("mf", lambda mf: mf.models[5].forest.feature.put(0, 24), "entries outside 0 to 23"),
    ],
)
def test_stored_values_must_agree_with_each_other(fitted, name, damage, message):
    imputer = copy.deepcopy(fitted[name])
    damage(imputer)
    with pytest.raises(ValueError, match=message):
        imputer.check(24)


@pytest.mark.parametrize("suffix", [".npz", ".mat"])
@pytest.mark.parametrize("name", IMPUTERS)
def test_a_saved_imputer_fills_in_the_same(fitted, name, suffix, bumps_db, tmp_path):
    beamgym.save_agent(fitted[name], tmp_path / f"imputer{suffix}")
    loaded = beamgym.load_agent(tmp_path / f"imputer{suffix}")
    masked_db = Masking(6).copies(bumps_db[-20:], 1)[0]
    np.testing.assert_array_equal(loaded.transform(masked_db), fitted[name].transform(masked_db))


class Spy:
    def fit(self, rows_db):
        self.training_db = rows_db
        self.known = []

    def transform(self, rows_db):
        self.known.append(int((~np.isnan(rows_db[0])).sum()))
        return np.where(np.isnan(rows_db), -70.0 - np.arange(24), rows_db)


@pytest.mark.parametrize(("probes", "first", "known"), [([4, 2, 3], 4, [4, 6]), (6, 3, [3, 4, 5]), ([1, 7], 1, [1])])
def test_directed_search_imputes_before_each_later_round(bumps_db, probes, first, known):
    spy = Spy()
    search = agents.DirectedSearch(spy, fit_on="masked", oversample=2)
    game = {"env": "measured", "data": bumps_db, "probes": probes}
    ours = beamgym.evaluate(beamgym.fit(search, **game), episodes=20, **game)
    random = beamgym.evaluate("random", episodes=20, **game)
    assert spy.known == known
    assert (~np.isnan(spy.training_db)).sum(axis=1).tolist() == [first] * 840
    np.testing.assert_array_equal(ours.records["probes"][:, :first], random.records["probes"][:, :first])
    for beams in ours.records["probes"].tolist():
        assert beams[first:] == [beam for beam in range(24) if beam not in beams[:first]][: len(beams) - first]


def test_a_covering_first_round_serves_each_kind_of_user_and_is_saved(tmp_path):
    sweeps_db = np.where(np.arange(24) == np.resize([3, 11, 11, 19], (400, 1)), -60.0, -90.0)
    options = {"data": sweeps_db + np.random.default_rng(0).normal(0, 1, (400, 24)), "probes": [3, 1]}
    beamgym.save_agent(
        beamgym.fit(agents.make("rf", first="cover", trees=3), "measured", **options), tmp_path / "a.npz"
    )
    probes = beamgym.evaluate(tmp_path / "a.npz", "measured", episodes=20, **options).records["probes"]
    assert {(first, *sorted(rest)) for first, *rest in probes[:, :3].tolist()} == {(11, 3, 19)}


def test_knn_is_scikit_learns_and_a_first_round_can_be_fixed(bumps_db):
    searches = {
        "ours": agents.make("knn", first=[3, 11, 19]),
        "theirs": agents.DirectedSearch(KNNImputer(n_neighbors=20), first=[3, 11, 19]),
    }
    comparison = beamgym.compare(searches, "measured", data=bumps_db, probes=[3, 3], episodes=50)
    assert (comparison["ours"].records["probes"][:, :3] == [3, 11, 19]).all()
    assert comparison["ours"].mean_gap_db == pytest.approx(comparison["theirs"].mean_gap_db, abs=0.02)
    with pytest.raises(ValueError, match="first must list the 4 beams"):
        beamgym.fit(agents.make("rf", first=[1, 2]), "measured", data=bumps_db, probes=[4, 4])
