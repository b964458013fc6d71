"""The network's rules, against a plain model and closed forms."""

import math
from dataclasses import dataclass, field
from itertools import pairwise

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

import beamgym

EXACT = {"noise_db": 0, "step_db": 0}


@dataclass
class User:
    sweep_db: np.ndarray
    got: float = 0
    time: float = 0
    rate: float = 0
    heard: dict = field(default_factory=dict)


class PlainNetwork:
    """The rules as the manual gives them, without report errors."""

    def __init__(self, arrivals, rules):
        self.arrivals, self.rules = arrivals, rules
        self.seats, self.users, self.slot = [None] * rules.seats, [], 0
        self.admit()

    def admit(self):
        for slot, sweep_db in self.arrivals:
            if slot == self.slot < self.rules.slots:
                self.users.append(User(sweep_db))
                if None in self.seats:
                    self.seats[self.seats.index(None)] = self.users[-1]

    def step(self, beams, seats):
        beams = [4 * ap + beam for ap, beam in enumerate(beams)]
        data = [(beam, seat) for beam, seat in zip(beams, seats, strict=True) if seat >= 0 and self.seats[seat]]
        for seat, user in enumerate(self.seats):
            if user is None:
                continue
            signal = sum(10 ** (user.sweep_db[beam] / 10) for beam, to in data if to == seat)
            others = sum(10 ** (user.sweep_db[beam] / 10) for beam, to in data if to != seat)
            user.rate = min(math.log2(1 + signal / (1 + others)), 7.4)
            sent = min(user.rate, self.rules.file_size - user.got)
            user.time += sent / user.rate if user.rate else 1
            user.got += sent
            strongest = sorted(beams, key=lambda beam: -user.sweep_db[beam])[: self.rules.reported]
            user.heard |= {beam: user.heard.get(beam) for beam in beams}
            user.heard |= {beam: user.sweep_db[beam] for beam in strongest}
            if user.got >= self.rules.file_size - 1e-12:
                self.seats[seat] = None
        self.slot += 1
        self.admit()
        return -sum(user is not None for user in self.seats) / self.rules.seats


@pytest.mark.parametrize("options", [{"load": 3, "seats": 4}, {"load": 9, "seats": 2, "reported": 2, "hotspot": 0.5}])
def test_random_play_agrees_with_a_plain_model(hall, options):
    options = EXACT | options | {"file_size": 6, "slots": 150}
    moves = np.random.default_rng(1).integers([[0], [-1]], [[4], [options["seats"]]], (150, 2, 3))
    env = gym.make(hall, split="test", **options)
    game = env.game
    result = beamgym.evaluate(lambda obs: game.action(*moves[game.decode(obs).slot]), hall, episodes=1, **options)
    records = result.records
    sweeps_db = env.setting.table.sweeps_db[records["user"]].astype(float)
    plain = PlainNetwork(list(zip(records["arrival_slot"], sweeps_db, strict=True)), game.rules)
    env.reset(options={"key": records["key"][0]})
    for move in moves:
        obs, reward, terminated, truncated, info = env.step(game.action(*move))
        assert (reward, terminated, truncated) == (plain.step(*move), False, plain.slot == 150)
        view = env.decode(obs)
        assert view.slot == plain.slot
        assert obs in env.observation_space
        for seat, user in enumerate(plain.seats):
            assert view.seated[seat] == (user is not None) == info["action_mask"][0, 4 * seat + 4]
            heard = user.heard if user else {}
            np.testing.assert_allclose(view.reports_db[seat], [heard.get(b) or np.nan for b in range(12)], atol=1e-4)
            assert np.flatnonzero(view.unreported[seat]).tolist() == sorted(b for b in heard if heard[b] is None)
            expected = (6 - user.got, user.time, user.rate) if user else (0, 0, 0)
            assert (view.left[seat], view.waited[seat], view.rate[seat]) == pytest.approx(expected, abs=1e-5)
    throughputs = [user.got / (user.time or 1) for user in plain.users]
    np.testing.assert_allclose(records["throughput"], throughputs)
    assert info["mean_throughput"] == pytest.approx(result.mean_throughput) == np.mean(throughputs)
    assert info["dropped_share"] == result.dropped_share == np.mean([not user.time for user in plain.users]) > 0
    assert result.p5_throughput == sorted(throughputs)[math.ceil(0.05 * len(throughputs)) - 1]
    assert result.mean_delay_slots == pytest.approx(np.mean([user.time for user in plain.users if user.time]))


def test_bits_are_conserved(hall):
    """What the APs have sent is what the users have got."""
    options = {"load": 4, "file_size": 20, "seats": 3, "slots": 300}
    game = gym.make(hall, **options).game
    views = []

    def first_seats(obs):
        views.append(game.decode(obs))
        return game.action([0, 1, 2], [0, 1, 2])

    records = beamgym.evaluate(first_seats, hall, episodes=1, **options).records
    sent = 0
    for before, after in pairwise(views):
        stays = after.waited > 0
        np.testing.assert_allclose((before.left - after.left)[stays], after.rate[stays], atol=1e-4)
        sent += after.rate[stays].sum() + before.left[~stays].sum()
    assert 0 <= records["got"].sum() - sent <= 3 * 7.4  # the last slot is not seen
    assert records["got"].max() == 20


@pytest.mark.parametrize(
    ("seats", "sinr"),
    [([0, -1, -1], 100), ([0, 0, -1], 110), ([0, 1, 1], 100), ([0, 0, 0], 111)],
    ids=["one AP", "two add their powers", "an empty seat gets a pilot", "all"],
)
def test_a_lone_user_gets_the_closed_form_rate(hall, seats, sinr):
    options = {"levels_db": [[20], [10], [0]], "load": 0.002, "file_size": 1, "slots": 1500, "seats": 2}
    action = gym.make(hall, **options).game.action([0, 0, 0], seats)
    result = beamgym.evaluate(lambda obs: action, hall, episodes=2, **options)
    np.testing.assert_allclose(result.records["throughput"], math.log2(1 + sinr))
    assert result.references[0].mean_throughput == pytest.approx(math.log2(112))


def test_the_rate_has_a_cap(hall):
    result = beamgym.evaluate(lambda obs: [4, 0, 0], hall, episodes=2, levels_db=60, load=2, slots=200, seats=1)
    assert result.records["throughput"].max() == pytest.approx(7.4)
    assert result.interval()[1] == 7.4


def test_arrivals_are_poisson_from_the_split_and_the_same_for_all(hall):
    options = {"load": 10, "file_size": 5, "slots": 400, "episodes": 5}
    result = beamgym.evaluate(lambda obs: [0, 0, 0], hall, **options)
    records = result.records
    counts = np.bincount(np.bincount(records["episode"] * 400 + records["arrival_slot"], minlength=2000).clip(max=6))
    expected = [*stats.poisson.pmf(range(6), 2), stats.poisson.sf(5, 2)]
    assert stats.chisquare(counts, 2000 * np.array(expected)).pvalue > 0.001
    assert set(records["user"]) == set(gym.make(hall).setting.table.users("test"))
    for column in ("user", "arrival_slot"):
        np.testing.assert_array_equal(result.references[0].records[column], records[column])


def test_a_hotspot_crowds_its_share_of_the_users(hall):
    result = beamgym.evaluate(lambda obs: [0, 0, 0], hall, hotspot=0.7, load=100, slots=200, episodes=3)
    assert result.groups["hotspot"]["share"] == pytest.approx(0.7, abs=0.05)
    users = result.episodes.assign(x_m=result.records["position"][:, 0])
    widths_m = users.groupby(["groups", "episode"]).x_m.agg(np.ptp).to_dict()
    assert all(width_m <= 30 if groups == ("hotspot",) else width_m > 100 for (groups, _), width_m in widths_m.items())


@pytest.mark.parametrize(("options", "deviations_db"), [({"noise_db": 2}, (2, 0.2)), ({"bias_db": 2}, (2, 2))])
def test_a_reports_error_averages_out_and_its_bias_stays(hall, options, deviations_db):
    options = EXACT | options | {"load": 1000, "file_size": 1, "seats": 300, "samples": None, "slots": 101}
    env = gym.make(hall, **options)
    env.reset(seed=0)
    errors_db = [(env.decode(env.step([0, 0, 0])[0]).reports_db - env.true_sweep_db)[:, ::4] for _ in range(100)]
    assert (errors_db[0].std(), errors_db[-1].std()) == pytest.approx(deviations_db, rel=0.1)


def test_nr_reports_a_slots_pilots_as_one_round(hall):
    env = gym.make(hall, levels_db=[[20.5], [15.2], [-15]], reports="nr", noise_db=0, samples=None, load=1000)
    env.reset(seed=0)
    assert env.decode(env.step([0, 0, 0])[0]).reports_db[0, ::4].tolist() == [20, 16, -10]


def test_degenerate_policies_earn_nothing_undue():
    options = {"slots": 300, "episodes": 3, "split": "val"}
    game = gym.make("beamgym/Network-v0", slots=300).game

    def all_on(choice):
        def act(obs):
            view = game.decode(obs)
            levels_db = np.nan_to_num(view.reports_db, nan=-200)
            seat = choice(view, levels_db.max(axis=1))
            beams = levels_db[seat].reshape(10, 32).argmax(axis=1)
            return game.action(beams if view.waited[seat] > 2 else np.full(10, 11 + view.slot % 3 * 4), seat)

        return act

    agents = {
        "silent": lambda obs: np.zeros(10, int),
        "strongest only": all_on(lambda view, best_db: best_db.argmax()),
        "oldest only": all_on(lambda view, best_db: view.waited.argmax()),
        "sweeping": "sweeping",
    }
    results = beamgym.compare(agents, "network", **options)
    assert results["silent"].mean_throughput == 0
    assert results["silent"].dropped_share > 0.5
    for name in ("strongest only", "oldest only"):
        assert results[name].p5_throughput == 0
        assert 0 < results[name].mean_throughput < results["sweeping"].mean_throughput
        assert results[name].mean_delay_slots > results["sweeping"].mean_delay_slots
