"""MissForest (Stekhoven and Bühlmann), fitted once and replayed on new users."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from beamgym import checks
from beamgym.agents.imputers.base import Imputer
from beamgym.agents.imputers.growing import grow_forest
from beamgym.agents.imputers.masking import Masking, as_rows
from beamgym.agents.imputers.trees import Coding, Forest
from beamgym.compiled import chunks, threaded
from beamgym.options import option

MAX_BEAMS = 2048


@dataclass(eq=False)
class ColumnModel:
    """Predicts one beam from all the others."""

    beam: int
    forest: Forest
    leaf_db: NDArray  # by node

    def predict_db(self, codes: NDArray) -> NDArray:
        def part_db(part: slice) -> NDArray:
            return self.leaf_db[self.forest.leaves(codes[part])].mean(axis=0, dtype=float)

        return np.concatenate(threaded(part_db, chunks(len(codes), 4096))).astype(np.float32)


@dataclass(eq=False)
class MissForest(Imputer):
    """MissForest: fills with column means, then re-predicts each beam from the others, pass after pass.

    It stops before the first pass that changes the values more than the one before it, or after `passes`.
    New rows go through the same forests in the same order, so no user's result depends on another's.

    Example:
        >>> import numpy as np
        >>> sweeps_db = np.tile([[-60.0, -70.0], [-90.0, -80.0]], (50, 1))
        >>> imputer = MissForest(trees=5).fit(sweeps_db)
        >>> imputer.transform([[-60.0, np.nan]]).round().tolist()
        [[-60.0, -70.0]]
    """

    trees: int = option(10, "The trees in each beam's forest.", checks.integer)
    passes: int = option(3, "The most passes over the beams.", checks.integer)
    leaf_size: int = option(5, "The fewest training rows in a leaf.", checks.integer)
    coding: Coding = field(init=False, repr=False)
    models: list[ColumnModel] = field(init=False, repr=False)

    @property
    def beams(self) -> int:
        return np.size(self.coding.means_db)

    def check(self, beams: int) -> None:
        checks.stored_array("means_db", self.coding.means_db, (beams,))
        for model in self.models:
            model.forest.check(beams, self.trees)

    def fit(self, rows_db: ArrayLike, masking: Masking | None = None) -> Self:
        """Learn from rows that are masked as the new ones will be.

        Args:
            rows_db: (users, beams) levels in dB, with NaN for an unprobed beam. It takes 2 to 2,048 beams.
            masking: Only its seed is used.

        Returns:
            This imputer, fitted.
        """
        rows_db = as_rows(rows_db)
        checks.integer("mf's number of beams (its cost grows with their square)", rows_db.shape[1], 2, MAX_BEAMS)
        rng = np.random.default_rng(masking.seed if masking else 0)
        self.coding = Coding.of(rows_db)
        self.models = []
        missing = np.ascontiguousarray(np.isnan(rows_db).T)
        filled_db = self.coding.filled(rows_db)
        codes = self.coding(filled_db)
        filler = self.coding(self.coding.means_db)
        filled_db = np.ascontiguousarray(filled_db.T)
        last_change = np.inf
        for _ in range(self.passes):
            models = []
            change = 0.0
            for beam in missing.sum(axis=1).argsort(kind="stable").tolist():
                seen = ~missing[beam]
                if not seen.any():
                    continue
                keys = rng.integers(2**63, size=self.trees)
                model = self._column_model(beam, codes[seen], filler, filled_db[beam, seen], keys)
                models.append(model)
                updated_db = np.where(seen, filled_db[beam], model.predict_db(codes))
                change += np.square(updated_db - filled_db[beam], dtype=float).sum()
                filled_db[beam] = updated_db
                codes[:, beam] = self.coding(updated_db)
            if change >= last_change:
                break
            self.models += models
            last_change = change
        return self

    def _column_model(
        self, beam: int, codes: NDArray, filler: NDArray, levels_db: NDArray, keys: NDArray
    ) -> ColumnModel:
        """Learn one beam's levels from the codes of the others, with a tree for each key."""
        mean_db = self.coding.means_db[beam]
        targets = levels_db[:, None] - mean_db
        others = np.delete(np.arange(self.beams), beam)
        forest, rows, leaves = grow_forest(codes, filler, targets, others, self.leaf_size, keys)
        sums = np.bincount(leaves, targets[rows, 0], minlength=len(forest.child))
        counts = np.bincount(leaves, minlength=len(forest.child))
        return ColumnModel(beam, forest, (mean_db + sums / np.maximum(counts, 1)).astype(np.float32))

    def _imputed_db(self, rows_db: NDArray) -> NDArray:
        filled_db = self.coding.filled(rows_db)
        missing = np.isnan(rows_db)
        codes = self.coding(filled_db)
        for model in self.models:
            column_db = filled_db[:, model.beam]
            np.copyto(column_db, model.predict_db(codes), where=missing[:, model.beam])
            codes[:, model.beam] = self.coding(column_db)
        return filled_db
