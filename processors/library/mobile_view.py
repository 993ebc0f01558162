"""The small, compact part of published sets that fits a page's byte budget. It never renders."""

from collections.abc import Mapping, Sequence

from schemas.events import Output
from schemas.settings.library import MobileView

_PICTURES = ("avif", "webp", "jpeg", "png")


def cost(pictures: Sequence[Output]) -> int:
    """A browser fetches one of an asset's pictures, and we cannot know which."""
    return max((each.bytes or 0 for each in pictures), default=0)


def compact(outputs: Sequence[Output], policy: MobileView) -> list[list[Output]]:
    """What could be handed out, from least to most: each step adds the next width."""
    pictures = [each for each in outputs if each.format in _PICTURES]
    pictures = [each for each in pictures if each.format in policy.formats] or pictures
    pictures.sort(key=lambda each: (each.width, _PICTURES.index(each.format or "")))
    widths = sorted({each.width or 0 for each in pictures})
    allowed = [width for width in widths if width <= policy.max_width] or widths[:1]
    return [[each for each in pictures if (each.width or 0) <= width] for width in allowed]


def fit(steps: Mapping[str, list[list[Output]]], budget: int) -> dict[str, list[Output]]:
    """Every asset gets its smallest picture before any gets a larger one, from the page's top."""
    chosen: dict[str, list[Output]] = {}
    for step in range(max(map(len, steps.values()), default=0)):
        for asset, choices in steps.items():
            if step < len(choices) and (step == 0 or asset in chosen):
                more = cost(choices[step]) - cost(chosen.get(asset, ()))
                if more <= budget:
                    chosen[asset] = choices[step]
                    budget -= more
    return chosen
