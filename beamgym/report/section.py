"""What one table of a report shows."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from beamgym.evaluation.result import Difference, Failure, Result


class Section(NamedTuple):
    """The results on one environment, with their seeds pooled and the references last."""

    title: str
    rows: Sequence[Result]
    failed: Sequence[Failure] = ()  # one for each row that is missing
    baseline: str | None = None

    @property
    def agents(self) -> list[Result]:
        return [row for row in self.rows if not row.spec.is_reference]

    @property
    def has_prices(self) -> bool:
        """Whether scores are more than the metric."""
        return any(row.scoring.price(row.row) for row in self.rows)

    def difference(self, row: Result) -> Difference | None:
        """To the baseline's row of an equal budget; of several, to the one with this row's schedule and fit."""
        if row.spec.agent == self.baseline:
            return None
        found = {base: row.minus(base) for base in self.rows if base.spec.agent == self.baseline}
        bases = [base for base in found if found[base]]
        bases = [base for base in bases if base.budget == row.budget] or bases
        bases = [base for base in bases if base.training.differences == row.training.differences] or bases
        return found[bases[0]] if len(bases) == 1 else None
