"""Saves single pictures. Each is signed, so that one which beamgym did not write is never replaced."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

from beamgym.storage import FilePath, refuse_to_overwrite, replacing

_SIGNATURE = "beamgym"


def check_replaceable(path: FilePath) -> None:
    refuse_to_overwrite(Path(path).expanduser(), "picture", _is_signed)


def _is_signed(path: Path) -> bool:
    with suppress(OSError), Image.open(path) as image:
        return image.info.get("Software") == _SIGNATURE or image.info.get("comment") == _SIGNATURE.encode()
    return False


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
