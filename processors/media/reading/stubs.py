"""A keyframe cut short after its headers. It decodes at once, to all of a frame but its picture."""

import av

from processors.media.reading.container import Packet

_WORTH_CUTTING_BYTES = 100_000
_SLICE_HEADER_BYTES = 256
_MOST_HEADERS = 16
_IDR_SLICE = 5


def stub_of(keyframe: Packet) -> Packet | None:
    """Only of the usual H.264, in which each unit begins with its length in four bytes."""
    context = keyframe.stream.codec_context
    record = context.extradata or b""
    is_usual = context.name == "h264" and len(record) > 4 and (record[0], record[4] & 3) == (1, 3)
    if not is_usual or keyframe.size < _WORTH_CUTTING_BYTES:
        return None
    if keyframe.has_sidedata("new_extradata"):
        return None
    content, position = memoryview(keyframe), 0
    for _ in range(_MOST_HEADERS):
        length, start = int.from_bytes(content[position : position + 4]), position + 4
        if start >= len(content):
            break
        if content[start] & 0x1F == _IDR_SLICE:
            kept = content[start : start + min(length, _SLICE_HEADER_BYTES)]
            return av.Packet(b"".join((content[:position], len(kept).to_bytes(4), kept)))
        position = start + length
    return None
