"""What the ranking network sees of the learned probes' reports."""

from beamgym.tensors import Array, namespace


def features(levels_db: Array) -> Array:
    """From (users, probes) levels, with NaN for those that are unreported."""
    xp = namespace(levels_db)
    reported = xp.asarray(~xp.isnan(levels_db), dtype=xp.float32)
    levels_db = xp.nan_to_num(levels_db)
    mean_db = levels_db.sum(1)[:, None] / reported.sum(1)[:, None].clip(1)
    relative_db = (levels_db - mean_db) * reported
    return xp.concatenate([mean_db / 10, relative_db / 6, xp.tanh(relative_db / 3), 1 - reported], 1)
