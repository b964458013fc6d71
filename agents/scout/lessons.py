"""What scout trains on: disturbed copies of the surveyed links, under some schedule and some kind of reports."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from beamgym.agents.scout.evidence import MOST_PROBES
from beamgym.compiled import chunks
from beamgym.games.spec import Game
from beamgym.radio.covariances import Covariances
from beamgym.radio.faults import element_errors

_LINKS_A_LESSON = 1280
_FEWEST_APS = 8  # with fewer, a lesson has no more users
_MOST_CONFIRMING = 4
_TOGETHER = 4
_OWN_APS_SHARE = 0.6
_OTHER_APS = (1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 12, 14, 16, 20, 24, 32)
_SCHEDULES = {(4, 4): 0.43, (8,): 0.32, (1,) * 9: 0.02, (): 0.23}  # and their shares. The last is drawn afresh.
_REPORTS: tuple[tuple[dict[str, object], float], ...] = (
    ({}, 0.7),
    ({"noise_db": 2.0}, 0.14),
    ({"reports": "nr"}, 0.04),
    ({"reports": "nr", "reported": 4, "bias_db": 1.0, "noise_db": 1.5}, 0.05),
    ({"reported": 2}, 0.02),
    ({"noise_db": 0.0, "step_db": 0.0}, 0.03),
    ({"noise_db": 3.5}, 0.02),
)
# At full strength: a link's gain error, its chance of being blocked and the loss then, and the shift of its cosines.
_GAIN_ERROR_DB = 4.0
_BLOCKED_SHARE = 0.2
_BLOCKED_DB = 20.0
_SHIFT_V = 0.05
_SHIFT_U = 0.1
_TURNED_SHARE = 0.6
_FAULTY_SHARE = 0.35
_WORST_PHASE_ERROR_DEG = 30.0


class Lesson(NamedTuple):
    """One batch."""

    game: Game  # whose rounds are the steered ones
    links: Covariances
    element_errors: NDArray | None = None  # (APs, antennas)


def steered_rounds(game: Game) -> tuple[int, ...]:
    """The probes that scout steers in each of its first rounds. The rest confirm its choice."""
    rounds = game.rounds
    if max(rounds) == 1 and game.probes > _TOGETHER:  # it does better by planning these in fours than one by one
        rounds = tuple(part.stop - part.start for part in chunks(game.probes, _TOGETHER))
    most = game.probes
    if game.serve != "chosen":  # only a serving beam that was probed can serve
        rounds = rounds[:-1]
        most -= min(game.probes // 4, _MOST_CONFIRMING)
    steered: list[int] = []
    for size in rounds:
        if sum(steered) >= min(most, MOST_PROBES):
            break
        steered.append(min(size, MOST_PROBES - sum(steered)))
    return tuple(steered)


def with_rounds(game: Game, rounds: tuple[int, ...], **rules: object) -> Game:
    return replace(game, rules=replace(game.rules, probes=rounds, **rules))  # type: ignore[arg-type]


def exam(game: Game, links: Covariances, is_general: bool) -> Lesson:
    return Lesson(with_rounds(game, (4, 4) if is_general else steered_rounds(game)), links)


def own_lesson(game: Game, links: Covariances, rng: np.random.Generator) -> Lesson:
    """For this one game."""
    users = rng.integers(len(links), size=_LINKS_A_LESSON // max(links.aps, _FEWEST_APS))
    strengths = rng.random((len(users), 1)) ** 2
    return Lesson(with_rounds(game, steered_rounds(game)), _disturbed(links[users], strengths, 0.0, rng))


def general_lesson(game: Game, links: Covariances, rng: np.random.Generator) -> Lesson:
    """For any schedule, reports, power and number of APs."""
    aps = links.aps if rng.random() < _OWN_APS_SHARE else int(rng.choice(_OTHER_APS))
    users = _LINKS_A_LESSON // max(aps, _FEWEST_APS)
    # A user keeps some of its own links, in any order. If it needs more, it takes those of other users.
    whose = rng.integers(len(links), size=(users, -(-aps // links.aps), 1))
    own_order = rng.random((*whose.shape[:2], links.aps)).argsort(axis=2)
    chosen = (whose * links.aps + own_order).reshape(users, -1)[:, :aps]
    drawn = replace(links, values=links.values[divmod(rng.permuted(chosen, axis=1), links.aps)])
    power_db = rng.normal(0, 3, (users, 1)) + rng.choice([0, -10, -16, 10], (users, 1), p=[0.66, 0.2, 0.1, 0.04])
    drawn = _disturbed(drawn, rng.random((users, 1)), power_db, rng)

    rules, shares = zip(*_REPORTS, strict=True)
    game = with_rounds(game, _schedule(rng), **rules[rng.choice(len(rules), p=shares)])
    if rng.random() > _FAULTY_SHARE:
        return Lesson(game, drawn)
    phase_error_deg = _WORST_PHASE_ERROR_DEG * rng.random()
    array_keys = rng.integers(2**63, size=aps)
    return Lesson(
        game, drawn, element_errors(array_keys, math.prod(links.panel), phase_error_deg, phase_error_deg / 20)
    )


def _schedule(rng: np.random.Generator) -> tuple[int, ...]:
    rounds = list(_SCHEDULES)[rng.choice(len(_SCHEDULES), p=list(_SCHEDULES.values()))]
    if rounds:
        return rounds
    sizes = rng.choice([1, 2, 2, 3, 4, 4, 5, 6, 8, 8, 12, 16], rng.choice([1, 2, 3, 4], p=[0.3, 0.3, 0.2, 0.2]))
    return tuple(sizes[sizes.cumsum() <= MOST_PROBES].tolist())


def _disturbed(
    links: Covariances, strengths: NDArray, power_db: NDArray | float, rng: np.random.Generator
) -> Covariances:
    shape = (len(links), links.aps)
    gain_error, shift_v, shift_u = strengths * rng.standard_normal((3, *shape))
    is_blocked = rng.random(shape) < _BLOCKED_SHARE * strengths
    gain_db = power_db + _GAIN_ERROR_DB * gain_error - _BLOCKED_DB * is_blocked
    shift_u *= _SHIFT_U
    if links.panel[0] == 1:  # a line of elements has no pattern, so a user may be turned to where there are few
        shift_u += rng.uniform(-1, 1, shape) * (rng.random(shape) < _TURNED_SHARE)
    return links.changed(10 ** (gain_db / 10), _SHIFT_V * shift_v, shift_u)
