"""What the built-in imputers share."""

from beamgym.options import Options


class Imputer(Options):
    """An imputer that can be saved."""

    def check(self, beams: int) -> None:
        """Raise a `ValueError` if a kernel could not safely index the fitted state, for this many beams."""
