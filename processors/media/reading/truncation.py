"""Whether a file stops before the end that its own structure promises.

Only a few bytes are read, and nothing is decoded. MPEG-TS, MPEG-PS, DV and a WebM that was
recorded live promise no end, so they are taken as they are.
"""

from collections.abc import Callable

from schemas.formats import InputFormat

ReadAt = Callable[[int, int], bytes]
"""Takes a position and a count."""

_MAX_BOXES = 100_000
_NEEDED_BOXES = (b"ftyp", b"moov", b"mdat", b"moof", b"meta")
_BEFORE_THE_INDEX = (b"ftyp", b"mdat", b"free", b"skip", b"wide", b"uuid")
"""A recorder writes these first. Any other box may be an index whose name is damaged."""
_MATROSKA_SEGMENT = b"\x18\x53\x80\x67"
_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_MAX_OGG_PAGE = 65_307


def is_cut_short(container: str, read: ReadAt, size: int) -> bool:
    check = _CHECKS.get(container)
    return check is not None and check(read, size)


def _boxes(read: ReadAt, size: int) -> bool:
    if read(size - 16, 8) == b"\0\0\0\x10mfro":  # The last box of a finished fragmented file.
        return False
    position, awaits_index, kind = 0, True, b""
    for _ in range(_MAX_BOXES):
        header = read(position, 16)
        if len(header) < 8:
            return awaits_index or kind == b"moof"
        length, kind = int.from_bytes(header[:4]), header[4:8]
        if length == 1:
            length = int.from_bytes(header[8:])
        elif length == 0 and kind == b"mdat":
            length = size - position
        if position + length > size:
            return kind in _NEEDED_BOXES  # Phones append trailers that are not boxes.
        if length < 8:
            return False
        awaits_index &= kind in _BEFORE_THE_INDEX
        position += length
    return False


def _matroska(read: ReadAt, size: int) -> bool:
    head = read(0, 256)
    at = head.find(_MATROSKA_SEGMENT) + 4
    if not 4 <= at < len(head):
        return size < 256
    width = 9 - head[at].bit_length()
    unknown = (1 << 7 * width) - 1
    length = int.from_bytes(head[at : at + width]) & unknown
    return length != unknown and at + width + length > size


def _riff(read: ReadAt, size: int) -> bool:
    position = 0
    while (header := read(position, 8)).startswith(b"RIFF"):  # A large AVI has several.
        length = int.from_bytes(header[4:], "little")
        if length in (0, 0xFFFFFFFF):  # Written to a pipe.
            return False
        if position + 8 + length > size:
            return True
        position += 8 + length + length % 2
    return False


def _flv(read: ReadAt, size: int) -> bool:
    """Each tag is followed by its own length."""
    length = int.from_bytes(read(size - 4, 4))
    return int.from_bytes(read(size - 4 - length, 4)[1:]) + 11 != length


def asf_properties(read: ReadAt) -> bytes:
    return read(0, 16_384).partition(_ASF_FILE_PROPERTIES)[2]


def _asf(read: ReadAt, size: int) -> bool:
    return int.from_bytes(asf_properties(read)[24:32], "little") > size


def ogg_page_bytes(header: bytes) -> int:
    segments = int.from_bytes(header[26:27])
    return 27 + segments + sum(header[27 : 27 + segments])


def _ogg(read: ReadAt, size: int) -> bool:
    _, mark, rest = read(max(0, size - _MAX_OGG_PAGE), _MAX_OGG_PAGE).rpartition(b"OggS\0")
    page = mark + rest
    return len(page) < ogg_page_bytes(page)


def _png(read: ReadAt, size: int) -> bool:
    position = 8
    while len(header := read(position, 8)) == 8 and header[4:] != b"IEND":
        if not header[4:].isalpha():
            return False
        position += 12 + int.from_bytes(header[:4])
    return position + 12 > size


def _mxf(read: ReadAt, size: int) -> bool:
    """A finished file's first partition says where its last one is."""
    head = read(0, 64)
    if len(head) < 64:
        return True
    fields = 17 + (head[16] - 0x80 if head[16] > 0x80 else 0)  # After a key and a BER length.
    return int.from_bytes(head[fields + 24 : fields + 32]) > size


def _gif(read: ReadAt, size: int) -> bool:
    """Its last byte, the trailer, may be missing. No part of a picture may."""
    if read(size - 2, 2) == b"\0;":
        return False
    position = 13 + _palette_bytes(read(10, 1))
    while (kind := read(position, 1)) in (b"!", b","):
        position += 2 if kind == b"!" else 11 + _palette_bytes(read(position + 9, 1))
        while length := int.from_bytes(read(position, 1)):
            position += 1 + length
        position += 1
    return position > size


def _palette_bytes(flags: bytes) -> int:
    return 6 << (flags[0] & 7) if flags and flags[0] & 0x80 else 0


_CHECKS: dict[str, Callable[[ReadAt, int], bool]] = {
    InputFormat.MP4: _boxes,
    InputFormat.MOV: _boxes,
    InputFormat.THREE_GP: _boxes,
    InputFormat.MKV: _matroska,
    InputFormat.WEBM: _matroska,
    InputFormat.AVI: _riff,
    InputFormat.FLV: _flv,
    InputFormat.WMV: _asf,
    InputFormat.OGG: _ogg,
    InputFormat.PNG: _png,
    InputFormat.MXF: _mxf,
    InputFormat.GIF: _gif,
    InputFormat.AVIF: _boxes,
    InputFormat.WEBP: _riff,
}
