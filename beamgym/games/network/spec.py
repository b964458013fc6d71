"""The network's rules, its actions and its observations."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box, MultiDiscrete, Space
from numpy.typing import ArrayLike, NDArray

from beamgym import checks
from beamgym.games.observation import AT_FLOOR, DB_PER_UNIT, MAX_SPAN_DB, UNREPORTED, ObservationLayout
from beamgym.games.receiver import NOBODY
from beamgym.games.rules import Rules
from beamgym.games.spec import Game
from beamgym.options import option
from beamgym.tensors import Array

MAX_RATE = 7.4  # bit/s/Hz, that of NR's highest modulation and coding scheme
SLOTS_PER_UNIT = 100.0
SEATED, LEFT, WAITED, RATE, QUEUE_FEATURES = range(5)


def _no_option(value: object) -> Any:
    return field(default=value, init=False, repr=False)


@dataclass(frozen=True)
class NetworkRules(Rules):
    """The options of the network. A round of reports is the pilots of one slot."""

    load: float = option(20.0, "The offered traffic over the whole site, in bit/s/Hz.", checks.number, 1e-3, 1e4)
    file_size: float = option(50.0, "Each user's file, in bit/s/Hz × slots.", checks.number, 0.1, 1e9)
    seats: int = option(48, "The most users at a time. One that finds no seat is dropped.", checks.integer, 1, 4096)
    slots: int = option(1000, "The steps of an episode.", checks.integer, 1, 10**6)
    hotspot: float = option(
        0.0, "The share of the users who arrive within 15 m of a point, which each episode draws.", checks.number, 0, 1
    )

    # These belong to the search.
    probes: int = _no_option(1)
    serve: str = _no_option("strongest")
    probing_beams: None = _no_option(None)
    steered: bool = _no_option(False)
    stop: bool = _no_option(False)
    probe_cost_db: float = _no_option(0.0)
    round_cost_db: float = _no_option(0.0)
    position_error_m: None = _no_option(None)
    horizon: int = _no_option(0)

    @property
    def rounds(self) -> tuple[int, ...]:
        """There is no budget of probes."""
        return ()


class Seats(NamedTuple):
    """A decoded observation of the network, or a batch of them."""

    reports_db: NDArray  # (..., seats, beams): the mean of the user's reports on each beam, or NaN
    unreported: NDArray  # (..., seats, beams): sent, and left out of each of the user's reports
    seated: NDArray  # (..., seats)
    left: NDArray  # of the file, in bit/s/Hz × slots
    waited: NDArray  # the slots since the user arrived
    rate: NDArray  # in the last slot, in bit/s/Hz
    slot: NDArray  # (...): the slots played


@dataclass(frozen=True, kw_only=True)
class NetworkLayout(ObservationLayout):
    """An observation is [seats × beams of reports | seats × 4 of the queue | the clock]. One AP's has its own beams."""

    seats: int
    aps: int

    @property
    def features(self) -> int:
        return self.features_with(self.beams)

    @property
    def actions(self) -> int:
        """Those of all APs together."""
        return (self.seats + 1) * self.beams

    def features_with(self, beams: int) -> int:
        return self.seats * (beams + QUEUE_FEATURES) + 1

    def split(self, observation: Array) -> tuple[Array, Array, Array]:  # type: ignore[override]
        """Views of the three parts, on the observation's own scale. It may be a tensor."""
        if observation.shape[-1:] not in ((self.features,), (self.features_with(self.beams // self.aps),)):
            raise ValueError(
                f"observations of shape {tuple(observation.shape)} are not those of a network with {self.seats} seats "
                f"and {self.beams} beams: give an agent its game, with reset(keys, env.unwrapped.game)"
            )
        by_seat = (*observation.shape[:-1], self.seats, -1)
        first = -1 - self.seats * QUEUE_FEATURES
        reports = observation[..., :first].reshape(by_seat)
        return reports, observation[..., first:-1].reshape(by_seat), observation[..., -1]

    def mask(self, observation: NDArray) -> NDArray:
        """All APs' masks, end to end."""
        _, queue, _ = self.split(observation)
        allowed = np.ones((*queue.shape[:-2], self.seats + 1), bool)
        allowed[..., 1:] = queue[..., SEATED]
        return np.tile(allowed.repeat(self.beams // self.aps, axis=-1), self.aps)

    def is_rescaled(self, observation: NDArray) -> bool:
        reports, queue, _ = self.split(observation)
        return bool(reports.min() < UNREPORTED or (queue[..., SEATED] % 1).any())


@dataclass(frozen=True, eq=False, kw_only=True)
class NetworkGame(Game):
    """The `Game` of a network. AP a has the beams from a × `ap_beams` on, and names them from 0 in its actions."""

    rules: NetworkRules
    observation: NetworkLayout
    aps: int

    @property
    def ap_beams(self) -> int:
        return self.serving_beams // self.aps

    @property
    def ap_actions(self) -> int:
        return (self.rules.seats + 1) * self.ap_beams

    def action(self, beams: ArrayLike, seats: ArrayLike = NOBODY) -> NDArray:
        """Make APs' actions.

        Args:
            beams: Each AP's beam, from 0 to `ap_beams` − 1.
            seats: The seat that it sends to, or −1 for the pilot alone.

        Returns:
            beam + `ap_beams` × (seat + 1), in the shape of the arguments.

        Example:
            >>> gym.make("beamgym/Network-v0").unwrapped.game.action([5, 5], [-1, 0])
            array([ 5, 37])
        """
        beams = np.asarray(beams)
        if beams.min() < 0 or beams.max() >= self.ap_beams:
            raise ValueError(f"each AP numbers its own beams from 0 to {self.ap_beams - 1}: take beam % game.ap_beams")
        return beams + self.ap_beams * (np.asarray(seats) + 1)

    def action_space(self) -> Space:
        return MultiDiscrete([self.ap_actions] * self.aps)

    def observation_space(self, beams: int | None = None) -> Box:
        """That of the whole network or, with `beams`, of one who sees only so many of them."""
        layout = self.observation
        high = np.ones(layout.features_with(beams or self.beams), np.float32)
        low = np.zeros_like(high)
        reports, queue, _ = layout.split(high)
        reports[:] = AT_FLOOR + MAX_SPAN_DB / DB_PER_UNIT
        queue[:, WAITED] = self.slots / SLOTS_PER_UNIT
        layout.split(low)[0][:] = UNREPORTED
        return Box(low, high)

    def by_ap(self, obs: NDArray) -> NDArray:
        """Make each AP's observation, which has only its own beams' reports, as PettingZoo's agents get it.

        Args:
            obs: One observation of the whole network, or a batch.

        Returns:
            (..., APs, features).
        """
        reports, _, _ = self.observation.split(obs)
        own = reports.reshape(*reports.shape[:-1], self.aps, self.ap_beams).swapaxes(-2, -3)
        shared = obs[..., None, self.rules.seats * self.serving_beams :].repeat(self.aps, axis=-2)
        return np.concatenate([own.reshape(*shared.shape[:-1], -1), shared], axis=-1)

    def decode(self, obs: NDArray) -> Seats:  # type: ignore[override]
        """Read observations back in their units.

        Args:
            obs: One observation or a batch, of the whole network or of one AP.

        Returns:
            For each seat and beam, `reports_db` (NaN where there is none) and `unreported`. For each seat, `seated`,
            what is `left` of the file, the slots `waited` and the last slot's `rate`. Also the `slot`.
        """
        reports, queue, clock = self.observation.split(np.asarray(obs))
        seated = queue[..., SEATED] > 0
        reports_db = np.full(reports.shape, np.nan, np.float32)
        reports_db[seated] = self.observation.to_db(reports[seated])  # most seats are empty
        return Seats(
            reports_db,
            unreported=reports == UNREPORTED,
            seated=seated,
            left=queue[..., LEFT] * self.rules.file_size,
            waited=np.rint(queue[..., WAITED] * SLOTS_PER_UNIT).astype(int),
            rate=queue[..., RATE] * MAX_RATE,
            slot=np.rint(clock * self.slots).astype(int),
        )
