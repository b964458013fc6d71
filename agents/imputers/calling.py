"""Calls any imputer, a user's too, and checks what it gives."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from beamgym import user_code
from beamgym.agents.imputers.masking import Masking


def check_imputer(imputer: object) -> None:
    if not (hasattr(imputer, "fit") and hasattr(imputer, "transform")):
        raise ValueError(f"an imputer needs fit and transform methods, and {type(imputer).__name__} lacks one")


def fit_imputer(imputer: Any, rows_db: NDArray, masking: Masking) -> None:
    if "masking" in user_code.parameters(imputer.fit):
        imputer.fit(rows_db, masking=masking)
    else:
        imputer.fit(rows_db)


def imputed_db(imputer: Any, reports_db: NDArray) -> NDArray:
    """The reports, with the imputer's levels in place of NaN."""
    filled_db = np.asarray(imputer.transform(reports_db.copy()))
    if filled_db.shape != reports_db.shape or np.isnan(filled_db).any():
        raise ValueError(f"the imputer must return {reports_db.shape} values without NaN, and gave {filled_db.shape}")
    return np.where(np.isnan(reports_db), filled_db, reports_db)
