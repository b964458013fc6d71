"""Writes an agent as an ONNX model, by tracing the code that it plays with."""

import json
import logging
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from beamgym.agents import FixedSet, LearnedProbes, Scout
from beamgym.agents.base import BuiltIn
from beamgym.agents.live import beam_ids
from beamgym.agents.probing.antennas import Antennas
from beamgym.agents.saving import ready_agent
from beamgym.agents.scout.confirming import confirming_beams, savings
from beamgym.agents.scout.evidence import direction_grids
from beamgym.agents.scout.lessons import steered_rounds
from beamgym.agents.scout.network import Search
from beamgym.games.spec import Game
from beamgym.storage import FilePath, refuse_to_overwrite, replacing, stamped

type Exportable = FixedSet | LearnedProbes | Scout
_KEY = "beamgym"  # in the model's metadata


def export_onnx(agent: BuiltIn | FilePath, path: FilePath, game: Game | None = None) -> None:
    """Write `fixed`, `learned-probes` or `scout` as an ONNX model from reports in dB to scores.

    It needs the `onnx` extra. docs/deployment.md describes the model's input, outputs and metadata.

    Args:
        agent: A fitted agent, its saved file, or "scout" for the one that comes trained.
        path: A .onnx file. If it exists, it must be a model that beamgym wrote.
        game: The game that the model is to play, such as `Task(...).game`; by default that of the agent's fit.

    Example:
        >>> agent = beamgym.fit(beamgym.agents.FixedSet(steps=20), "cell", probes=[4, 2], survey_size=200)
        >>> beamgym.export_onnx(agent, "fixed.onnx")
    """
    agent = ready_agent(agent)
    if not isinstance(agent, FixedSet | LearnedProbes | Scout):
        raise ValueError(
            f"only fixed, learned-probes and scout can be exported, not {type(agent).__name__}: use beamgym.LiveSearch"
        )
    if not (find_spec("onnx") and find_spec("onnxscript")):
        raise ValueError('exporting needs ONNX: run pip install ".[onnx]" in your clone of beamgym')
    path = Path(path).expanduser()
    if path.suffix != ".onnx":
        raise ValueError(f"cannot export to {path}: the name must end in .onnx")
    refuse_to_overwrite(path, "ONNX model", _is_ours)
    game = agent.as_played(game)
    agent.reset([0], game)
    if isinstance(agent, Scout) and not steered_rounds(game):
        raise ValueError('scout would steer no probe in this game: give it a second round, or serve="chosen"')
    program = _traced(_Model(agent, game))
    program.model.metadata_props[_KEY] = json.dumps(stamped("onnx", _description(agent, game)))
    with replacing(path) as scratch:
        program.save(scratch, external_data=False)


class _Model(torch.nn.Module):
    """It has no state, so scout's plays all of its steered rounds at each call."""

    def __init__(self, agent: Exportable, game: Game) -> None:
        super().__init__()
        self.agent = agent
        self.game = game
        self.output_names = ["scores", "confirm"]
        if isinstance(agent, Scout):
            self.output_names.append("weights")
            self.columns = sum(steered_rounds(game))
        else:
            self.columns = len(agent.set_b) * (agent.slots if isinstance(agent, FixedSet) else 1)

    def forward(self, reports_db: Tensor) -> tuple[Tensor, ...]:
        game = self.game
        reports_db = torch.where(reports_db < game.floor_db, game.floor_db, reports_db)
        if isinstance(self.agent, Scout):
            return _steered(self.agent, game, reports_db)
        set_b = self.agent.set_b
        scores = self.agent.predict(reports_db)
        others = torch.asarray(np.setdiff1d(range(game.serving_beams), set_b))
        count = min(max(game.probes - len(set_b), 0), len(others))
        return scores, others[scores[:, others].topk(count).indices]


def _steered(agent: Scout, game: Game, reports_db: Tensor) -> tuple[Tensor, ...]:
    aps, panel, codebook = Antennas.of(game)
    users, steered = reports_db.shape
    grids = direction_grids(codebook, panel)
    weights = {name: torch.asarray(array) for name, array in agent.weights.by_name().items()}
    search = Search(weights, grids, game, aps, users)
    probes = []
    for count in steered_rounds(game):
        designed = torch.view_as_real(search.design(count, steered - search.made - count))
        probes.append(designed.expand(users, *designed.shape[-4:]))
        search.hear(reports_db[:, search.made : search.made + count])
    confirm = torch.zeros((users, 0), dtype=torch.int64)
    if game.probes > steered:
        saved = torch.asarray(savings(codebook, grids))
        confirm = confirming_beams(search.log_odds, saved, confirm, game.probes - steered)
    return search.log_odds.flatten(1), confirm, torch.cat(probes, 1)


def _traced(model: _Model) -> torch.onnx.ONNXProgram:
    disabled = logging.root.manager.disable
    logging.disable(logging.WARNING)  # the exporter lists the operators of other libraries that it lacks
    try:
        example = torch.zeros(2, model.columns)
        program = torch.onnx.export(
            model.eval(), (example,), output_names=model.output_names, dynamic_shapes=[{0: "users"}], verbose=False
        )
    finally:
        logging.disable(disabled)
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # each has a traceback, with the paths of this computer
    return program


def _description(agent: Exportable, game: Game) -> dict[str, object]:
    """What it takes to play the model without beamgym."""
    set_b = [] if isinstance(agent, Scout) else agent.set_b.tolist()
    probes = game.probing_codebook
    return {
        "set_b": set_b,
        "beam_ids": beam_ids(game),
        "rounds": steered_rounds(game) if isinstance(agent, Scout) else [len(set_b)],
        "probe_only_weights": None if probes is None else np.stack([probes.real, probes.imag], axis=-1).tolist(),
        "serve": game.serve,
        "score_weight_db": 0.0 if isinstance(agent, FixedSet) or game.serve != "chosen" else agent.score_weight_db,
        "floor_db": game.floor_db,
        "level_unit": game.level_unit,
    }


def _is_ours(path: Path) -> bool:
    import onnx
    from google.protobuf.message import DecodeError

    try:
        return any(entry.key == _KEY for entry in onnx.load(path, load_external_data=False).metadata_props)
    except DecodeError:
        return False
