"""Sources of any length: a short encode, looped by stream copy. Only the short ones are kept."""

import random
import string
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from benchmarks.media import FFMPEG, RATE, cached, run

_LONGEST_PIECE_SECONDS = 120
_SLIDE_SECONDS = 15
_H264 = ("-preset", "veryfast", "-g", 2 * RATE, "-pix_fmt", "yuv420p", "-colorspace", "bt709")


def camera(folder: Path, seconds: int, size: str = "1920x1080", kbps: int = 4000) -> Path:
    """A test pattern that moves in every frame."""
    length = min(seconds, 20)
    pattern = ("-f", "lavfi", "-i", f"testsrc2=s={size}:r={RATE}:d={length}")
    piece = cached(f"camera-{size}-{length}.mp4", *pattern, *_H264, "-b:v", f"{kbps}k")
    return _looped(piece, folder, seconds)


def small_camera(folder: Path, seconds: int) -> Path:
    return camera(folder, seconds, "426x240", 200)


def slides(folder: Path, seconds: int) -> Path:
    """1080p pages of text, with a small moving picture in a corner, where the speaker would be."""
    length = min(seconds, _LONGEST_PIECE_SECONDS)
    for number in range(length // _SLIDE_SECONDS + 2):
        _slide(number).save(folder / f"slide-{number}.png")
    piece = cached(
        f"slides-{length}.mp4",
        *("-framerate", f"1/{_SLIDE_SECONDS}", "-i", folder / "slide-%d.png"),
        *("-f", "lavfi", "-i", f"testsrc2=s=320x180:r={RATE}"),
        *("-filter_complex", f"[0]format=yuv420p,fps={RATE}[page];[page][1]overlay=W-w:H-h"),
        *("-t", length, *_H264, "-crf", 18),
    )
    return _looped(piece, folder, seconds)


def _slide(number: int) -> Image.Image:
    dice = random.Random(number)

    def words(count: int) -> str:
        made = (dice.choices(string.ascii_lowercase, k=dice.randint(2, 9)) for _ in range(count))
        return " ".join(map("".join, made)).capitalize()

    page = Image.new("RGB", (1920, 1080), "white")
    pen = ImageDraw.Draw(page)
    pen.rectangle((0, 0, 1920, 170), "navy")
    pen.text((100, 40), words(5), "white", ImageFont.load_default(72))
    for line in range(9):
        pen.text((100, 230 + 80 * line), words(9), "black", ImageFont.load_default(44))
    return page


def _looped(piece: Path, folder: Path, seconds: int) -> Path:
    """With a stereo tone, which is looped by itself so that the picture's clock stays steady."""
    tone = cached("tone.aac", "-f", "lavfi", "-i", "sine=r=48000:d=60", "-ac", 2, "-b:a", "64k")
    path = folder / f"{piece.stem}-{seconds}.mp4"
    sound = path.with_suffix(".aac")
    sound.write_bytes(tone.read_bytes() * (seconds // 60 + 1))
    inputs = ("-stream_loop", -1, "-i", piece, "-i", sound)
    # A copy is cut by decoding time, which is two frames ahead.
    run((*FFMPEG, *inputs, "-c", "copy", "-t", seconds - 2.5 / RATE, path))
    sound.unlink()
    return path
