"""Part of a clip's picture at a steady frame rate."""

import math
from collections.abc import Iterator
from fractions import Fraction
from itertools import repeat

import av

from processors.media.picture.display import Display
from processors.media.reading.clip import Clip
from processors.media.writing.damage import Judge, check_damage
from schemas.codes import Code, JobFailure


def frame_rate(clip: Clip) -> Fraction:
    """The source's, if it has one that players take. Browsers' recordings state 1,000."""
    rates = [rate for rate in clip.rates if rate <= 240]
    rate = rates[0] if rates and rates[0] > 0.9 * max(rates) else max(rates, default=Fraction(30))
    rate /= math.ceil(rate / 61)
    return rate.limit_denominator(1001) if rate >= 10 else Fraction(30)


def phase_of(clip: Clip, rate: Fraction) -> float:
    """The one that `steady_pictures` finds for a whole copy."""
    return next((_phase(frame.time * rate) for frame in clip.pictures() if frame.time > 0), 0)


def _phase(slot: float) -> float:
    """Frames midway between two slots would fall now in one, now in the other, and judder."""
    return (slot - round(slot)) / 2


def steady_pictures(
    clip: Clip,
    display: Display,
    start: float,
    rate: Fraction,
    count: int,
    phase: float | None = None,
    judge: Judge = check_damage,
) -> Iterator[av.VideoFrame]:
    """Exactly `count` frames, each the picture nearest in time. A held one is given many times.

    Ranges that are given the same `phase` join up to the frames of one long range.
    """
    on_screen, given = None, 0
    for frame in _shown(display, _decoded(clip, start, start + float(count / rate), rate, judge)):
        slot = (frame.time - start) * rate
        if phase is None and slot > 0:
            phase = _phase(slot)
        due = min(count, math.floor(slot - (phase or 0) + 0.45))
        yield from repeat(on_screen or frame, due - given)
        on_screen, given = frame, max(given, due)
    if on_screen is None:
        raise JobFailure(Code.SOURCE_UNREADABLE)
    yield from repeat(on_screen, count - given)


def _shown(display: Display, frames: Iterator[av.VideoFrame]) -> Iterator[av.VideoFrame]:
    for frame in frames:
        yield from display.show(frame)
    yield from display.flush()


def _decoded(
    clip: Clip, start: float, end: float, rate: Fraction, judge: Judge
) -> Iterator[av.VideoFrame]:
    """From the picture that is on screen at `start`, to the first after `end`."""
    last_frame = clip.ends.last_frame
    at_start = None
    reached, decoded, damaged_before = 0.0, 0, 0
    for frame in clip.pictures(start):
        reached = frame.time
        if not decoded:
            damaged_before = clip.damaged_frames
            if reached <= start:
                at_start = frame
                continue
        decoded += 1
        yield from filter(None, (at_start, frame))
        at_start = None
        if reached >= end:
            break
    if reached < min(end, last_frame) - 1:
        raise JobFailure(Code.SOURCE_UNREADABLE)
    lost = math.ceil(rate * sum(loss.seconds_within(start, end) for loss in clip.losses))
    judge(clip, clip.damaged_frames - damaged_before + lost, decoded)
    if at_start:
        yield at_start
