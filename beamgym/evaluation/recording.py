"""Records one episode as an animation."""

from collections.abc import Iterator
from typing import Any

from PIL import Image

from beamgym.envs.rendering import render
from beamgym.evaluation import playing
from beamgym.evaluation.runs import Run
from beamgym.report.pictures import save_animation
from beamgym.storage import FilePath


def record_gif(path: FilePath, run: Run) -> None:
    """A frame for each move of a test episode or, if it is several games, for the end of each."""
    trial = run.trial()
    episode = playing.Episodes(trial.episodes.keys[:1], trial.episodes.users[:0], trial.episodes.weights[:1])
    several_games = trial.setting.games(1).slots > 1

    def frames(player: Any, setting: Any) -> Iterator[Image.Image]:
        for games, slot, _ in playing.each_game(setting, episode):
            for move, _ in playing.each_move(games, slot, player):
                if move is not None and not several_games:
                    yield Image.fromarray(render(games, 0))
            if several_games:
                yield Image.fromarray(render(games, 0))

    with trial.prepared(run.name, run.agent, run.agent_options) as (player, setting, _):
        save_animation(frames(player, setting), path, 160 if several_games else 600)
