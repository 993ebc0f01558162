"""Whether the parts of a container follow one another unbroken, from one picture to another.

A picture is given by its packet's position. In Matroska, 0 stands for the start of the file.
"""

import zlib
from collections.abc import Callable

from processors.media.reading.structure import BLOCK_GROUP, BLOCKS, CUES, element_at, elements
from processors.media.reading.truncation import ReadAt, asf_properties, ogg_page_bytes
from schemas.formats import InputFormat

_FLV_TAGS = (b"\x08", b"\x09", b"\x12")
_ASF_MARK = b"\x82\0\0"
_TS_LAYOUTS = ((188, 0), (192, 4))
"""The bytes in a packet, and before its mark."""
_TS_PACKETS_A_READ = 4096
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def _matroska(read: ReadAt, start: int, end: int) -> bool:
    """A packet tells where its block's content begins. The header has two to nine bytes."""
    headers = (
        header
        for header in range(start - 2, start - 10, -1)
        if (found := element_at(read, header)) and found.name in BLOCKS and found.content == start
    )
    return any(_elements_are_whole(read, header, end) for header in (headers if start else [0]))


def _elements_are_whole(read: ReadAt, start: int, end: int) -> bool:
    for element in elements(read, start, end):
        if element is None:
            return False
        if element.name == CUES:  # The index comes last, and junk after it costs no picture.
            break
        # Damage may look like a long stretch of padding, or like a long block.
        passes_the_end = element.content < end < element.content + (element.length or 0)
        if passes_the_end and len(element.name) == 1 and element.name != BLOCK_GROUP:
            return False
    return True


def _flv(read: ReadAt, start: int, end: int) -> bool:
    position = start
    while position < end and (header := read(position, 4)).startswith(_FLV_TAGS):
        position += 15 + int.from_bytes(header[1:])
    return position == end


def _ts(read: ReadAt, start: int, end: int) -> bool:
    return any(_has_marks(read, start + before, end, step) for step, before in _TS_LAYOUTS)


def _has_marks(read: ReadAt, start: int, end: int, step: int) -> bool:
    most = step * _TS_PACKETS_A_READ
    stretches = (read(at, min(most, end - at)) for at in range(start, end, most))
    return not any(stretch[::step].strip(b"G") for stretch in stretches)


def _asf(read: ReadAt, start: int, end: int) -> bool:
    """Its packets have one size. Either all begin with the mark, or none does."""
    step = int.from_bytes(asf_properties(read)[76:80], "little")
    starts = range(end, start - 1, -step) if step else ()
    return len({read(position, 3) == _ASF_MARK for position in starts}) <= 1


def _ogg(read: ReadAt, start: int, end: int) -> bool:
    position = start
    while position < end:
        page = read(position, ogg_page_bytes(read(position, 27 + 255)))
        if not page.startswith(b"OggS") or _ogg_checksum(page) != page[22:26]:
            return False
        position += len(page)
    return True


def _ogg_checksum(page: bytes) -> bytes:
    """It is zlib's, with the bits of each byte in the other order and nothing inverted."""
    content = (page[:22] + bytes(4) + page[26:]).translate(_MIRRORED)
    return (zlib.crc32(content, 0xFFFFFFFF) ^ 0xFFFFFFFF).to_bytes(4).translate(_MIRRORED)


IS_WHOLE: dict[InputFormat, Callable[[ReadAt, int, int], bool]] = {
    InputFormat.MKV: _matroska,
    InputFormat.WEBM: _matroska,
    InputFormat.FLV: _flv,
    InputFormat.TS: _ts,
    InputFormat.WMV: _asf,
    InputFormat.OGG: _ogg,
}
