"""A still picture, as a viewer shows it: upright, in sRGB, and with nothing transparent."""

import struct
import zlib
from importlib import import_module

from PIL import ImageFile

from processors.media.source import Source

PILLOW_ERRORS = (OSError, SyntaxError, ValueError, RuntimeError, EOFError, struct.error, zlib.error)
"""What Pillow raises on a damaged file."""

READERS = {"jpeg": "Jpeg", "png": "Png", "webp": "WebP", "avif": "Avif"}


def open_picture(source: Source, name: str) -> ImageFile.ImageFile:
    """Reads only the header, with that format's reader. The caller limits the pixels."""
    plugin = import_module(f"PIL.{READERS[name]}ImagePlugin")
    source.seek(0)
    picture: ImageFile.ImageFile = getattr(plugin, f"{READERS[name]}ImageFile")(source)
    return picture
