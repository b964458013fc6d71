"""Records one episode as an animation."""

from collections.abc import Iterator

import numpy as np
from PIL import Image

from beamgym import keys
from beamgym.envs.rendering import render
from beamgym.evaluation.runs import Run
from beamgym.evaluation.trial import Trial
from beamgym.games.kind import Episodes
from beamgym.games.network.player import NetworkPlayer
from beamgym.games.network.simulator import NetworkSimulator
from beamgym.games.network.spec import NetworkGame
from beamgym.games.search import playing
from beamgym.games.search.player import Player
from beamgym.games.search.simulator import DRAWN
from beamgym.games.setting import Setting
from beamgym.report.pictures import save_animation
from beamgym.storage import FilePath

_SLOT_MS = 160
_MOVE_MS = 600
_NETWORK_SLOTS = 100


def record_gif(path: FilePath, run: Run) -> None:
    """A frame for each move of a test episode, for the end of each of its searches, or for a network's first slots."""
    with Trial(run).entered(run) as (agent, setting, _, _):
        game = setting.game()
        episode = Episodes(keys.key_sequence(run.seed, keys.EPISODE, 1), DRAWN, np.ones(1))
        if isinstance(game, NetworkGame):
            frames = _slots(NetworkSimulator(setting.table, game, 1), episode, NetworkPlayer(run.name, agent, game))
        else:
            frames = _frames(setting, episode, Player(run.name, agent, setting.table, game))
        save_animation(frames, path, _SLOT_MS if game.slots > 1 else _MOVE_MS)


def _frames(setting: Setting, episode: Episodes, player: Player) -> Iterator[Image.Image]:
    game = setting.game()
    for simulator, slot, _ in playing.each_search(setting.table, game, episode):
        for move, _ in playing.each_move(simulator, slot, player):
            if move is not None and game.slots == 1:
                yield Image.fromarray(render(simulator, 0))
        if game.slots > 1:
            yield Image.fromarray(render(simulator, 0))


def _slots(simulator: NetworkSimulator, episode: Episodes, player: NetworkPlayer) -> Iterator[Image.Image]:
    simulator.reset(simulator.everyone, episode.keys)
    for _ in range(min(simulator.game.slots, _NETWORK_SLOTS)):
        simulator.play(player.move(simulator), simulator.nobody)
        yield Image.fromarray(render(simulator, 0))
