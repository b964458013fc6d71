"""Puts tables between the marker lines of a user's page, and leaves every other byte of it as it is."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from beamgym.storage import FilePath, replacing

_PLAIN = b"<!-- benchmark -->"
_INTERVALS = b"<!-- benchmark intervals -->"
_END = b"<!-- end -->"
_FENCE = re.compile(rb" *(`{3,}(?!.*`)|~{3,})")
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


class _Place(NamedTuple):
    marker: bytes
    start: int  # the index of its marker's line
    end: int  # and of its end's


def check(path: FilePath) -> None:
    """Raise `ValueError` unless the page can be filled, and nothing but tables would be lost."""
    _read(Path(path).expanduser())


def fill(path: FilePath, plain: str, intervals: str) -> None:
    path = Path(path).expanduser()
    lines, places = _read(path)
    for marker, start, end in reversed(places):
        line_end = lines[start].removeprefix(lines[start].rstrip(b"\r\n"))
        table = plain if marker == _PLAIN else intervals
        lines[start + 1 : end] = [line + line_end for line in (b"", *table.encode().splitlines(), b"")]
    with replacing(path, keeps_hard_links=True) as scratch:
        scratch.write_bytes(b"".join(lines))


def _read(path: Path) -> tuple[list[bytes], list[_Place]]:
    contents = path.read_bytes()
    try:
        contents.decode("utf-8")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text, which the table is: save it as that") from error
    if not os.access(path, os.W_OK) or not os.access(path.resolve().parent, os.W_OK):
        raise ValueError(f"cannot write to {path}: change its permissions, or those of its folder")
    lines = contents.splitlines(keepends=True)
    places = _places(path, lines)
    if not places:
        raise ValueError(
            f"{path} has no place for the table: add <!-- benchmark --> and <!-- end -->, each as a line of its own"
        )
    return lines, places


def _places(path: Path, lines: list[bytes]) -> list[_Place]:
    """A marker is a whole line outside any block of code. Its end must come before any heading, code or comment."""
    places = []
    fence = b""  # that of the block of code that the line is in
    opened: _Place | None = None
    for index, line in enumerate(lines):
        text = line.removeprefix(_BYTE_ORDER_MARK).rstrip()
        fenced = _FENCE.match(text)
        if opened and text == _END:
            places.append(opened._replace(end=index))
            opened = None
        elif opened:
            if fenced or text.startswith(b"#") or (b"<!--" in text and not text.startswith(b"|")):
                break
        elif fence:
            if fenced and text.strip() == fenced[1] and fenced[1].startswith(fence):
                fence = b""
        elif fenced:
            fence = fenced[1]
        elif text in (_PLAIN, _INTERVALS):
            opened = _Place(text, index, index)
        elif text == _END:
            raise ValueError(
                f"{path} has <!-- end --> in line {index + 1}, with no marker before it: mend or remove it"
            )
    if opened:
        raise ValueError(
            f"{path} has a marker in line {opened.start + 1} whose end is not clear, so your text could be lost: "
            "put the line <!-- end --> after it, with at most a table between them"
        )
    return places
