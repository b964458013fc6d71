"""Gymnasium environments for millimetre-wave beam management. Importing this package registers them.

An agent probes a few beams, hears their levels (RSRP), and must end up on the best one.

Environments:
    `gymnasium.make` and `make_vec` take the ids in `ENV_IDS`, and `make_sb3_env` serves Stable-Baselines3.
    `help(env.unwrapped)` is an environment's manual. For one of your own, see `Scenario`, `SweepTable` and `register`.

Agents:
    `Agent` says what one is, and `Task` and `Game` what it may know. `beamgym.agents` has the built-in ones.
    See `fit`, `check_agent`, `save_agent` and `load_agent`.

Scores:
    `evaluate` gives a `Result`, and `compare` a `Comparison`. `grid` and `run_grid` run many, and `load_results` opens
    their folder. `benchmark` runs the named cases that papers can compare by.

Example:
    >>> beamgym.evaluate("random", "dmimo", probes=16, episodes=100).overhead_reduction
    0.95
"""

import lazy_loader

from beamgym import registry  # noqa: F401  (it registers the environments)

# The names are in __init__.pyi, and each is imported on first use, so that `import beamgym` stays light.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name not in ("agents", "__version__")]
