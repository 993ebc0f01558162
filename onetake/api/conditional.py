"""Conditional requests."""

from fastapi import Request


def already_has(request: Request, etag: str) -> bool:
    """Whether 304 is the answer. A proxy that compresses may have marked the tag as weak."""
    held = request.headers.get("If-None-Match", "").split(",")
    return any(each.strip().removeprefix("W/") in (etag, "*") for each in held)
