"""What the built-in imputers share."""

from dataclasses import dataclass, fields

from beamgym.options import Options


@dataclass(eq=False)
class Imputer(Options):
    """An imputer that can be saved."""

    @property
    def fitted(self) -> bool:
        """Whether it has been fitted."""
        return all(each.name in vars(self) for each in fields(self))

    def _require_fitted(self) -> None:
        if not self.fitted:
            raise ValueError(f"{type(self).__name__} is not fitted: call fit first")

    def check(self, beams: int) -> None:
        """Raise a `ValueError` if a kernel could not safely index the fitted state, for this many beams."""
