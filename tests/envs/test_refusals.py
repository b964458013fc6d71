"""What would do nothing, or could not fit into memory, is refused."""

import gymnasium as gym
import pytest

import beamgym

CELL = "beamgym/ImbalancedCell-v0"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noise_db": 10}, "cannot set noise_db"),
        ({"snr_db": 1}, "cannot set snr_db"),
        ({"users_": 5}, "did you mean 'user'"),
    ],
)
def test_reset_takes_no_other_options(options, message):
    for env in (gym.make(CELL), gym.make_vec(CELL, 2)):
        with pytest.raises(ValueError, match=message):
            env.reset(options=options)
    venv = beamgym.make_sb3_env(CELL, 2)
    venv.set_options(options)
    with pytest.raises(ValueError, match=message):
        venv.reset()


@pytest.mark.parametrize("name", ["noise_db", "probes", "snr_db", "game"])
def test_an_option_cannot_be_set_on_a_running_environment(name):
    for env in (gym.make(CELL).unwrapped, gym.make_vec(CELL, 2).unwrapped):
        with pytest.raises(ValueError, match=f"cannot set {name}"):
            setattr(env, name, 10)
    wrapped = gym.make_vec(CELL, 2, "sync", wrappers=[gym.wrappers.RecordEpisodeStatistics])
    with pytest.raises(ValueError, match=f"cannot set {name}"):
        wrapped.set_attr(name, 10)


@pytest.mark.parametrize(
    ("env", "copies", "options"),
    [
        (CELL, 10**12, {}),
        (CELL, 10**6, {"probes": 60_000}),
        ("beamgym/Tracking-v0", 10**5, {"horizon": 100, "serve": "chosen"}),
    ],
)
def test_a_vector_that_would_not_fit_is_refused_at_once(env, copies, options):
    with pytest.raises(ValueError, match="the limit is 4 GiB: lower num_envs"):
        gym.make_vec(env, copies, **options)


def test_a_horizon_needs_users_who_move():
    with pytest.raises(ValueError, match="stand still"):
        gym.make(CELL, horizon=1, serve="chosen")
