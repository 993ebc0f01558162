"""A short video to show, for a user who brought none."""

from pathlib import Path

import av
from PIL import Image, ImageDraw, ImageOps

_SIZE = (1280, 720)
_RATE = 12
_FRAMES = 3 * _RATE


def write_clip(path: Path) -> Path:
    sky = ImageOps.colorize(Image.linear_gradient("L").resize(_SIZE), "#12355b", "#f28f3b")
    with av.open(path, "w") as container:
        video = container.add_stream("libx264", _RATE, {"preset": "ultrafast"})
        video.width, video.height = _SIZE
        for number in range(_FRAMES):
            picture = sky.copy()
            draw = ImageDraw.Draw(picture)
            draw.circle((300 + 20 * number, 600 - 3 * number), 70, "#ffe8a3")
            draw.text((640, 280), "onetake", "white", anchor="mm", font_size=170)
            container.mux(video.encode(av.VideoFrame.from_image(picture)))  # type: ignore[no-untyped-call]
        container.mux(video.encode())
    return path
