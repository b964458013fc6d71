"""A user's codebook: an array, a file with one array, or a saved agent that brings one."""

import os
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from beamgym.files.arrays import list_arrays, pick_array
from beamgym.files.channels import as_complex
from beamgym.files.sources import DataError, reading
from beamgym.storage import HEADER, read_archive


def read_codebook(value: Any, attribute: str) -> NDArray:
    """`attribute` is the name of the array in a saved agent, or in a file that has several."""
    if not isinstance(value, str | os.PathLike):
        return as_complex(value)
    path = Path(value).expanduser()
    if not path.is_file():
        raise ValueError(f"there is no codebook file at {path}: check the path")
    with reading(path):
        arrays = list_arrays(path)
        if HEADER not in arrays:
            if len(arrays) > 1 and attribute not in arrays:
                raise DataError(f"it holds {len(arrays)} arrays: save the codebook alone, or name it {attribute}")
            return arrays[pick_array(arrays, attribute if attribute in arrays else None)].load()
    _, stored = read_archive(path, "agent")
    if attribute not in stored:
        raise ValueError(f"{path} holds an agent without a {attribute}: train one that brings its own")
    return stored[attribute]
