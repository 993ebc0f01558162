"""What a workflow offers for one operation: the inputs it takes and the choices it allows."""

from enum import StrEnum, auto
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, PositiveInt, model_validator

from schemas.base import Closed, Name, Seconds
from schemas.codes import Code
from schemas.formats import STILLS, VIDEOS, InputFormat, OutputFormat
from schemas.states import ENDINGS, State

GIB = 2**30


class Operation(StrEnum):
    THUMBNAILS = auto()
    SOCIAL_CUT = auto()
    IMAGE_TO_VIDEO = auto()
    NORMALIZE = auto()
    TEXT_TO_VIDEO = auto()


AspectRatio = Literal["16:9", "1:1", "9:16"]
Fit = Literal["crop", "pad"]
Audio = Literal["keep", "drop"]
StallSeconds = Seconds | dict[State, Seconds]


def check_stall_states(stall_seconds: StallSeconds | None) -> None:
    if isinstance(stall_seconds, dict) and any(state in ENDINGS for state in stall_seconds):
        raise ValueError("stall_seconds may name only queued, running and validating")


class InputLimits(Closed):
    containers: tuple[InputFormat, ...] = Field(min_length=1)
    max_files: PositiveInt = 1
    max_bytes: PositiveInt = Field(20 * GIB, description="For each file.")
    max_seconds: Seconds = 12 * 3600
    max_pixels: PositiveInt = Field(8192 * 4608, description="Width times height.")

    def refusal(
        self, container: InputFormat, *, size: int = 0, seconds: float = 0, pixels: int = 0
    ) -> Code | None:
        """Why a file is not accepted, judged on as much as the caller knows of it."""
        if container is InputFormat.UNKNOWN:
            return Code.NOT_MEDIA
        if container not in self.containers:
            convertible = container in VIDEOS and InputFormat.MP4 in self.containers
            return Code.NEEDS_NORMALIZING if convertible else Code.UNSUPPORTED_INPUT
        if size > self.max_bytes:
            return Code.SOURCE_TOO_LARGE
        if seconds > self.max_seconds:
            return Code.SOURCE_TOO_LONG
        if pixels > self.max_pixels:
            return Code.TOO_MANY_PIXELS
        return None


class QualityProfile(Closed):
    name: Name
    short_side: int = Field(ge=16, le=4320, description="At most, in pixels.")
    video_kbps: PositiveInt = Field(description="A ceiling: simple pictures take less.")
    audio_kbps: PositiveInt = 128
    crf: int = Field(23, ge=1, le=51, description="x264's quality, within the ceiling.")


QUALITY_PROFILES = {
    profile.name: profile
    for profile in (
        QualityProfile(name="standard", short_side=720, video_kbps=2500),
        QualityProfile(name="data_saver", short_side=480, video_kbps=900, audio_kbps=64, crf=26),
        QualityProfile(name="high", short_side=1080, video_kbps=6000, audio_kbps=160, crf=21),
    )
}


def _profile_by_name(given: object) -> object:
    if not isinstance(given, str):
        return given
    if given not in QUALITY_PROFILES:
        raise ValueError(f"give a table, or one of {', '.join(QUALITY_PROFILES)}")
    return QUALITY_PROFILES[given]


class Durations(Closed):
    min_seconds: Seconds
    max_seconds: Seconds
    default_seconds: Seconds
    choices: tuple[Seconds, ...] = Field((), description="If any, only these lengths are allowed.")

    @model_validator(mode="after")
    def _default_is_allowed(self) -> Self:
        if not self.allows(self.default_seconds):
            raise ValueError("default_seconds must be one of the lengths allowed")
        return self

    def allows(self, seconds: float) -> bool:
        in_range = self.min_seconds <= seconds <= self.max_seconds
        return in_range and (not self.choices or seconds in self.choices)


class Offer(Closed):
    """In each list of choices the first is the default. An empty list offers no choice."""

    inputs: InputLimits | None = Field(None, description="Unset if no source is needed.")
    output_formats: tuple[OutputFormat, ...] = Field(("mp4",), min_length=1)
    widths: tuple[Annotated[int, Field(ge=16, le=8192)], ...] = Field(
        (), description="Of thumbnails, in pixels."
    )
    max_output_count: int = Field(1, ge=1, le=64)
    max_output_bytes: PositiveInt = Field(4 * GIB, description="For all outputs together.")
    duration: Durations | None = None
    aspect_ratios: tuple[AspectRatio, ...] = ()
    fits: tuple[Fit, ...] = ()
    audio: tuple[Audio, ...] = ()
    quality_profiles: tuple[Annotated[QualityProfile, BeforeValidator(_profile_by_name)], ...] = ()
    deadline_seconds: Seconds | None = Field(None, description="In place of the workflow's.")
    stall_seconds: StallSeconds | None = Field(None, description="In place of the workflow's.")

    @model_validator(mode="after")
    def _stalls_in_open_states(self) -> Self:
        check_stall_states(self.stall_seconds)
        return self


_PROFILES = tuple(QUALITY_PROFILES.values())
_RECORDED_ON_DEVICES = (
    InputFormat.MP4,
    InputFormat.MOV,
    InputFormat.THREE_GP,
    InputFormat.MKV,
    InputFormat.WEBM,
)

DEFAULT_OFFERS = {
    Operation.THUMBNAILS: Offer(
        inputs=InputLimits(containers=VIDEOS),
        output_formats=("avif", "webp", "jpeg"),
        widths=(320, 640, 1280),
        max_output_count=9,
        max_output_bytes=900_000,
    ),
    Operation.SOCIAL_CUT: Offer(
        inputs=InputLimits(containers=_RECORDED_ON_DEVICES),
        duration=Durations(min_seconds=0.5, max_seconds=90, default_seconds=15),
        aspect_ratios=("16:9", "1:1", "9:16"),
        fits=("crop", "pad"),
        audio=("keep", "drop"),
        quality_profiles=_PROFILES,
    ),
    Operation.IMAGE_TO_VIDEO: Offer(
        inputs=InputLimits(
            containers=STILLS, max_files=40, max_bytes=100 * 2**20, max_pixels=120_000_000
        ),
        duration=Durations(min_seconds=1, max_seconds=90, default_seconds=10),
        aspect_ratios=("16:9", "1:1", "9:16"),
        quality_profiles=_PROFILES,
    ),
    Operation.NORMALIZE: Offer(
        inputs=InputLimits(containers=VIDEOS, max_seconds=3600),
        audio=("keep", "drop"),
        quality_profiles=_PROFILES,
    ),
    Operation.TEXT_TO_VIDEO: Offer(
        duration=Durations(min_seconds=1, max_seconds=10, default_seconds=5),
        aspect_ratios=("16:9", "1:1", "9:16"),
    ),
}
