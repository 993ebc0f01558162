"""The parts that files are made of: MP4's boxes and Matroska's elements."""

from collections.abc import Iterator
from typing import NamedTuple

from processors.media.reading.truncation import ReadAt

MAX_PARTS = 1_000_000

SEGMENT, CLUSTER = b"\x18\x53\x80\x67", b"\x1f\x43\xb6\x75"
CUES, TAGS = b"\x1c\x53\xbb\x6b", b"\x12\x54\xc3\x67"
BLOCKS = (b"\xa3", b"\xa1")
"""These hold the frames."""
BLOCK_GROUP = b"\xa0"
_AROUND_BLOCKS = (SEGMENT, CLUSTER, BLOCK_GROUP)
_BESIDE_BLOCKS = frozenset(
    bytes.fromhex(name)
    for names in (
        "1a45dfa3 ec bf",  # The file's header, padding, a checksum.
        "114d9b74 1549a966 1654ae6b 1c53bb6b 1941a469 1043a770 1254c367",  # In a segment.
        "e7 5854 a7 ab af",  # In a cluster.
        "a2 75a1 9b fa fb fd a4 75a2 8e c8",  # In a block group.
    )
    for name in names.split()
)


class Box(NamedTuple):
    kind: bytes
    start: int
    content: int
    end: int


def boxes(read: ReadAt, position: int, end: int) -> Iterator[Box]:
    """Up to the first thing that is no box. The last may state an end past `end`."""
    for _ in range(MAX_PARTS):
        header = read(position, min(16, end - position))
        length, kind = int.from_bytes(header[:4]), header[4:8]
        content = position + (16 if length == 1 else 8)
        if length == 1:
            length = int.from_bytes(header[8:])
        elif length == 0 and kind == b"mdat":
            length = end - position
        if len(header) < 8 or length < 8:
            return
        yield Box(kind, position, content, position + length)
        position += length


class Element(NamedTuple):
    name: bytes
    content: int
    """Where it begins."""
    length: int | None
    """None if it is not stated."""


def element_at(read: ReadAt, position: int) -> Element | None:
    header = read(position, 12)
    name = header[: 9 - header[0].bit_length()] if header else b""
    if not 0 < len(name) <= 4 or len(header) == len(name):
        return None
    width = 9 - header[len(name)].bit_length()
    if width > 8 or len(header) < len(name) + width:
        return None
    unknown = (1 << 7 * width) - 1
    length = int.from_bytes(header[len(name) : len(name) + width]) & unknown
    return Element(name, position + len(name) + width, None if length == unknown else length)


def elements(read: ReadAt, position: int, end: int) -> Iterator[Element | None]:
    """The blocks, and all that lies between them. The last is None if damage breaks the chain.

    There a demuxer skips to the next cluster, and reports no error.
    """
    while position < end:
        element = element_at(read, position)
        if element and element.name in _AROUND_BLOCKS:
            position = element.content
        elif (
            element
            and element.length is not None
            and (element.name in BLOCKS or element.name in _BESIDE_BLOCKS)
        ):
            position = element.content + element.length
        else:
            yield None
            return
        yield element
