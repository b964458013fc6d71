"""Saves single pictures. Each is signed, so that one which beamgym did not write is never replaced."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

from beamgym.storage import FilePath, replacing

_SIGNATURE = "beamgym"


def check_replaceable(path: FilePath) -> None:
    path = Path(path).expanduser()
    if not path.exists() or not path.stat().st_size:
        return
    with suppress(OSError), Image.open(path) as image:
        if image.info.get("Software") == _SIGNATURE or _SIGNATURE.encode() == image.info.get("comment"):
            return
    raise ValueError(f"{path} exists, and is no picture of beamgym's: move it, or choose another name")


def save_figure(figure: Figure, path: FilePath) -> None:
    check_replaceable(path)
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=110, metadata={"Software": _SIGNATURE})


def save_animation(frames: Iterator[Image.Image], path: FilePath, frame_ms: int) -> None:
    check_replaceable(path)
    with replacing(path) as scratch:
        next(frames).save(
            scratch, "GIF", save_all=True, append_images=frames, duration=frame_ms, loop=0, comment=_SIGNATURE
        )
