"""What the urban macro scenario keeps of its users' channels, and the cache that holds it."""

import math
import os
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from beamgym.radio.panel import grid_cosines, steering
from beamgym.storage import read_archive, write_archive

PANEL = (4, 8)  # a sector's rows and columns of elements
BEAM_ROWS = 4
USER_ELEMENTS = 4  # on each of a user's two panels, which has as many beams
_WIDEST_RAD = math.radians(60)
_STEEPEST_RAD = math.atan((25 - 1.5) / 35)  # from the mast down to the nearest user in the street
_RANK = 16  # of 32; it leaves 99% of the levels within 0.05 dB
_RECIPE = "uma1"  # raise its number whenever the same options would give another drop


@dataclass(frozen=True)
class Drop:
    """The options that decide a drop. Those that differ only in their beams have the same users and channels."""

    users: int
    indoor: float
    isd_m: float
    beams: int
    ue_beams: str

    def arrays(self) -> dict[str, NDArray]:
        """A row for each user: `positions_m`, `indoor`, `los`, `path_loss_db`, and the rest of the channel's gain.

        That is `gains` for each pair of beams, or else `factors` of the covariance at the sector's panel, as real and
        imaginary parts. They are made once, by one process at a time, and then read from the cache.
        """
        from filelock import FileLock
        from platformdirs import user_cache_path

        folder = Path(os.environ.get("BEAMGYM_CACHE") or user_cache_path("beamgym")).expanduser()
        path = folder / f"{_RECIPE}-{'-'.join(map(str, astuple(self)))}.npz"
        arrays = _read(path)
        if arrays:
            return arrays
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(path.with_suffix(".lock")):
                arrays = _read(path)  # another process may have made them meanwhile
                if not arrays:
                    arrays = self._made()
                    path.unlink(missing_ok=True)
                    write_archive(path, "drop", {}, arrays)
        except OSError as error:
            raise ValueError(f"cannot keep the users in {folder} ({error}): set BEAMGYM_CACHE") from error
        return arrays

    def _made(self) -> dict[str, NDArray]:
        from rich.console import Console
        from rich.progress import track

        from beamgym.scenarios import uma_channels

        console = Console(stderr=True)
        starts = range(0, self.users, uma_channels.BATCH_USERS)
        arrays: dict[str, NDArray] = {}
        for start in track(starts, "Dropping users", console=console, transient=True, disable=not console.is_terminal):
            # Each setting has users of its own, so that a fit on one has seen nothing of another's test users.
            rng = np.random.default_rng([start, round(self.indoor * 1e6), round(self.isd_m * 1e3)])
            links = uma_channels.draw_links(int(rng.integers(2**63)), self.indoor, self.isd_m)
            batch = {name: links._asdict()[name] for name in ("positions_m", "indoor", "los", "path_loss_db")}
            batch |= self._kept(uma_channels.fading(links, PANEL, USER_ELEMENTS).numpy(), rng)
            for name, values in batch.items():
                if name not in arrays:
                    arrays[name] = np.empty((self.users, *values.shape[1:]), values.dtype)
                arrays[name][start : start + len(values)] = values[: self.users - start]
        return arrays

    def _kept(self, channels: NDArray, rng: np.random.Generator) -> dict[str, NDArray]:
        users, _, _, samples, antennas = channels.shape
        receive_beams = steering(*grid_cosines((1, USER_ELEMENTS)), (1, USER_ELEMENTS))
        heard = receive_beams.conj() @ channels.reshape(users, 2, USER_ELEMENTS, -1)
        heard = heard.reshape(users, -1, samples, antennas)
        # A level is the mean over the band and the sector's two polarisations, and the sum over the user's two.
        covariances = heard.mT @ heard.conj() / (samples / 2)
        codebook = steering(*sector_cosines(self.beams), PANEL)
        gains = ((codebook.conj() @ covariances) * codebook).real.sum(axis=-1)
        if self.ue_beams == "pairs":
            return {"gains": gains.reshape(users, -1)}
        if self.ue_beams == "best":
            receive_beam = gains.max(axis=2).argmax(axis=1)
        else:
            receive_beam = rng.integers(gains.shape[1], size=users)
        powers, directions = np.linalg.eigh(covariances[np.arange(users), receive_beam])
        weakest_first = (directions * np.sqrt(powers.clip(0))[:, None]).mT
        factors = weakest_first[:, ::-1][:, :_RANK]
        return {"factors": np.ascontiguousarray(factors).view(np.float32).astype(np.float16)}


def sector_cosines(beams: int) -> tuple[NDArray, NDArray]:
    """The v and u of a grid that is spread evenly over the directions of a sector's users. Azimuth varies fastest."""
    v, u = grid_cosines((BEAM_ROWS, beams // BEAM_ROWS))
    return v * math.sin(_STEEPEST_RAD), u * math.sin(_WIDEST_RAD)


def _read(path: Path) -> dict[str, NDArray]:
    """Nothing, if the file is missing or damaged."""
    try:
        return read_archive(path, "drop")[1]
    except ValueError:
        return {}
