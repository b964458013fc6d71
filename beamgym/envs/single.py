"""The Gymnasium environments."""

from operator import index, itemgetter
from typing import Any

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.spaces import Discrete
from numpy.typing import NDArray

from beamgym import checks
from beamgym.envs.games import make_games
from beamgym.envs.observation import View
from beamgym.envs.rules import GAME, step_one
from beamgym.envs.setting import Setting, load_setting

METADATA: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 4}
_FIELDS = list(GAME.names or ())  # a game is read as one tuple, which is faster than by name
_outcome = itemgetter(*map(_FIELDS.index, ("gap_db", "served_beam", "best_beam")))
Step = tuple[NDArray, float, bool, bool, dict[str, Any]]


class BeamEnv(gymnasium.Env):
    """Probe a few beams, and end up on the best one.

    ## Actions
    `Discrete(beams)`: the beam to probe. Probing a beam again draws a fresh error, and its reports are averaged.
    With `serve="chosen"`, one more step names the serving beam; otherwise the strongest report serves, and a tie goes
    to the beam probed first. `info["action_mask"]` and `action_masks()` mark the unprobed beams, as advice.

    ## Observations
    One value a beam: 0 if unprobed, −0.25 while it awaits its first report, and then 0.25 + (report − floor)/32 dB.
    Then the probes left in this round and in all, over 16, and 1 on the naming step. `decode` gives these in dB.

    ## Reward
    The gap is the true RSRP of the best beam minus that of the serving one, both clipped at the floor. Each round, and
    the naming step, earns the change in −gap/10, so the return is −gap/10. It uses the truth, so it is for training.

    ## End
    `terminated` on the last step, whose info has `gap_db`, `served_beam` and `best_beam`.

    ## Options
    - `probes`: 8 is eight probes, each reported at once; [16, 16] is two rounds, each reported when it ends.
    - `serve`: "strongest" or "chosen".
    - `split`, `split_seed`: "train", "val" or "test"; disjoint users, fixed by `split_seed`.
    - `noise_db`, `step_db`, `floor_db`: a report's Gaussian error, quantisation step and weakest level.
    - The scenario's own: see `beamgym list`.

    `reset(options={"key": ..., "user": ...})` replays a row of an evaluation's episodes.
    """

    metadata = METADATA

    def __init__(self, scenario: str | Setting, render_mode: str | None = None, **options: Any) -> None:
        self.render_mode = checks.one_of("render_mode", render_mode, (None, "rgb_array"))
        self.setting = load_setting(scenario, **options)
        self._games = make_games(self.setting, 1)
        self.action_space = Discrete(self._games.beams)
        self.observation_space = self._games.space
        self._playing = self._seeded = False

    @property
    def true_sweep_db(self) -> NDArray:
        """The true RSRP of each beam for the current user, clipped at the floor. For plots, oracles and training."""
        return self._games.true_sweeps_db()[0]

    @property
    def position_m(self) -> NDArray | None:
        """Where the current user is, if the scenario knows."""
        positions_m = self._games.positions_m()
        return None if positions_m is None else positions_m[0]

    def decode(self, observation: NDArray) -> View:
        return self.setting.decode(observation)

    def action_masks(self) -> NDArray:
        return self._games.observe()[1][0].view(bool)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray, dict[str, Any]]:
        games = self._games
        if seed is not None or not self._seeded:
            seed = None if seed is None else checks.integer("seed", seed, 0)
            super().reset(seed=seed)
            games.seed(self.np_random.integers(2**63) if seed is None else seed % 2**63)
            self._seeded = True
        if options:
            games.replay(options)
        else:
            games.start()
        self._playing = True
        observations, masks = games.observe()
        return observations[0], {"action_mask": masks[0]}

    def step(self, action: Any) -> Step:
        games = self._games
        try:
            beam = index(action)
        except TypeError:
            raise games.bad_action(action) from None
        if not self._playing:
            raise ResetNeeded("there is no episode to step: call reset() first, and again after each episode ends")
        if not 0 <= beam < games.beams:
            raise games.bad_action(beam)
        observation, mask = np.empty(games.features, np.float32), np.empty(games.beams, np.int8)
        reward, over = step_one(games.rules, games.sweeps_db, games.state, games.history, beam, observation, mask)
        if not over:
            return observation, reward, False, False, {"action_mask": mask}
        self._playing = False
        gap_db, served_beam, best_beam = _outcome(games.state.item(0))
        return (
            observation,
            reward,
            True,
            False,
            {"action_mask": mask, "gap_db": gap_db, "served_beam": served_beam, "best_beam": best_beam},
        )

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        from beamgym.envs.rendering import render

        return render(self._games, 0)


class TrackingEnv(BeamEnv):
    """Keep a moving user on the best beam. Each slot is one play of `BeamEnv`'s game, with these differences.

    The observation goes on with each beam's last report from an earlier slot (0 if none), and then 1/age in slots.
    The last step of a slot earns −gap/10, has `gap_db`, `served_beam` and `best_beam` in its info, and shows the start
    of the next slot. Other steps earn 0. The episode is `truncated` after the last slot.
    """

    _games: Any

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray, dict[str, Any]]:
        observation, info = super().reset(seed=seed, options=options)
        self._opening = observation.copy()  # every slot starts like this, but for the memory
        return observation, info

    def step(self, action: Any) -> Step:
        observation, _, over, _, info = BeamEnv.step(self, action)
        games = self._games
        if over and games.next_slot():
            self._playing = True
            observation[:], info["action_mask"][:] = self._opening, 1
        observation[-2 * games.beams :] = games.memory[0]
        return observation, -info["gap_db"] / 10 if over else 0.0, False, not self._playing, info
