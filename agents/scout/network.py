"""Scout's network, written once for NumPy, which plays, and for torch, which trains.

All APs share it. Each has a state, which starts as a learned code of its index, and they talk through pooled states.
"""

import math
from bisect import bisect
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from beamgym.agents.probing.base import report_error_db
from beamgym.agents.scout import evidence
from beamgym.agents.scout.evidence import MOST_PROBES, Round
from beamgym.agents.scout.operations import affine, complex_of, log_softmax, normalised, silu
from beamgym.games.spec import Game
from beamgym.tensors import Array, like, namespace

MOST_APS = 32
_WIDTH = 96
_BELIEF_BLOCKS = ("first", "second")
_OPENINGS = (6,)  # a first round of this many probes or more has other ones
_GENTLY = 0.3  # phases are sensitive, so they learn more slowly
_FACTS = 7
_PLANS = 5


@dataclass(eq=False)
class Weights:
    """The network's arrays, as they are saved."""

    names: list[str]
    arrays: list[NDArray]

    def by_name(self) -> dict[str, NDArray]:
        return dict(zip(self.names, self.arrays, strict=True))


def is_hidden(name: str, weight: Array) -> bool:
    """Whether it is a wide layer, of which every lesson uses the whole."""
    return weight.ndim == 2 and min(weight.shape) >= 32 and name not in ("codes", "probes", "reports")


def first_weights(codebook: NDArray, panel: tuple[int, int], rng: np.random.Generator) -> Weights:
    by_row, by_column = evidence.direction_grids(codebook, panel)
    per_probe = 1 + sum(panel)
    layers = {
        "directions": (evidence.STATISTICS * by_row.shape[1] * by_column.shape[1], _WIDTH),
        "reports": (4 * MOST_PROBES, _WIDTH),
        "facts": (_FACTS, _WIDTH),
        "plans": (_PLANS, _WIDTH),
        "beams": (_WIDTH, len(codebook)),
        "probes": (_WIDTH, MOST_PROBES * per_probe),
    }
    for block in (*_BELIEF_BLOCKS, "design"):
        layers |= {
            f"{block}_attention": (_WIDTH, 1),
            f"{block}_gather": (2 * _WIDTH, _WIDTH),
            f"{block}_tell": (_WIDTH, 2 * _WIDTH),
            f"{block}_in": (_WIDTH, 2 * _WIDTH),
            f"{block}_out": (2 * _WIDTH, _WIDTH),
        }
    weights = {name: rng.normal(0, (3 * max(shape[0], 16)) ** -0.5, shape) for name, shape in layers.items()}
    weights |= {f"{name}_bias": np.zeros(shape[1]) for name, shape in layers.items()}
    weights["probes_bias"] = rng.normal(0, 0.4, MOST_PROBES * per_probe)
    weights["codes"] = rng.normal(0, 0.5, (MOST_APS, _WIDTH))
    weights["opening"] = rng.normal(0, 0.3, (len(_OPENINGS) + 1, MOST_APS, MOST_PROBES, per_probe))
    weights["opening"][..., 0] *= 5  # the log shares: uneven ones tell the APs apart from the start
    return Weights(list(weights), [array.astype(np.float32) for array in weights.values()])


class Search:
    """A batch of users' searches: call `design` and `hear` for each round, and read `log_odds`."""

    def __init__(self, weights: Mapping[str, Array], grids: tuple[NDArray, NDArray], game: Game, aps: int, users: int):
        self._weights = weights
        self._grids = grids
        self._game = game
        self._users = users
        self._aps = aps
        self._xp = namespace(weights["codes"])
        self._state = weights["codes"][None, :aps]  # the same for all users, until they have heard something
        self._heard: Round | None = None
        self.made = 0
        self.log_odds = self._log_odds()  # (users, APs, beams): that each beam is the best

    def design(self, count: int, later: int) -> Array:
        """This round's probes, as (users, count, APs, antennas), if `later` more are to be steered after them.

        Those of the first round are the same for all users, and lack that axis.
        """
        xp = self._xp
        plans = self._row([math.log(count), later / 4, later == 0, self.made / 8, math.log(self._aps / 10)])
        state = self._state + self._linear("plans", plans)
        state = normalised(self._block("design", state))
        per_probe = self._weights["opening"].shape[3]
        used = slice(count * per_probe)
        outputs = _GENTLY * state @ self._weights["probes"][:, used] + self._weights["probes_bias"][used]
        outputs = outputs.reshape(-1, self._aps, count, per_probe)
        if self.made:
            ap_odds = xp.exp(self.log_odds).sum(2)[..., None] + 1e-8
            shares = xp.exp(outputs[..., 0].clip(-20, 20)) * xp.sqrt(ap_odds)
        else:
            outputs = 0.3 * outputs + self._weights["opening"][bisect(_OPENINGS, count), : self._aps, :count]
            shares = xp.exp(outputs[..., 0].clip(-20, 20))
        shares = shares / shares.mean(1)[:, None]
        by_row, by_column = self._grids
        # Phases of 0 point at the highest beams, near the horizon, where most users are.
        highest = like(state, by_row[:, 0].conj() * len(by_row) ** 0.5)
        rows = _phasors(outputs[..., 1 : 1 + len(by_row)]) * highest
        columns = _phasors(2 * outputs[..., 1 + len(by_row) :])
        self._sent = (shares, _power(rows @ like(state, by_row)), _power(columns @ like(state, by_column)))
        # The ONNX exporter can neither index a complex tensor nor multiply it by a real one.
        moduli = xp.sqrt(shares / (self._aps * len(by_row) * len(by_column)))[..., None]
        rows = rows * complex_of(moduli, xp.zeros_like(moduli))
        weights = rows.reshape(*shares.shape, -1, 1) * columns.reshape(*shares.shape, 1, -1)
        each_user = shares.shape[:1] if self.made else ()
        return weights.reshape(*each_user, self._aps, count, -1).swapaxes(-3, -2)

    def hear(self, reports_db: Array) -> None:
        """Take in the (users, count) reports of the last `design`, with NaN for none."""
        xp = self._xp
        rules = self._game.rules
        new = Round._make([*map(self._for_all, self._sent), *evidence.heard_levels(reports_db - self._game.silence_db)])
        heard = self._heard.then(new) if self._heard else new
        self._heard = heard
        self.made += reports_db.shape[1]
        mean_bel = heard.levels_bel.mean(2)[..., None]
        relative_bel = (heard.levels_bel - mean_bel).clip(-4, 4)
        error_db = min(report_error_db(self._game), 4)
        known = [error_db - 1, rules.reports == "nr", self.made / 8, 1 / self.made, math.log(self._aps / 10)]
        facts = [mean_bel.clip(max=4) - 1.5, 10 ** -mean_bel.clip(0), self._for_all(self._row(known))]
        state = self._state + self._linear("facts", xp.concatenate(facts, 2))
        state = state + evidence.by_probe(heard, relative_bel) @ self._weights["reports"][: 4 * self.made]
        state = state + self._linear("directions", evidence.by_direction(heard, relative_bel))
        for block in _BELIEF_BLOCKS:
            state = self._block(block, state)
        self._state = state
        self.log_odds = self._log_odds()

    def _log_odds(self) -> Array:
        return self._for_all(log_softmax(2 * self._linear("beams", normalised(self._state))))

    def _block(self, name: str, state: Array) -> Array:
        """Neither a maximum nor a weighted mean grows with the number of APs."""
        xp = self._xp
        own = normalised(state)
        attention = xp.exp(log_softmax(self._linear(f"{name}_attention", own)))
        pooled = xp.concatenate([xp.amax(own, 1), (attention.mT @ own)[:, 0]], 1)
        told = self._linear(f"{name}_tell", silu(self._linear(f"{name}_gather", pooled)))
        return state + self._linear(f"{name}_out", silu(self._linear(f"{name}_in", own) + told[:, None]))

    def _linear(self, name: str, values: Array) -> Array:
        rows = values.reshape(-1, values.shape[-1])  # NumPy multiplies a stack of matrices one by one
        return affine(rows, self._weights[name], self._weights[f"{name}_bias"]).reshape(*values.shape[:-1], -1)

    def _row(self, numbers: list[float]) -> Array:
        return like(self._state, np.array([[numbers]], np.float32))

    def _for_all(self, values: Array) -> Array:
        if values.shape[0] == self._users:
            return values
        return self._xp.broadcast_to(values, (self._users, *values.shape[1:]))


def _phasors(phases_rad: Array) -> Array:
    xp = namespace(phases_rad)
    return complex_of(xp.cos(phases_rad), xp.sin(phases_rad))


def _power(amplitudes: Array) -> Array:
    return (amplitudes * amplitudes.conj()).real
