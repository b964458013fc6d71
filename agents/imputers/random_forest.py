"""The D-MIMO paper's random forest: one multi-output forest from a masked sweep to the whole sweep."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamgym import checks
from beamgym.agents.base import at_most
from beamgym.agents.imputers.masking import Masking, as_rows, paper_masking, require_fitted, row_limit
from beamgym.agents.imputers.trees import Coding, Forest, grow_forest
from beamgym.agents.linear import principal_axes
from beamgym.compiled import fast_kernel

_COMPONENTS = 32


@dataclass(eq=False)
class RandomForest:
    """The D-MIMO paper's random forest, trained on `oversample` masked copies of each sweep.

    Splits are scored on the sweeps' first principal components, which is much faster than on every beam.
    Leaves average whole sweeps.
    """

    trees: int = 50
    oversample: int = 10
    leaf_size: int = 4
    coding: Coding = field(init=False, repr=False)
    forest: Forest = field(init=False, repr=False)
    sweeps_db: NDArray = field(init=False, repr=False)
    members: NDArray = field(init=False, repr=False)  # rows of `sweeps_db`, node after node
    first_member: NDArray = field(init=False, repr=False)

    def __post_init__(self) -> None:
        for name in ("trees", "oversample", "leaf_size"):
            checks.integer(name, getattr(self, name))

    def fit(self, sweeps_db: ArrayLike, masking: Masking | None = None) -> Self:
        sweeps_db = as_rows(sweeps_db, complete=True)
        beams = sweeps_db.shape[1]
        masking = masking or paper_masking(beams)
        rng = np.random.default_rng(masking.seed)
        self.sweeps_db = at_most(sweeps_db, row_limit(beams), rng)
        self.coding = Coding.of(self.sweeps_db)
        filler, oversample = self.coding(self.coding.means_db), self.oversample if masking.beams is None else 1
        codes, source = masking.copies(self.coding(self.sweeps_db), oversample, filler)
        columns = np.ascontiguousarray(codes.T)
        centred_db = self.sweeps_db - self.coding.means_db
        targets = centred_db @ principal_axes(centred_db, _COMPONENTS, rng).T
        features = np.arange(beams) if masking.beams is None else np.unique(masking.beams)
        keys = rng.integers(2**63, size=self.trees)
        self.forest, rows, leaves = grow_forest(columns, filler, targets[source], features, self.leaf_size, keys)
        self.members = source.astype(np.uint32)[rows[leaves.argsort(kind="stable")]]
        self.first_member = np.r_[0, np.bincount(leaves, minlength=len(self.forest.child)).cumsum()].astype(np.uint32)
        return self

    def transform(self, rows_db: ArrayLike) -> NDArray:
        require_fitted(self, "forest")
        rows_db = as_rows(rows_db, self.sweeps_db.shape[1])
        leaves = self.forest.leaves(self.coding(self.coding.filled(rows_db)))
        return np.where(
            np.isnan(rows_db), _mean_of_leaves(leaves, self.first_member, self.members, self.sweeps_db), rows_db
        )


@fast_kernel
def _mean_of_leaves(leaves: NDArray, first_member: NDArray, members: NDArray, sweeps_db: NDArray) -> NDArray:
    trees, rows = leaves.shape
    means_db = np.zeros((rows, sweeps_db.shape[1]), np.float32)
    for row in range(rows):
        for leaf in leaves[:, row]:
            sources = members[first_member[leaf] : first_member[leaf + 1]]
            weight = np.float32(1 / (trees * len(sources)))
            for source in sources:
                for beam in range(sweeps_db.shape[1]):
                    means_db[row, beam] += weight * sweeps_db[source, beam]
    return means_db
