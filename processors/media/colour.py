"""From any source's colour to BT.709, which is also what sRGB pictures use."""

from collections.abc import Iterator

import av

from processors.media.geometry import Size

Filter = tuple[str, str]
"""An FFmpeg filter's name and options."""

# Code points of ITU-T H.273.
RGB, BT709, UNSPECIFIED, BT601, BT2020 = 0, 1, 2, 6, 9
PQ, HLG = 16, 18
LIMITED, FULL = 1, 2
_MATRICES = (BT709, 4, 5, BT601, 7, BT2020)
_WIDE_PRIMARIES = (BT2020, 11, 12)


def settle_tags(frame: av.VideoFrame) -> None:
    """Replace missing and reserved tags with what players assume."""
    hdr = frame.color_trc in (PQ, HLG)
    if frame.format.is_rgb or frame.format.has_palette:
        frame.colorspace, frame.color_range = RGB, FULL
    elif frame.colorspace not in _MATRICES:
        high_definition = (
            max(frame.width, frame.height) >= 1280 or min(frame.width, frame.height) > 576
        )
        frame.colorspace = BT2020 if hdr else BT709 if high_definition else BT601
    if frame.color_range != FULL:
        frame.color_range = FULL if frame.format.name.startswith("yuvj") else LIMITED
    if frame.color_primaries not in (*_WIDE_PRIMARIES, BT709):
        frame.color_primaries = BT2020 if hdr else BT709
    if not hdr:
        frame.color_trc = BT709


def conversion(frame: av.VideoFrame, size: Size, pixel_format: str) -> Iterator[Filter]:
    """The filters that bring frames like this one to that size and format."""
    scale = f"w={size.width}:h={size.height}:flags=bicubic"
    if pixel_format == "yuv420p":
        scale += ":out_color_matrix=bt709:out_range=tv"
    if frame.color_trc != BT709 or frame.color_primaries != BT709:
        scale += ":out_transfer=bt709:out_primaries=bt709:intent=perceptual"
    yield "scale", scale
    yield "format", pixel_format
