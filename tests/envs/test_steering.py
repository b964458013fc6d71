import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from stable_baselines3 import PPO

import beamgym
from beamgym.games.setting import load_setting

IDEAL = {"noise_db": 0, "step_db": 0, "floor_db": -250}
CITY = {"site": beamgym.generate_site(2, aps=3, users=60)}
FAULTY = {"phase_error_deg": 20, "gain_error_db": 1}
WORLDS = [
    ("dmimo", CITY),
    ("dmimo", CITY | {"panel": (3, 5), "blockage": True}),
    ("dmimo", CITY | FAULTY | {"bandwidth_mhz": 100}),
    ("cities", {"cities": 2, "users": 5, "aps": 2}),
    ("tracking", {"site": beamgym.generate_site(8, aps=2, size_m=100, spacing_m=4), "slots": 2}),
    ("cell", {"antennas": 16}),
    ("uma", {"users": 200}),
]


def as_action(weights):
    return np.stack([weights.real, weights.imag], axis=-1).reshape(*weights.shape[:-2], -1).astype(np.float32)


@pytest.mark.parametrize(("name", "options"), WORLDS)
def test_a_steered_probe_is_heard_as_the_same_probe_only_beam(name, options):
    env = gym.make(beamgym.ENV_IDS[name], steered=True, probes=[2, 1], **IDEAL, **options).unwrapped
    game = env.game
    rng = np.random.default_rng(0)
    wishes = rng.uniform(-1, 1, (3, game.aps, np.prod(game.panel), 2)) @ [1, 1j]
    wishes[1, 0, 3:] = 0
    shares = (abs(wishes) ** 2).sum(axis=2, keepdims=True) / (abs(wishes) ** 2).sum(axis=(1, 2), keepdims=True)
    probes = np.sign(wishes) * np.sqrt(shares / (wishes != 0).sum(axis=2, keepdims=True))
    plain = gym.make(beamgym.ENV_IDS[name], probing_beams=probes, **IDEAL, **options).unwrapped
    for seed in range(4):
        env.reset(seed=seed)
        plain.reset(seed=seed)
        seen = [env.decode(env.step(as_action(wish))[0]).steered_db for wish in wishes]
        assert [np.isfinite(reports_db).sum() for reports_db in seen] == [0, 2, 3]
        np.testing.assert_allclose(seen[-1], plain.true_sweep_db[-3:], atol=0.02)

        ap, beam = divmod(7 + seed, len(game.codebook))
        named = 0.02 * wishes[0]
        named[ap] += game.codebook[beam]
        assert env.step(as_action(named))[4]["served_beam"] == 7 + seed


def test_the_faces_take_a_box_and_agree():
    options = CITY | {"steered": True, "probes": [2, 2], "reports": "nr", "reported": 1, "position_error_m": 1}
    single = gym.make("beamgym/DMIMO-v0", **options)
    assert single.action_space == gym.spaces.Box(-1, 1, (192,))
    assert single.unwrapped.game.serve == "chosen"
    check_env(single.unwrapped, skip_render_check=True)
    vector = gym.make_vec("beamgym/DMIMO-v0", 3, **options)
    sb3 = beamgym.make_sb3_env("dmimo", 3, seed=5, **options)
    single.reset(seed=6)
    vector.reset(seed=5)
    sb3.reset()
    for step in range(5):
        actions = vector.action_space.sample()
        observation, reward, over, *_ = single.step(actions[1])
        observations, rewards, *_ = vector.step(actions)
        np.testing.assert_array_equal(observations[1], observation)
        assert rewards[1] == reward == pytest.approx(sb3.step(actions)[1][1])
        assert over == (step == 4)
    assert np.isfinite(single.unwrapped.decode(observation).steered_db).sum() == 2


@pytest.mark.parametrize(("action", "cause"), [(np.zeros(5), "192 real numbers"), (np.full(192, np.nan), "NaN")])
def test_a_bad_action_is_named(action, cause):
    env = gym.make("beamgym/DMIMO-v0", steered=True, **CITY)
    env.reset(seed=0)
    with pytest.raises(ValueError, match=cause):
        env.step(action)


def test_steering_is_refused_where_there_are_only_levels(bumps_db):
    with pytest.raises(ValueError, match="steered probes need channels"):
        gym.make("beamgym/Measured-v0", data=bumps_db, steered=True)
    with pytest.raises(beamgym.AgentError, match="steered probes need channels"):
        beamgym.evaluate(Copycat, "measured", data=bumps_db)


class Copycat:
    """Steers the first serving beams, and then probes the strongest of them by its index."""

    steers = True
    loudness = 1

    def reset(self, keys, game):
        self.game = game

    def act(self, obs):
        view = self.game.decode(obs)
        if view.left[0] == 1:
            return np.nanargmax(view.steered_db, axis=1)
        weights = np.zeros((len(obs), self.game.aps, self.game.codebook.shape[1]), complex)
        weights[:, 0] = self.loudness * self.game.codebook[self.game.probes - view.left[0]]
        return weights


class InOrder:
    def act(self, obs):
        return (obs != 0).argmin(axis=1) % 4


def test_an_agent_that_steers_meets_the_same_episodes_in_the_same_table():
    options = {"antennas": 8, "probes": [4, 1], "episodes": 100, **IDEAL}
    steering, plain = beamgym.compare({"steering": Copycat, "plain": InOrder}, "cell", **options).results[:2]
    assert steering.title == plain.title
    assert steering.mean_probes == plain.mean_probes == 5
    np.testing.assert_array_equal(steering.records["gap_db"], plain.records["gap_db"])
    np.testing.assert_allclose(steering.records["reports"][:, :4], plain.records["reports"][:, :4], atol=0.01)
    beamgym.check_agent(Copycat, "cell", probes=[4, 1])


@pytest.mark.parametrize(("change", "cause"), [({"loudness": 2}, "4 times the power"), ({"steers": False}, "steers")])
def test_an_agent_must_obey_the_hardware_and_say_that_it_steers(change, cause):
    with pytest.raises(beamgym.AgentError, match=cause):
        beamgym.evaluate(type("Loud", (Copycat,), change), "cell", probes=[4, 1])


def test_a_policy_of_weights_is_scored_as_it_plays():
    options = {"steered": True, "probes": 2, "antennas": 8}
    model = PPO("MlpPolicy", beamgym.make_sb3_env("cell", 2, **options), n_steps=8, batch_size=16, device="cpu")
    result = beamgym.evaluate(model.learn(16), "cell", episodes=5, **options)
    env = gym.make("beamgym/ImbalancedCell-v0", split="test", **options)
    for episode in result.episodes.itertuples():
        observation, _ = env.reset(options={"key": episode.key, "user": episode.user})
        for _ in range(3):
            observation, *_, info = env.step(model.predict(observation, deterministic=True)[0])
        assert info["gap_db"] == pytest.approx(episode.gap_db)


@pytest.mark.parametrize("options", [{}, {"bandwidth_mhz": 100}])
@pytest.mark.parametrize("shape", [(5, 3, 32), (9, 5, 3, 32)])
def test_powers_and_their_gradients_are_those_of_the_quadratic_form(options, shape):
    links = load_setting("dmimo", **CITY, **options, power_dbm=90).table.spatial[:9].loaded()
    codebook = torch.randn(shape, dtype=torch.complex64, requires_grad=True)
    own = codebook.expand(9, 5, 3, 32)
    expected = torch.einsum("upam,uamn,upan->up", own.conj(), torch.tensor(links.matrices()), own).real
    found = links.powers(codebook)
    np.testing.assert_allclose(found.detach(), expected.detach(), rtol=1e-3)
    np.testing.assert_allclose(links.powers(codebook.detach().numpy()), expected.detach(), rtol=1e-3)
    gradients = [torch.autograd.grad(each.log().sum(), codebook)[0].resolve_conj() for each in (found, expected)]
    np.testing.assert_allclose(*gradients, atol=1e-4)
    with pytest.raises(ValueError, match="3 APs × 32 antennas"):
        links.powers(codebook[..., :2, :])


def test_a_tensor_is_heard_as_an_array_is_and_has_the_gradient_of_its_mean():
    task = beamgym.Task("dmimo", probes=[2, 3], reported=2, **CITY)
    true_db = torch.tensor([[-70.0, -113.0, -130.0]], requires_grad=True)
    reports_db = task.hear(true_db, np.random.default_rng(0), made=2)
    np.testing.assert_array_equal(reports_db.detach(), task.hear(true_db.tolist(), np.random.default_rng(0), made=2))
    assert reports_db.isnan().tolist() == [[False, False, True]]
    reports_db.nansum().backward()
    np.testing.assert_allclose(true_db.grad, [[1, 0.5, 0]], atol=1e-3)
