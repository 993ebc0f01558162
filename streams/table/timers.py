"""When each row is next due, without a scan and without removing entries."""

import heapq
from collections.abc import Callable

from schemas.base import Millis


class Timers:
    """Each row with a timer has an entry at or before its due time.

    So a timer that moves later needs no new entry: the old one is moved when it comes up.
    """

    def __init__(self, due_of: Callable[[str], Millis | None]) -> None:
        self._due_of = due_of
        self._times: list[Millis] = []
        self._keys: dict[Millis, list[str]] = {}

    def add(self, key: str, due: Millis) -> None:
        """Call this for a new row, one that is due earlier than it was, and one that was popped."""
        if (keys := self._keys.get(due)) is None:
            self._keys[due] = [key]
            heapq.heappush(self._times, due)
        else:
            keys.append(key)

    def next_due(self, now: Millis) -> Millis | None:
        """The first entry's time. If that is not after `now`, its row is really due then."""
        while self._times and (at := self._times[0]) <= now:
            keys = self._keys[at]
            while keys:
                due = self._due_of(keys[-1])
                if due is not None and due <= at:
                    return at
                key = keys.pop()
                if due is not None:
                    self.add(key, due)
            del self._keys[heapq.heappop(self._times)]
        return self._times[0] if self._times else None

    def pop(self, until: Millis) -> str | None:
        """The key of a row that is due by then."""
        at = self.next_due(until)
        return self._keys[at].pop() if at is not None and at <= until else None
