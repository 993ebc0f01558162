"""A plan is an offer with the user's options applied: all that an executor and the gate need."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter

from schemas.base import MAX_CLOCK_SECONDS, Closed, Contract, Name, Seconds
from schemas.formats import OutputFormat, PictureFormat
from schemas.offers import AspectRatio, Audio, Fit, InputLimits, Offer, Operation, QualityProfile

MAX_PROMPT_CHARACTERS = 2000

Offset = Annotated[float, Field(ge=0, le=MAX_CLOCK_SECONDS)]
Prompt = Annotated[str, Field(max_length=MAX_PROMPT_CHARACTERS, pattern=r"\S")]


class Options(Closed):
    """What a user may choose. Each operation takes those that its plan has."""

    at_seconds: Offset | None = None
    start_seconds: Offset | None = None
    duration_seconds: Seconds | None = None
    aspect_ratio: AspectRatio | None = None
    fit: Fit | None = None
    audio: Audio | None = None
    quality: Name | None = None
    prompt: Prompt | None = None


class _Plan(Contract):
    max_bytes: int = Field(description="The budget for all outputs together.")


class ThumbnailPlan(_Plan):
    operation: Literal["thumbnails"] = "thumbnails"
    inputs: InputLimits
    formats: tuple[PictureFormat, ...]
    widths: tuple[int, ...] = Field(min_length=1, description="A frame is never enlarged.")
    max_count: int
    at_seconds: Offset | None = Field(None, description="Null asks for a representative frame.")


class _VideoPlan(_Plan):
    formats: tuple[OutputFormat, ...]


class CutPlan(_VideoPlan):
    operation: Literal["social_cut"] = "social_cut"
    inputs: InputLimits
    start_seconds: Offset = 0
    duration_seconds: Seconds = Field(description="The cut is shorter if the source ends first.")
    aspect_ratio: AspectRatio
    fit: Fit
    audio: Audio
    quality: QualityProfile


class StillsPlan(_VideoPlan):
    operation: Literal["image_to_video"] = "image_to_video"
    inputs: InputLimits
    duration_seconds: Seconds
    aspect_ratio: AspectRatio
    quality: QualityProfile | None = Field(None, description="Null where a provider sets it.")
    prompt: Prompt | None = Field(None, description="Only a provider reads it.")


class NormalizePlan(_VideoPlan):
    operation: Literal["normalize"] = "normalize"
    inputs: InputLimits
    audio: Audio
    quality: QualityProfile


class PromptPlan(_VideoPlan):
    operation: Literal["text_to_video"] = "text_to_video"
    prompt: Prompt
    duration_seconds: Seconds | None = None
    aspect_ratio: AspectRatio | None = None


Plan = Annotated[
    ThumbnailPlan | CutPlan | StillsPlan | NormalizePlan | PromptPlan,
    Field(discriminator="operation"),
]
PLAN: TypeAdapter[Plan] = TypeAdapter(Plan)

_PLAN_TYPES: dict[str, type[Plan]] = {
    Operation.THUMBNAILS: ThumbnailPlan,
    Operation.SOCIAL_CUT: CutPlan,
    Operation.IMAGE_TO_VIDEO: StillsPlan,
    Operation.NORMALIZE: NormalizePlan,
    Operation.TEXT_TO_VIDEO: PromptPlan,
}

OPTION_NAMES = {
    operation: tuple(name for name in Options.model_fields if name in plan.model_fields)
    for operation, plan in _PLAN_TYPES.items()
}


def make_plan(operation: str, offer: Offer, options: Mapping[str, Any]) -> Plan:
    """Fill in the offer's defaults around options that have already been checked against it."""
    profiles = {profile.name: profile for profile in offer.quality_profiles}
    chosen = {name: value for name, value in options.items() if value is not None}
    fields = {
        "inputs": offer.inputs,
        "formats": offer.output_formats,
        "widths": offer.widths,
        "max_count": offer.max_output_count,
        "max_bytes": offer.max_output_bytes,
        "duration_seconds": offer.duration and offer.duration.default_seconds,
        "aspect_ratio": next(iter(offer.aspect_ratios), None),
        "fit": next(iter(offer.fits), None),
        "audio": next(iter(offer.audio), None),
        **chosen,
        "quality": profiles.get(chosen.get("quality", next(iter(profiles), ""))),
    }
    return _PLAN_TYPES[operation].model_validate(fields)
