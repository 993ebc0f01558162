"""Record headers, and the trace context in them."""

import re
from collections.abc import Iterable

Header = tuple[str, bytes]

_TRACEPARENT = re.compile(rb"00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")


def trace_headers(traceparent: str | None) -> list[Header]:
    return [("traceparent", traceparent.encode())] if traceparent else []


def traceparent_in(headers: Iterable[tuple[str, bytes | None]]) -> str | None:
    """The W3C trace context, if there is a valid one."""
    for name, value in headers:
        if value and name.lower() == "traceparent" and _TRACEPARENT.fullmatch(value):
            return value.decode()
    return None
