"""The D-MIMO paper's random forest: one multi-output forest from a masked sweep to the whole sweep."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamgym import checks
from beamgym.agents.base import at_most
from beamgym.agents.imputers.base import Imputer
from beamgym.agents.imputers.growing import grow_forest
from beamgym.agents.imputers.masking import Masking, as_rows, paper_masking, row_limit
from beamgym.agents.imputers.trees import Coding, Forest, check_kernel_array
from beamgym.agents.learning.linear import principal_axes
from beamgym.compiled import fast_kernel
from beamgym.options import option

_COMPONENTS = 32


@dataclass(eq=False)
class RandomForest(Imputer):
    """The D-MIMO paper's random forest, trained on `oversample` masked copies of each sweep.

    Splits are scored on the sweeps' first principal components, which is much faster than on every beam.
    Leaves average whole sweeps.

    Example:
        >>> import numpy as np
        >>> sweeps_db = np.tile([[-60.0, -70.0], [-90.0, -80.0]], (50, 1))
        >>> imputer = RandomForest(trees=5).fit(sweeps_db)
        >>> imputer.transform([[-60.0, np.nan]]).round().tolist()
        [[-60.0, -70.0]]
    """

    trees: int = option(50, "How many trees are averaged.", checks.integer)
    oversample: int = option(10, "The copies of each sweep, each under a mask of its own.", checks.integer)
    leaf_size: int = option(4, "The fewest training rows in a leaf.", checks.integer)
    coding: Coding = field(init=False, repr=False)
    forest: Forest = field(init=False, repr=False)
    sweeps_db: NDArray = field(init=False, repr=False)
    members: NDArray = field(init=False, repr=False)  # rows of `sweeps_db`, node after node
    first_member: NDArray = field(init=False, repr=False)

    @property
    def beams(self) -> int:
        return np.size(self.coding.means_db)

    def check(self, beams: int) -> None:
        checks.stored_array("means_db", self.coding.means_db, (beams,))
        self.forest.check(beams, self.trees)
        check_kernel_array("sweeps_db", self.sweeps_db, (None, beams), np.float32)
        check_kernel_array("members", self.members, (None,), np.uint32, below=len(self.sweeps_db))
        check_kernel_array("first_member", self.first_member, (len(self.forest.child) + 1,), np.uint32)
        sizes = np.diff(self.first_member.astype(np.int64))
        if self.first_member[-1] != len(self.members) or (np.sign(sizes) != self.forest.is_leaf).any():
            raise ValueError("first_member does not share out the members so that each leaf has some")

    def fit(self, sweeps_db: ArrayLike, masking: Masking | None = None) -> Self:
        """Learn from complete sweeps, which it masks by itself.

        Args:
            sweeps_db: (users, beams) levels in dB, without NaN.
            masking: Which beams a first round probes, and the seed. By default they are a random 5%.

        Returns:
            This imputer, fitted.
        """
        sweeps_db = as_rows(sweeps_db, complete=True)
        beams = sweeps_db.shape[1]
        masking = masking or paper_masking(beams)
        rng = np.random.default_rng(masking.seed)
        self.sweeps_db = at_most(sweeps_db, row_limit(beams), rng)
        self.coding = Coding.of(self.sweeps_db)
        filler = self.coding(self.coding.means_db)
        oversample = self.oversample if masking.beams is None else 1
        codes, source = masking.copies(self.coding(self.sweeps_db), oversample, filler)
        centred_db = self.sweeps_db - self.coding.means_db
        targets = centred_db @ principal_axes(centred_db, _COMPONENTS, rng).T
        features = np.arange(beams) if masking.beams is None else np.unique(masking.beams)
        keys = rng.integers(2**63, size=self.trees)
        self.forest, rows, leaves = grow_forest(codes, filler, targets[source], features, self.leaf_size, keys)
        self.members = source.astype(np.uint32)[rows[leaves.argsort(kind="stable")]]
        sizes = np.bincount(leaves, minlength=len(self.forest.child))
        self.first_member = np.cumulative_sum(sizes, include_initial=True).astype(np.uint32)
        return self

    def _imputed_db(self, rows_db: NDArray) -> NDArray:
        leaves = self.forest.leaves(self.coding(self.coding.filled(rows_db)))
        return _mean_of_leaves(leaves, self.first_member, self.members, self.sweeps_db)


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
