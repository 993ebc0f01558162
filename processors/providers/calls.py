"""One HTTP call to a provider, and the closed list of ways in which it can turn out."""

import json
import re
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from enum import StrEnum, auto
from typing import Any, NamedTuple

from schemas.codes import Code

LONGEST_RETRY_AFTER_SECONDS = 3600


class Result(StrEnum):
    OK = auto()
    # The provider has not acted on the request.
    UNREACHABLE = auto()
    THROTTLED = auto()
    UNAUTHORIZED = auto()
    OUT_OF_CREDIT = auto()
    REFUSED = auto()
    # It may have.
    TIMEOUT = auto()
    ERROR = auto()
    UNREADABLE = auto()


UNCERTAIN = (Result.TIMEOUT, Result.ERROR, Result.UNREADABLE)

FAILURE_CODES = {
    Result.UNAUTHORIZED: Code.PROVIDER_UNAUTHORIZED,
    Result.OUT_OF_CREDIT: Code.PROVIDER_OUT_OF_CREDIT,
    Result.REFUSED: Code.PROVIDER_REFUSED,
}
"""A submit that turns out so would do the same again, so its job ends."""

_BY_STATUS = {
    401: Result.UNAUTHORIZED,
    402: Result.OUT_OF_CREDIT,
    403: Result.UNAUTHORIZED,
    429: Result.THROTTLED,
    # Each of these can also answer a request that has taken effect.
    408: Result.TIMEOUT,
    409: Result.ERROR,
    499: Result.ERROR,
}


class Request(NamedTuple):
    method: str
    url: str
    headers: Mapping[str, str]
    body: bytes | None = None


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]
    body: bytes

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    def json(self) -> Any:
        return json.loads(self.body)

    def mentions(self, pattern: str) -> bool:
        return re.search(pattern.encode(), self.body, re.IGNORECASE) is not None


Send = Callable[[Request], Awaitable[Reply]]


class CallFailed(Exception):
    """Holds nothing that the provider wrote, so it is safe to log."""

    def __init__(
        self, result: Result, reply: Reply | None = None, code: Code | None = None
    ) -> None:
        super().__init__(result)
        self.result = result
        self.code = code or FAILURE_CODES.get(result)
        self.status = reply.status if reply else None
        self.retry_after = _retry_after(reply.headers) if reply else None

    @classmethod
    def of(cls, reply: Reply) -> "CallFailed":
        """What a reply that is not a success means, by its HTTP status alone."""
        otherwise = Result.REFUSED if 400 <= reply.status < 500 else Result.ERROR
        return cls(_BY_STATUS.get(reply.status, otherwise), reply)

    @classmethod
    def caught(cls, error: Exception) -> "CallFailed":
        """Whatever else an adapter raises means that it could not read the reply."""
        return error if isinstance(error, CallFailed) else cls(Result.UNREADABLE)


class UnknownState(CallFailed):
    """The provider gave a state that the adapter does not know."""

    def __init__(self, word: object) -> None:
        super().__init__(Result.UNREADABLE)
        self.word = re.sub(r"[^A-Za-z0-9_.-]+", "_", str(word)[:40]) or "(empty)"


def _retry_after(headers: Mapping[str, str]) -> float | None:
    given = headers.get("Retry-After", "").strip()
    seconds = None
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", given):
        seconds = float(given)
    else:
        with suppress(ValueError, TypeError, OverflowError):
            seconds = (parsedate_to_datetime(given) - datetime.now(UTC)).total_seconds()
    return min(seconds, LONGEST_RETRY_AFTER_SECONDS) if seconds and seconds > 0 else None
