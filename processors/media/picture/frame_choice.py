"""Which frame stands for a clip."""

import math
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from typing import NamedTuple

import av
from av.video.reformatter import VideoReformatter
from PIL import Image, ImageChops, ImageStat

from processors.media.picture.colour import settle_tags
from processors.media.reading.clip import Clip
from processors.media.reading.demuxer import SLACK
from processors.media.results import Advance
from schemas.codes import Code, JobFailure

_KEYFRAMES = 8
_MORE_KEYFRAMES = 48
_SAMPLES_IN_SEQUENCE = 32
_GLIMPSE_SECONDS = 0.25
# Budgets are in pixels decoded, never in time, so that a busy machine makes the same choice.
_HD = 1920 * 1080
_CHEAP = 20 * _HD
_AFFORDABLE = 120 * _HD
_LAST_RESORT = 1800 * _HD

_END_SLACK_SECONDS = 0.1  # Players round the length that they show.
_LOOK_SIZE = (480, 270)
_FADE_SECONDS = 0.09
_FADE_RATE = 0.2  # Of the contrast, in a second.
_FADE_CHECKS = 4
_FADING_WORTH = 0.05
_STANDS_OUT = 2  # Times the bytes of another keyframe.


class Look(NamedTuple):
    """What the choice needs to know of a frame. Levels run from 0 to 255."""

    at: float
    contrast: float
    highlight: int
    detail: float
    tones: list[float]
    width: int
    """As stored. A call's picture shrinks when the line is poor."""

    @property
    def blank(self) -> bool:
        return self.contrast < 6 or self.highlight < 48

    @property
    def plainly_good(self) -> bool:
        """Well lit and sharp. Blur takes detail away, and leaves contrast."""
        return self.contrast >= 24 and self.highlight >= 128 and self.detail >= 0.15 * self.contrast


def frame_at(clip: Clip, seconds: float) -> av.VideoFrame:
    """The frame that is on screen at that time."""
    if seconds > clip.seconds - 1:
        _check_within(clip, seconds)
    shown, later = _frame_and_later(clip, seconds, 0)
    if shown is later:  # The last picture, though the header may have promised more.
        _check_within(clip, seconds)
    return shown


def _check_within(clip: Clip, seconds: float) -> None:
    if seconds > clip.ends.everything + _END_SLACK_SECONDS:
        raise JobFailure(Code.TIME_OUT_OF_RANGE)


def representative_frame(clip: Clip, advance: Advance) -> av.VideoFrame:
    return _obvious_frame(clip) or _best_frame(clip, _survey(clip, advance))


def _obvious_frame(clip: Clip) -> av.VideoFrame | None:
    """Most clips need only one keyframe decoded: blank and blurred ones take fewer bytes."""
    if _is_cheap(clip) or not clip.timeline.has_index:
        return None
    sizes = clip.keyframe_bytes(_spread(clip.seconds, _KEYFRAMES))
    if len(sizes) < 2:
        return None
    # Not the very largest, which may be a burst of static.
    at = sorted(sizes, key=sizes.__getitem__, reverse=True)[math.ceil(len(sizes) / 4)]
    if max(sizes.values()) > _STANDS_OUT * sizes[at]:
        return None
    frame, later = _frame_and_later(clip, at, _FADE_SECONDS)
    look, later_look = _looks([frame, later])
    whole = not frame.is_corrupt and clip.size_of(frame) == clip.size
    return frame if whole and look.plainly_good and not _fades(look, later_look) else None


def _best_frame(clip: Clip, looks: list[Look]) -> av.VideoFrame:
    best = None
    for look in _ranked(looks)[:_FADE_CHECKS]:
        if look.blank and best:
            break
        frame, later = _frame_and_later(clip, look.at, _FADE_SECONDS)
        if not (frame.is_corrupt or _fades(*_looks([frame, later]))):
            return frame
        best = best or frame
    if best is None:
        raise JobFailure(Code.SOURCE_UNREADABLE)
    return best


def _survey(clip: Clip, advance: Advance) -> list[Look]:
    """As few frames as will do: keyframes if there are enough, and more if all are blank."""
    cheap = _is_cheap(clip)
    looks = [] if cheap else list(_looks(clip.keyframes_near(_spread(clip.seconds, _KEYFRAMES))))
    advance(0.4)
    if len(looks) < _KEYFRAMES // 2:
        step = min(clip.seconds, _AFFORDABLE / _pixels_a_second(clip)) / _SAMPLES_IN_SEQUENCE
        looks += _looks(_in_sequence(clip, step, _AFFORDABLE))
    if _all_blank(looks):
        advance(0.6)
        looks += _looks(clip.keyframes_near(_spread(clip.seconds, _MORE_KEYFRAMES)))
    if _all_blank(looks):
        advance(0.8)
        # Flat frames decode quickly. A night scene does not, and is unlikely to get better.
        budget = _LAST_RESORT if all(look.contrast < 2 for look in looks) else _AFFORDABLE
        rest = _looks(_in_sequence(clip, 0 if cheap else _GLIMPSE_SECONDS, budget))
        looks += islice((look for look in rest if not look.blank), _KEYFRAMES)
    return looks


def _is_cheap(clip: Clip) -> bool:
    return clip.seconds * _pixels_a_second(clip) <= _CHEAP


def _pixels_a_second(clip: Clip) -> float:
    return clip.size.width * clip.size.height * min([60, *map(float, clip.rates)])


def _all_blank(looks: list[Look]) -> bool:
    return all(look.blank for look in looks)


def _spread(seconds: float, count: int) -> Iterator[float]:
    return (seconds * (n + 0.5) / count for n in range(count))


def _in_sequence(clip: Clip, step: float, budget: int) -> Iterator[av.VideoFrame]:
    due = -math.inf
    for frame in clip.pictures():
        if frame.time >= due - SLACK and not frame.is_corrupt:
            due = frame.time + step
            yield frame
        # A small frame costs more than its pixels.
        if (budget := budget - max(frame.width * frame.height, _HD // 16)) < 0:
            return


def _frame_and_later(clip: Clip, at: float, gap: float) -> tuple[av.VideoFrame, av.VideoFrame]:
    shown = later = None
    for later in clip.pictures(at):
        if shown is None or later.time <= at + SLACK:
            shown = later
        if later.time > at + gap + SLACK:
            break
    if shown is None or later is None:
        raise JobFailure(Code.SOURCE_UNREADABLE)
    return shown, later


def _looks(frames: Iterable[av.VideoFrame]) -> Iterator[Look]:
    reformatter = VideoReformatter()
    for frame in frames:
        size = min(frame.width, _LOOK_SIZE[0]), min(frame.height, _LOOK_SIZE[1])
        settle_tags(frame)
        plane = reformatter.reformat(
            frame, *size, "gray", interpolation="AREA", dst_color_range="JPEG", threads=1
        ).planes[0]
        grey = Image.frombytes("L", size, memoryview(plane), "raw", "L", plane.line_size)
        yield _look(frame.time, grey, frame.width)


def _look(at: float, grey: Image.Image, width: int) -> Look:
    counts, total = grey.histogram(), grey.width * grey.height
    shares = [count / total for count in counts]
    [contrast] = ImageStat.Stat(counts).stddev
    highlight, brighter = 255, shares[255]
    while brighter < 0.005:
        highlight -= 1
        brighter += shares[highlight]
    steps = ImageChops.difference(grey, ImageChops.offset(grey, 1, 1))
    # The first row and column were compared with the far edges.
    [detail] = ImageStat.Stat(steps.crop((1, 1, grey.width + 1, grey.height + 1))).rms
    tones = [sum(shares[level : level + 32]) for level in range(0, 256, 32)]
    return Look(at, contrast, highlight, detail, tones, width)


def _ranked(looks: list[Look]) -> list[Look]:
    """Best first: steady, rich in contrast and detail, and in tones like much of the rest."""
    looks = sorted({look.at: look for look in looks}.values())
    peers = [look for look in looks if not look.blank] or looks
    fading = {now.at for now, later in pairwise(looks) if _fades(now, later)}

    def score(look: Look) -> tuple[bool, float]:
        typical = sum(sum(map(min, look.tones, peer.tones)) for peer in peers) / len(peers)
        steady = _FADING_WORTH if look.at in fading else 1
        return not look.blank, math.sqrt(
            look.detail * look.contrast
        ) * typical**1.5 * steady * look.width

    return sorted(looks, key=score, reverse=True)


def _fades(now: Look, later: Look) -> bool:
    """In a fade, contrast and detail rise or fall together. Motion hardly changes the first."""
    if not 0 < (seconds := later.at - now.at) < 1:
        return False
    pairs = (now.contrast, later.contrast), (now.detail, later.detail)
    rates = [(b - a) / max(a, b, 1) / seconds for a, b in pairs]
    return min(rates) > _FADE_RATE or max(rates) < -_FADE_RATE
