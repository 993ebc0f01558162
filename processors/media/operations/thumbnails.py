"""One frame of a clip, in several widths and formats."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
from PIL import Image

from processors.media.gate.expectation import Expectation, near
from processors.media.picture.display import Display
from processors.media.picture.filters import as_picture
from processors.media.picture.frame_choice import frame_at, representative_frame
from processors.media.picture.geometry import Size, thumbnail_widths
from processors.media.reading.clip import Clip, open_clip
from processors.media.reading.pillow_formats import PILLOW_ERRORS, plugin
from processors.media.reading.signatures import FILE_EXTENSIONS
from processors.media.reading.source import Source
from processors.media.results import Advance, Rendered, RenderedFile
from processors.media.writing import avif
from schemas.codes import Code, JobFailure
from schemas.formats import PictureFormat
from schemas.operations.thumbnails import ThumbnailPlan

_QUALITY = {"jpeg": 82, "webp": 80, "avif": 60}
_OPTIONS: dict[str, dict[str, Any]] = {
    "jpeg": {"optimize": True},
    "webp": {},
    # The bytes depend on the number of threads, which would otherwise follow the machine.
    "avif": {"speed": 8, "max_threads": 2},
}
_FAIR_QUALITIES = (1, 0.85, 0.7, 0.55)
_POOR_QUALITIES = (0.4, 0.25, 0.1)

_Rendition = tuple[PictureFormat, int]


def expect(plan: ThumbnailPlan, clip: Clip | None, generated: bool) -> Expectation:
    if clip is None:
        return Expectation(lambda size: size.width <= max(plan.widths))
    return Expectation(near(*map(clip.size.at_width, thumbnail_widths(plan.widths, clip.size))))


def render(plan: ThumbnailPlan, sources: list[Source], folder: Path, advance: Advance) -> Rendered:
    with open_clip(sources[0], plan.inputs) as clip:
        if plan.at_seconds is None:
            frame = representative_frame(clip, lambda done: advance(done / 2))
        else:
            frame = frame_at(clip, plan.at_seconds)
        offered = thumbnail_widths(plan.widths, clip.size)
        formats, widths = _within_count(plan, offered)
        display = Display(clip, clip.size.at_width(widths[-1]), "pad", "rgb24")
        try:
            [shown] = *display.show(frame), *display.flush()
        except av.FFmpegError as error:  # Some are OSErrors, and would pass for the storage's.
            raise JobFailure(Code.RENDER_FAILED) from error
    advance(0.5)
    pictures = _reductions(shown, [clip.size.at_width(width) for width in widths])
    files = []
    for (name, width), content in _within_budget(pictures, formats, plan.max_bytes).items():
        path = folder / f"{width}.{FILE_EXTENSIONS[name]}"
        path.write_bytes(content)
        files.append(RenderedFile(path, name, *pictures[width].size))
    if len(files) < (asked := len(offered) * len(set(plan.formats))):
        sources[0].notify(
            "renditions_dropped",
            f"Only {len(files)} of the {asked} thumbnails fit this workflow's limits.",
        )
    return files


def _reductions(frame: av.VideoFrame, sizes: list[Size]) -> dict[int, Image.Image]:
    """By width, smallest first. Each is made from the next larger, which is quicker."""
    picture = as_picture(frame)
    pictures = {}
    for size in reversed(sizes):
        pictures[size.width] = picture = picture.resize(size, Image.Resampling.BICUBIC)
    return dict(reversed(pictures.items()))


def _within_count(plan: ThumbnailPlan, widths: list[int]) -> tuple[list[PictureFormat], list[int]]:
    """Whole formats go first: a browser takes one format, and needs every width in it."""
    formats = list(dict.fromkeys(plan.formats))
    kept = _most_needed_first(formats)[: max(1, plan.max_count // len(widths))]
    return [name for name in formats if name in kept], widths[: plan.max_count]


def _most_needed_first(formats: list[PictureFormat]) -> list[PictureFormat]:
    return sorted(formats, key=lambda name: name != "jpeg")


def _within_budget(
    pictures: dict[int, Image.Image], formats: list[PictureFormat], max_bytes: int
) -> dict[_Rendition, bytes]:
    encoded: dict[tuple[_Rendition, float], bytes] = {}
    for renditions, quality in _ever_smaller_sets(list(pictures), formats):
        total = 0
        for name, width in renditions:
            key = (name, width), quality
            if key not in encoded:
                encoded[key] = _encode(pictures[width], name, quality)
            if (total := total + len(encoded[key])) > max_bytes:
                break
        else:
            return {rendition: encoded[rendition, quality] for rendition in renditions}
    raise JobFailure(Code.OUTPUT_TOO_LARGE)


def _ever_smaller_sets(
    widths: list[int], formats: list[PictureFormat]
) -> Iterator[tuple[list[_Rendition], float]]:
    """Give up some quality, then the largest widths, then all formats but one."""
    for count in range(len(widths), 0, -1):
        for quality in _FAIR_QUALITIES:
            yield [(name, width) for name in formats for width in widths[:count]], quality
    for quality in _FAIR_QUALITIES + _POOR_QUALITIES:
        for name in _most_needed_first(formats):
            yield [(name, widths[0])], quality


def _encode(picture: Image.Image, name: PictureFormat, quality: float) -> bytes:
    plugin(name)
    content = io.BytesIO()
    try:
        if name == "avif" and avif.can_encode(picture):
            return avif.encode(picture, quality)
        picture.save(content, name, quality=round(_QUALITY[name] * quality), **_OPTIONS[name])
    except (*PILLOW_ERRORS, av.FFmpegError) as error:
        raise JobFailure(Code.RENDER_FAILED) from error
    return content.getvalue()
