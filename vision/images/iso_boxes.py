"""Reading the boxes of an ISO base media file (ISO/IEC 14496-12): MP4, MOV or CR3."""

import os
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

# Bounds the time spent on a damaged file. A fragmented video has some thousands of boxes per hour.
MAX_BOXES = 100_000
_FIRST_BOX_KINDS = (b"ftyp", b"moov", b"mdat", b"wide", b"free")  # old QuickTime has no ftyp
_UUID_BYTES = 16


class Box(NamedTuple):
    kind: bytes
    start: int
    """The offset of the box's content in the file."""
    end: int
    """The offset that the box claims as its end. It may lie past the end of a truncated file."""


def top_level(file: BinaryIO) -> list[Box]:
    """The outermost boxes. A file of another format has none."""
    boxes = _children(file, Box(b"", 0, file.seek(0, os.SEEK_END)))
    first = next(boxes, None)
    return [first, *boxes] if first and first.kind in _FIRST_BOX_KINDS else []


def find(file: BinaryIO, *kinds: bytes, max_bytes: int) -> bytes:
    """The content of the first box nested as `kinds`, outermost first. Empty if there is none."""
    *outer, last = kinds
    boxes = top_level(file)
    for kind in outer:
        boxes = [inner for box in boxes if box.kind == kind for inner in _children(file, box)]
    for box in boxes:
        if box.kind == last:
            file.seek(box.start)
            return file.read(min(box.end - box.start, max_bytes))
    return b""


def _children(file: BinaryIO, parent: Box) -> Iterator[Box]:
    at, end = parent.start, min(parent.end, file.seek(0, os.SEEK_END))
    for _ in range(MAX_BOXES):
        if at + 8 > end:
            return
        file.seek(at)
        size, kind = struct.unpack(">I4s", file.read(8))
        if size == 1:
            size = int.from_bytes(file.read(8))
        elif size == 0:
            size = end - at
        start = file.tell()
        if kind == b"uuid":
            start += _UUID_BYTES
        box = Box(kind, start, at + size)
        if box.end < box.start:
            return
        yield box
        at = box.end
