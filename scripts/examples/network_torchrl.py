"""Trains the network's APs with TorchRL's multi-agent PPO, and scores them beside the built-in agents."""

import argparse
import time

import torch
from tensordict.nn import TensorDictModule
from torch import Tensor, nn
from torchrl.collectors import Collector
from torchrl.envs import PettingZooWrapper
from torchrl.modules import MaskedCategorical, ProbabilisticActor
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

import beamgym

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--minutes", type=float, default=10, help="of processor time")
parser.add_argument("--slots", type=int, default=1000, help="in a batch, and in a test episode")
parser.add_argument("--episodes", type=int, default=20, help="of the test")
arguments = parser.parse_args()
torch.manual_seed(0)

# Short episodes with few seats teach faster, and the networks below take any number of seats.
aps = beamgym.parallel_env("network", seats=12, slots=50, load=10)


class Policy(nn.Module):
    """All APs share it. It scores each beam for each seat, after the scores of the pilots alone."""

    def __init__(self) -> None:
        super().__init__()
        self.game = aps.game
        self.of_seat = nn.Sequential(nn.Linear(5, 32), nn.Tanh(), nn.Linear(32, 2))
        self.pilots = nn.Parameter(torch.zeros(self.game.ap_beams))

    def forward(self, obs: Tensor) -> Tensor:
        reports, queue, _ = self.game.observation.split(obs)
        strongest = reports.amax(-1, keepdim=True)
        urgency, trust = self.of_seat(torch.cat([strongest, queue], -1)).split(1, -1)
        scores = 4 * (urgency + trust * reports) - 3
        return torch.cat([self.pilots.expand(*obs.shape[:-1], -1), scores.flatten(-2)], -1)


class Critic(nn.Module):
    """It sees the whole network's state, and gives every AP the same value."""

    def __init__(self) -> None:
        super().__init__()
        self.of_seat = nn.Sequential(nn.Linear(5, 32), nn.Tanh(), nn.Linear(32, 1))

    def forward(self, state: Tensor) -> Tensor:
        reports, queue, _ = aps.game.observation.split(state)
        value = self.of_seat(torch.cat([reports.amax(-1, keepdim=True), queue], -1)).sum(-2, keepdim=True)
        return value.expand(*state.shape[:-1], aps.game.aps, 1)


policy = Policy()
actor = ProbabilisticActor(
    TensorDictModule(policy, [("ap", "observation")], [("ap", "logits")]),
    in_keys={"logits": ("ap", "logits"), "mask": ("ap", "action_mask")},
    out_keys=[("ap", "action")],
    distribution_class=MaskedCategorical,
    return_log_prob=True,
)
critic = TensorDictModule(Critic(), ["state"], [("ap", "value")])
keys = {name: ("ap", name) for name in ("reward", "done", "terminated", "value", "advantage", "value_target")}
advantage = GAE(gamma=0.9, lmbda=0.7, value_network=critic)
advantage.set_keys(**keys)
loss = ClipPPOLoss(actor, critic, entropy_coeff=0.001, normalize_advantage=True, normalize_advantage_exclude_dims=[-2])
loss.set_keys(**keys, action=("ap", "action"), sample_log_prob=("ap", "action_log_prob"))
optimiser = torch.optim.Adam(loss.parameters(), 0.01)

env = PettingZooWrapper(aps, return_state=True, seed=0)
started_s = time.process_time()
for batch in Collector(env, actor, frames_per_batch=arguments.slots, auto_register_policy_transforms=False):
    with torch.no_grad():
        advantage(batch)
    for _ in range(4):
        for rows in torch.randperm(len(batch)).chunk(4):
            losses = loss(batch[rows])
            optimiser.zero_grad()
            (losses["loss_objective"] + losses["loss_critic"] + losses["loss_entropy"]).backward()
            optimiser.step()
    minutes = (time.process_time() - started_s) / 60
    print(f"{minutes:.1f} minutes: mean reward {batch['next', 'ap', 'reward'].mean():.3f}")
    if minutes > arguments.minutes:
        break


class Trained:
    """Each AP samples its action, as in training, from its own observation."""

    def reset(self, keys: list[int], game: beamgym.Game) -> None:
        policy.game = game
        torch.manual_seed(int(keys[0]))

    @torch.no_grad()
    def act(self, obs: Tensor) -> Tensor:
        game = policy.game
        is_allowed = torch.from_numpy(game.decode(obs).seated)
        is_allowed = nn.functional.pad(is_allowed, (1, 0), value=True).repeat_interleave(game.ap_beams, -1)
        logits = policy(torch.from_numpy(game.by_ap(obs))).masked_fill(~is_allowed[:, None], -torch.inf)
        return torch.distributions.Categorical(logits=logits).sample()


agents = {"mappo": Trained(), "sweeping": "sweeping", "coordinated": "coordinated"}
print(beamgym.compare(agents, "network", slots=arguments.slots, episodes=arguments.episodes))
