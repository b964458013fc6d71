"""Plays a built-in agent on reports that come from outside, with no data set and no simulator."""

from collections import Counter
from collections.abc import Iterator, Mapping
from statistics import fmean

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamgym import checks
from beamgym.agents.base import BuiltIn
from beamgym.agents.saving import ready_agent
from beamgym.games import observation
from beamgym.games.kind import AgentHooks
from beamgym.games.spec import Game
from beamgym.storage import FilePath

type BeamId = int | str


def beam_ids(game: Game) -> list[BeamId]:
    """What a user calls each beam: its id in the data, or else its index; and then the probe-only ones."""
    probe_only = [f"probe-only {index}" for index in range(game.beams - game.serving_beams)]
    return [*(game.layout.ids or range(game.serving_beams)), *probe_only]


class LiveSearch:
    """One user's search, on your own reports. Call `start`, and then `report` while there are beams to probe.

    Beams go by their ids in the data of the fit, which are strings, or else by their indices. An agent that was fitted
    for tracking takes each `start` as the next slot of the same user.

    Args:
        agent: A fitted built-in agent, its saved file, or "scout" for the one that comes trained.
        game: The game to be played, such as `Task(...).game`; by default that of the agent's fit.

    Attributes:
        serving_beam: The outcome, once the search is over. It is None before, and if no beam that can serve was heard.
        weights: The complex (APs, antennas) weights of each probe-only or steered probe, where they are known.

    Example:
        >>> search = beamgym.LiveSearch(beamgym.fit("coarse-to-fine", "cell", probes=[16, 8]))
        >>> beams = search.start()
        >>> while beams:
        ...     beams = search.report({beam: -abs(beam - 37) for beam in beams})
        >>> search.serving_beam
        37
    """

    def __init__(self, agent: BuiltIn | FilePath, game: Game | None = None) -> None:
        self._agent = ready_agent(agent)
        self._game = self._agent.as_played(game)
        if type(self._game) is not Game:
            raise ValueError("LiveSearch plays one user's search, and this is another game: call the agent's act")
        self._ids = beam_ids(self._game)
        self._obs = np.zeros(self._game.observation.features, np.float32)
        self._parts = self._game.observation.split(self._obs)
        self._searches = 0
        self._rounds: Iterator[int] = iter(())
        self._awaited: list[BeamId] = []
        self._columns: dict[str, int] = {}  # where the observation shows each beam that is awaited
        self._heard_db: dict[int, list[float]] = {}  # by column
        self.serving_beam: BeamId | None = None
        self.weights: dict[BeamId, NDArray] = {}
        if self._game.probing_codebook is not None:
            self.weights.update(zip(self._ids[self._game.serving_beams :], self._game.probing_codebook, strict=True))

    def start(self, position_m: ArrayLike | None = None, seed: int | None = None) -> list[BeamId]:
        """Begin a search.

        Args:
            position_m: The user's x and y, if the game tells a position.
            seed: Fixes the agent's random choices; by default the number of earlier searches.

        Returns:
            The beams to probe in the first round.
        """
        layout = self._game.observation
        if layout.position != (position_m is not None):
            raise ValueError("give position_m if the agent's game has position_error_m, and only then")
        if position_m is not None:
            checks.stored_array("position_m", np.asarray(position_m, float), (2,))
            self._parts.position[:] = np.divide(position_m, observation.METRES_PER_UNIT)
        if layout.memory:
            self._remember()
        if self._agent.one_shot or not (layout.memory and self._searches):
            self._agent.reset([self._searches if seed is None else seed], self._game)
        self._searches += 1
        self._parts.values[:] = observation.UNPROBED
        self._parts.steered[:] = observation.UNPROBED
        self._rounds = iter(self._game.rounds)
        self._made = 0
        self._heard_db = {}
        self.serving_beam = None
        return self._next_round()

    def report(self, reports_db: Mapping[BeamId, float]) -> list[BeamId]:
        """End a round.

        Args:
            reports_db: The level of each of its beams. One that is left out, or NaN, is unreported. Of equal reports
                the first counts as the stronger. For a beam that was probed twice in the round, give the mean.

        Returns:
            The beams to probe in the next round. If there are none, read `serving_beam`.
        """
        if not self._awaited:
            raise ValueError("no round is waiting for its reports: call start()")
        if not isinstance(reports_db, Mapping):
            raise ValueError(f"reports_db must be a dict of levels by beam, not {type(reports_db).__name__}")
        checks.known("beam in this round", map(str, reports_db), self._columns)
        floor_db = self._game.floor_db
        levels_db = np.array(list(reports_db.values()), float).clip(floor_db)
        if (levels_db > floor_db + observation.MAX_SPAN_DB).any():
            raise ValueError(f"{np.nanmax(levels_db):g} is no level in {self._game.level_unit}: give NaN for no report")
        self._obs[list(set(self._columns.values()) - set(self._heard_db))] = observation.UNREPORTED
        repeats = Counter(map(str, self._awaited))
        for beam, level_db in zip(map(str, reports_db), levels_db.tolist(), strict=True):
            if not np.isnan(level_db):
                heard_db = self._heard_db.setdefault(self._columns[beam], [])
                heard_db += [level_db] * repeats[beam]
                over_floor = (fmean(heard_db) - floor_db) / observation.DB_PER_UNIT
                self._obs[self._columns[beam]] = observation.AT_FLOOR + over_floor
        return self._next_round()

    def _next_round(self) -> list[BeamId]:
        game = self._game
        self._awaited = []
        self._columns = {}
        for left_in_round in range(next(self._rounds, 0), 0, -1):
            move = self._act(left_in_round, game.probes - self._made)
            if move.ndim:
                beam: BeamId = f"steered {self._made}"
                column = game.observation.first_steered + self._made
                self.weights[beam] = move
            elif move == game.beams:  # it stops
                self._rounds = iter(())
                break
            else:
                column = int(move)
                beam = self._ids[column]
            if column not in self._heard_db:
                self._obs[column] = observation.PENDING
            self._awaited.append(beam)
            self._columns[str(beam)] = column
            self._made += 1
        if not self._awaited:
            self.serving_beam = self._served()
        return list(self._awaited)

    def _served(self) -> BeamId | None:
        if self._game.serve == "chosen":
            return self._ids[self._act(0, 0)]
        heard = [column for column in self._heard_db if column < self._game.serving_beams]
        return self._ids[max(heard, key=lambda column: self._obs[column])] if heard else None

    def _act(self, left_in_round: int, left: int) -> NDArray:
        per_unit = observation.PROBES_PER_UNIT
        self._parts.counters[:] = (left_in_round / per_unit, left / per_unit, left == 0)
        features = self._game.observation.one_shot.features if self._agent.one_shot else None
        return AgentHooks(self._agent).act(self._obs[None, :features].copy())[0]

    def _remember(self) -> None:
        """Put the last search's reports into the memory, and age it by one slot."""
        values, *_, last, recency = self._parts
        recency[last > 0] = 1 / (np.rint(1 / recency[last > 0]) + 1)
        last[values > 0] = values[values > 0]
        recency[values > 0] = 1
