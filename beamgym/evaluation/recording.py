"""Records one episode of a search as an animation."""

from collections.abc import Iterator

import numpy as np
from PIL import Image

from beamgym import keys
from beamgym.envs.rendering import render
from beamgym.evaluation.runs import Run
from beamgym.evaluation.trial import Trial
from beamgym.games.kind import Episodes
from beamgym.games.search import playing
from beamgym.games.search.player import Player
from beamgym.games.search.simulator import DRAWN
from beamgym.games.setting import Setting
from beamgym.report.pictures import save_animation
from beamgym.storage import FilePath

_SLOT_MS = 160
_MOVE_MS = 600


def record_gif(path: FilePath, run: Run) -> None:
    """A frame for each move of a test episode or, if it is several searches, for the end of each."""
    with Trial(run).entered(run) as (agent, setting, _, _):
        game = setting.game()
        episode = Episodes(keys.key_sequence(run.seed, keys.EPISODE, 1), DRAWN, np.ones(1))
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
