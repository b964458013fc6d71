"""Records one episode as an animation."""

from collections.abc import Iterator
from typing import Any

from PIL import Image

from beamgym import keys
from beamgym.envs.games import make_games
from beamgym.envs.rendering import render
from beamgym.envs.setting import load_setting
from beamgym.evaluation import fitting
from beamgym.evaluation.players import Player
from beamgym.storage import FilePath, replacing
from beamgym.task import Task


def record_gif(path: FilePath, name: str, agent: Any, env: str, seed: int = 0, **options: Any) -> None:
    """A frame for each step of a test episode; when tracking, for each slot. The agent is fitted unless it is."""
    setting = load_setting(env, **{"split": "test", **options})
    if fitting.needs_fitting(agent):
        fitting.fit_named(name, agent, Task(setting, seed))
    setting = fitting.setting_for(name, agent, setting)
    games, player = make_games(setting, 1), Player(name, agent, setting)
    episode_keys = keys.key_sequence(seed, keys.EPISODE, 1)
    games.start(episode_keys)

    def frames() -> Iterator[Image.Image]:
        for slot in range(games.slots):
            player.start_slot(episode_keys, slot)
            over = False
            while not over:
                *_, over = games.step(player.act(*games.observe()))
                if over or not setting.tracking:
                    yield Image.fromarray(render(games, 0))
            games.next_slot()

    rest = frames()
    with replacing(path) as scratch:
        next(rest).save(
            scratch, "GIF", save_all=True, append_images=rest, duration=160 if setting.tracking else 600, loop=0
        )
