"""Puts tables between the marker lines of a user's page, and leaves every other byte of it as it is."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from beamgym.storage import FilePath, replacing

_MARKER = re.compile(rb"<!-- benchmark( intervals)?(?: of ([\w,-]+))? -->")
_END = b"<!-- end -->"
_FENCE = re.compile(rb" *(`{3,}(?!.*`)|~{3,})")
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


class _Place(NamedTuple):
    has_intervals: bool
    cases: list[str]  # those that the marker names
    start: int  # the index of its marker's line
    end: int  # and of its end's


def named_cases(path: FilePath) -> list[str]:
    """Those of its markers. It raises `ValueError` unless the page can be filled, and only tables would be lost."""
    _, places = _read(Path(path).expanduser())
    return [case for place in places for case in place.cases]


def fill(path: FilePath, table_of: Callable[[bool, list[str]], str]) -> None:
    """Where `table_of` has no text for a marker, what is there stays."""
    path = Path(path).expanduser()
    lines, places = _read(path)
    for has_intervals, cases, start, end in reversed(places):
        line_end = lines[start].removeprefix(lines[start].rstrip(b"\r\n"))
        if table := table_of(has_intervals, cases):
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
        elif marker := _MARKER.fullmatch(text):
            opened = _Place(bool(marker[1]), marker[2].decode().split(",") if marker[2] else [], index, index)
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
