"""What an agent was fitted on, and whom it has seen."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from beamgym.games.observation import ObservationLayout
from beamgym.games.rules import Rules
from beamgym.games.spec import Game
from beamgym.tables.identity import Footprint
from beamgym.version import __version__


@dataclass(frozen=True, eq=False, kw_only=True)
class FitRecord:
    """An agent has this as `fitted_on`. The settings are those of its last fit, and the users those of its life."""

    env: str | None = None  # None, as is the game, if it was fitted without one
    options: dict[str, Any] = field(default_factory=dict)  # as JSON
    game: Game | None = field(default=None, repr=False)
    seed: int = 0
    survey_size: int | None = None
    learned_from: str | None = None
    beamgym: str = __version__
    seconds: float | None = None
    is_finished: bool = True  # not if the fit raised
    earlier_fits: int = 0  # that it went on from
    users: Footprint | None = field(default=None, repr=False)  # those that it could learn from
    online_episodes: int = 0
    met: Footprint | None = field(default=None, repr=False)  # the users of those episodes

    @property
    def rules(self) -> Rules:
        return self.game.rules if self.game else Rules(probes=1)

    @property
    def rounds(self) -> tuple[int, ...]:
        return self.rules.rounds

    @property
    def layout(self) -> ObservationLayout:
        return self.game.observation if self.game else ObservationLayout(0, 0, 0.0)

    @property
    def floor_db(self) -> float:
        return self.layout.floor_db

    def after(self, earlier: FitRecord | None) -> Self:
        """The record of this fit, if it went on from an earlier one."""
        if earlier is None:
            return self
        return replace(
            self,
            learned_from=self.learned_from or earlier.learned_from,
            earlier_fits=earlier.earlier_fits + (earlier.learned_from is not None),
            users=self.users.joined(earlier.users) if self.users else earlier.users,
            online_episodes=earlier.online_episodes,
            met=earlier.met,
        )

    def after_online(self, episodes: int, met: Footprint) -> Self:
        """The record once the agent has learned from so many more episodes, with these users."""
        return replace(self, online_episodes=self.online_episodes + episodes, met=met.joined(self.met))

    def as_json(self) -> dict[str, Any]:
        """The settings, as a row of results gives them."""
        return {
            "env": self.env,
            "options": self.options,
            "seed": self.seed,
            "survey_size": self.survey_size,
            "beams": self.layout.beams,
            "floor_db": self.floor_db,
            "learned_from": self.learned_from,
            "beamgym": self.beamgym,
            "probe_only_beams": self.layout.beams - self.layout.serving_beams,
            "online_episodes": self.online_episodes,
        }
