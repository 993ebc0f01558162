"""AVIF stills by SVT-AV1, which is several times as quick as Pillow's libaom for the same bytes."""

import io
from fractions import Fraction

import av
from PIL import Image

from processors.media.picture.colour import BT601, BT709, FULL
from processors.media.picture.filters import chain

_SIDES = range(16, 8704 + 1)
_SRGB_CURVE = 13
_WORST_CRF, _USUAL_CRF = 63, 30
# Tune 3 is for stills. More threads would cost more to start than they save.
_OPTIONS = {"preset": "7", "svtav1-params": "avif=1:tune=3:lp=1"}
_TO_YUV = "flags=area+accurate_rnd+full_chroma_inp+bitexact:out_color_matrix=bt601:out_range=pc"


def can_encode(picture: Image.Image) -> bool:
    return all(side in _SIDES for side in picture.size)


def encode(picture: Image.Image, quality: float) -> bytes:
    """`quality` is a share of the usual one."""
    crf = round(_WORST_CRF - quality * (_WORST_CRF - _USUAL_CRF))
    rgb = av.VideoFrame.from_image(picture)  # type: ignore[no-untyped-call]
    graph = chain(rgb, [("scale", _TO_YUV), ("format", "yuv420p")], Fraction(1))
    graph.vpush(rgb)
    content = io.BytesIO()
    with av.open(content, "w", "avif") as container:
        stream = container.add_stream("libsvtav1", 1, _OPTIONS | {"crf": str(crf)})
        assert isinstance(stream, av.VideoStream)
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = *picture.size, "yuv420p"
        encoder.colorspace, encoder.color_range = BT601, FULL
        encoder.color_primaries, encoder.color_trc = BT709, _SRGB_CURVE
        container.mux([*stream.encode(graph.vpull()), *stream.encode(None)])
    return content.getvalue()
