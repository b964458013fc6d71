"""What an agent must know of the APs to make probes for them."""

from typing import NamedTuple, Self

from numpy.typing import NDArray

from beamgym.games.spec import Game


class Antennas(NamedTuple):
    """As in a `Game`, where each may be None."""

    aps: int
    panel: tuple[int, int]
    codebook: NDArray

    @classmethod
    def of(cls, game: Game) -> Self:
        """Raises `ValueError` if the game does not tell them."""
        if (
            game.aps is None
            or game.panel is None
            or game.codebook is None
            or len(game.codebook) * game.aps != game.serving_beams
        ):
            raise ValueError("it sends beams of its own, and this scenario has only levels: use fixed or bayes")
        return cls(game.aps, game.panel, game.codebook)
