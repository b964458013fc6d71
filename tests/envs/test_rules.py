"""The rules, against a plain model of them that is written from the manual and shares no code with the package."""

import math
import random
import runpy
from pathlib import Path
from statistics import NormalDist, fmean

import gymnasium as gym
import numpy as np
import pytest

import beamgym

MEASURED = beamgym.ENV_IDS["measured"]
TIED_DB = np.random.default_rng(1).integers(-84, -78, (60, 6)).astype(float)
SITE = runpy.run_path(str(Path(__file__).parents[1] / "kernel_tour.py"))["tiny_site"](np.random.default_rng(0))
QUANTILES = [NormalDist().inv_cdf(p) for p in np.linspace(0, 1, 4097).clip(2**-15, 1 - 2**-15)]
REPORT, POSITION, BIAS = 3, 1 << 50, 2 << 50  # what a draw is for
NOBODY = -1


def derive(key, index):
    """SplitMix64's finaliser. The draws are part of the rules: a key must give the same episode in every release."""
    z = (key * 0xD1342543DE82EF95 + (index + 1) * 0x9E3779B97F4A7C15) % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return (z ^ z >> 31) >> 1


def normal(key, index):
    knot, rest = divmod((derive(key, index) >> 10) / 2**53 * 4096, 1)
    return QUANTILES[int(knot)] * (1 - rest) + QUANTILES[int(knot) + 1] * rest


class Search:
    """One search. `true_db` is what is probed, and `scored_db` is what the serving beams are scored on."""

    def __init__(self, rules, key, slot, true_db, scored_db):
        self.rules = rules
        self.key = key
        self.slot_key = derive(derive(key, REPORT), slot)
        self.true_db = true_db
        self.scored_db = scored_db
        self.rounds_left = list(rules["probes"])
        self.probed = []
        self.waiting = []  # this round's beams, each with its measurement
        self.reports = {}  # each beam's, one for each probe of it that was reported
        self.served = NOBODY
        self.gap_db = 0.0
        self.naming = False
        self.over = False

    def act(self, action):
        """Returns the price of the action."""
        if self.naming:
            self.serve(action if action < len(self.scored_db) else NOBODY)
            self.naming = False
            self.over = True
            return 0.0
        cost_db = 0.0
        stops = action == len(self.true_db)
        if not stops:
            self.waiting.append((action, self.measure(action)))
            self.probed.append(action)
            cost_db += self.rules["probe_cost_db"]
        if stops or len(self.waiting) == self.rounds_left[0]:
            if self.waiting:
                cost_db += self.rules["round_cost_db"]
            self.serve(self.strongest(self.report()))
            self.rounds_left = [] if stops else self.rounds_left[1:]
        if not self.rounds_left:
            self.naming = self.rules["serve"] == "chosen"
            self.over = not self.naming
        return cost_db

    def measure(self, beam):
        level_db = self.true_db[beam] + self.rules["bias_db"] * normal(self.key, BIAS + beam)
        level_db += self.rules["noise_db"] * normal(self.slot_key, (self.probed.count(beam) << 32) + beam)
        if self.rules["reports"] == "nr":
            return level_db
        if step_db := self.rules["step_db"]:
            level_db = round(level_db / step_db) * step_db
        return max(level_db, self.rules["floor_db"])

    def report(self):
        """End the round. Returns its strongest beam."""
        measured = {}
        for beam, level_db in self.waiting:
            measured.setdefault(beam, []).append(level_db)
        self.waiting = []
        order = sorted(measured, key=lambda beam: (-fmean(measured[beam]), self.probed.index(beam)))
        for beam in order[: self.rules["reported"]]:
            level_db = fmean(measured[beam])
            if self.rules["reports"] == "nr":
                level_db = self.in_nr_steps(level_db, fmean(measured[order[0]]))
            self.reports.setdefault(beam, []).extend([level_db] * len(measured[beam]))
        return order[0] if order else NOBODY

    def in_nr_steps(self, level_db, strongest_db):
        """TS 38.133 tables 10.1.6.1-1 and -2."""
        codes = [k for k in range(15) if -2 * k >= level_db - strongest_db > -2 * k - 2] or [15]
        top_db = min(math.floor(strongest_db), self.rules["ceiling_db"])
        return max(top_db - 2 * codes[0], self.rules["floor_db"])

    def strongest(self, best_of_round):
        means_db = {beam: fmean(reports) for beam, reports in self.reports.items() if beam < len(self.scored_db)}
        tied = [beam for beam, mean_db in means_db.items() if mean_db == max(means_db.values())]
        favoured = [self.served, best_of_round] if self.rules["reports"] == "nr" else []
        return min(tied, key=[*favoured, *self.probed].index, default=NOBODY)

    def serve(self, beam):
        floor_db = self.rules["floor_db"]
        served_db = floor_db if beam == NOBODY else max(self.scored_db[beam], floor_db)
        self.served = beam
        self.gap_db = max(*self.scored_db, floor_db) - served_db

    def value(self, beam):
        if beam in self.reports:
            return 0.25 + (fmean(self.reports[beam]) - self.rules["floor_db"]) / 32
        if beam in dict(self.waiting):
            return -0.25
        return -0.125 if beam in self.probed else 0.0

    def observation(self):
        values = [self.value(beam) for beam in range(len(self.true_db))]
        left_in_round = sum(self.rounds_left[:1]) - len(self.waiting)
        left = sum(self.rounds_left) - len(self.waiting)
        return [*values, left_in_round / 16, left / 16, float(self.naming)]

    def mask(self):
        beams = range(len(self.true_db))
        if self.naming:
            mask = [beam < len(self.scored_db) for beam in beams]
        else:
            mask = [beam not in self.probed or set(self.probed) == set(beams) for beam in beams]
        return [*mask, not self.naming] if self.rules["stop"] else mask


class Episode:
    """One search or, with `slots`, one for each slot. `truths` has the levels and the position of each slot."""

    def __init__(self, rules, key, truths):
        self.rules = rules
        self.key = key
        self.truths = truths
        self.tracking = "slots" in rules
        self.memory = {}  # each beam's last value, and its slot
        self.begin(0)

    def begin(self, slot):
        true_db, self.position_m = self.truths[slot]
        scored_db, _ = self.truths[slot + self.rules.get("horizon", 0)]
        self.slot = slot
        self.search = Search(self.rules, self.key, slot, true_db, scored_db[: self.rules["serving_beams"]])

    def step(self, action):
        """Returns the reward, both flags, and the info but for the mask."""
        search = self.search
        before_db = search.gap_db
        cost_db = search.act(action)
        info = {}
        if search.over:
            info = {"gap_db": search.gap_db, "served_beam": search.served, "best_beam": np.argmax(search.scored_db)}
        if not self.tracking:
            return (before_db - search.gap_db - cost_db) / 10, search.over, False, info
        if search.over:
            self.memory |= {beam: (search.value(beam), self.slot) for beam in search.reports}
            self.begin(self.slot + 1)
        return -(info.get("gap_db", 0) + cost_db) / 10, False, self.slot == self.rules["slots"], info

    def observation(self):
        values = self.search.observation()
        if (error_m := self.rules["position_error_m"]) is not None:
            for axis in range(2):
                values.append((self.position_m[axis] + error_m * normal(self.search.slot_key, POSITION + axis)) / 100)
        if self.tracking:
            remembered = [self.memory.get(beam, (0, -math.inf)) for beam in range(len(self.search.true_db))]
            values += [value for value, _ in remembered]
            values += [1 / (self.slot - slot) for _, slot in remembered]
        return values


def draw_options(scenario, rng):
    """Those that decide the true levels, and the rules."""
    rules = {
        "probes": [rng.randint(1, 4) for _ in range(rng.randint(1, 4))],
        "serve": rng.choice(["strongest", "chosen"]),
        "stop": rng.choice([False, True]),
        "probe_cost_db": rng.choice([0, 0.25]),
        "round_cost_db": rng.choice([0, 0.75]),
        "reports": rng.choice(["full", "nr"]),
        "reported": rng.choice([None, None, 1, 2]),
        "noise_db": rng.choice([0, 2]),
        "bias_db": rng.choice([0, 0, 1.5]),
        "position_error_m": rng.choice([None, 0, 3]),
        "samples": None,
    }
    rules["step_db"] = 1 if rules["reports"] == "nr" else rng.choice([0, 1, 4])
    offset_db = rng.choice([0, 50])  # the second passes NR's ceiling
    if scenario == "measured":
        world = {"data": TIED_DB + offset_db, "positions": TIED_DB[:, :2]}
        return world, rules | {"floor_db": offset_db - 82}
    world = {"site": SITE, "beam_grid": (2, 2), "power_dbm": offset_db, "probing_beams": rng.choice([None, "wide"])}
    if scenario == "tracking":
        rules["slots"] = 4
        rules["horizon"] = rng.choice([0, 2]) if rules["serve"] == "chosen" else 0
    return world, rules | {"floor_db": offset_db - 118}


def truths_of(ideal, key, slots):
    ideal.reset(options={"key": key})
    truths = []
    for _ in range(slots):
        truths.append((ideal.true_sweep_db.tolist(), ideal.position_m.tolist()))
        ideal.step(0)
    return truths


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize("scenario", ["measured", "dmimo", "tracking"])
def test_any_combination_of_moves_follows_the_rules(scenario, seed):
    rng = random.Random(f"{scenario} {seed}")
    world, rules = draw_options(scenario, rng)
    env = gym.make(beamgym.ENV_IDS[scenario], **world, **rules)
    ideal = gym.make(beamgym.ENV_IDS[scenario], **world, probes=1, floor_db=-250)
    rules["serving_beams"] = 6 if scenario == "measured" else 8
    rules["ceiling_db"] = math.inf if scenario == "measured" else -44
    for _ in range(12):
        key = rng.getrandbits(63)
        model = Episode(rules, key, truths_of(ideal, key, 7 if scenario == "tracking" else 1))
        obs, info = env.reset(options={"key": key})
        over = False
        while True:
            assert obs in env.observation_space
            assert obs.tolist() == pytest.approx(model.observation(), abs=1e-5)
            assert info["action_mask"].tolist() == model.search.mask()
            if over:
                break
            action = rng.randrange(env.action_space.n)
            obs, reward, terminated, truncated, info = env.step(action)
            expected_reward, *expected_flags, expected_info = model.step(action)
            assert reward == pytest.approx(expected_reward, abs=1e-5)
            assert [terminated, truncated] == expected_flags
            assert {name: info[name] for name in info.keys() - {"action_mask"}} == pytest.approx(
                expected_info, abs=1e-4
            )
            over = terminated or truncated


def test_decode_reads_back_what_was_heard():
    env = gym.make(MEASURED, data=TIED_DB, probes=[2, 3], floor_db=-82)
    env.reset(seed=0)
    view = env.decode([env.step(beam)[0] for beam in (4, 1, 2)][-1])
    heard_db = np.where(np.isin(range(6), [1, 4]), env.true_sweep_db, np.nan)
    np.testing.assert_array_equal(view.reports_db, heard_db)
    assert np.flatnonzero(view.probed).tolist() == [1, 2, 4]
    assert np.flatnonzero(view.pending).tolist() == [2]
    assert (view.left_in_round, view.left, view.naming) == (2, 2, False)


def errors_db(repeats, **options):
    envs = gym.make_vec(MEASURED, 20_000, data=TIED_DB + 0.3, probes=repeats, floor_db=-200, **options)
    envs.reset(seed=0)
    for _ in range(repeats):
        obs = envs.step(np.zeros(20_000, int))[0]
    return envs.decode(obs).reports_db[:, 0] - envs.true_sweep_db[:, 0]


def test_report_errors_are_gaussian_quantised_and_averaged():
    assert (errors_db(1, noise_db=2).mean(), errors_db(1, noise_db=2).std()) == pytest.approx((0, 2), abs=0.04)
    assert errors_db(4, noise_db=2).std() == pytest.approx(1, abs=0.02)
    np.testing.assert_allclose(errors_db(1, step_db=1), -0.3, atol=1e-4)


def test_a_beam_far_below_the_floor_is_reported_at_it():
    env = gym.make(MEASURED, data=np.tile([-60, -130], (10, 1)), columns=":", floor_db=-100, noise_db=3)
    env.reset(seed=0)
    assert [env.decode(env.step(1)[0]).reports_db[1] for _ in range(16)] == [-100] * 16


def test_reports_do_not_depend_on_order_or_schedule():
    def reports_db(beams, probes):
        env = gym.make("beamgym/DMIMO-v0", probes=probes, step_db=0, floor_db=-240)
        env.reset(seed=5)
        return env.decode([env.step(beam)[0] for beam in beams][-1]).reports_db

    np.testing.assert_array_equal(reports_db([3, 40, 3, 200], 4), reports_db([200, 3, 3, 40], [2, 2]))


def test_a_repeat_can_take_the_lead_away():
    envs = gym.make_vec(MEASURED, 500, data=TIED_DB, probes=5, noise_db=3, floor_db=-200)
    envs.reset(seed=0)
    for beam in (0, 1, 0, 0, 1):
        obs, *_, infos = envs.step(np.full(500, beam))
    np.testing.assert_array_equal(infos["served_beam"], np.nanargmax(envs.decode(obs).reports_db, axis=1))
