"""A daily window, in local time, in which background jobs may start."""

from datetime import datetime, time, timedelta
from typing import Self
from zoneinfo import ZoneInfo

from pydantic import model_validator

from schemas.base import Closed, Millis, to_millis

_MINUTE = 60_000


class OffPeak(Closed):
    start: time = time(22)
    end: time = time(6)
    timezone: ZoneInfo = ZoneInfo("UTC")

    @model_validator(mode="after")
    def _is_a_window(self) -> Self:
        if self.start.tzinfo or self.end.tzinfo:
            raise ValueError("give start and end without an offset, and name the timezone")
        if self.start == self.end:
            raise ValueError("start and end are equal; set off_peak = false to start at any time")
        return self

    def is_open(self, at: Millis) -> bool:
        clock = self._local(at).time()
        if self.start < self.end:
            return self.start <= clock < self.end
        return clock >= self.start or clock < self.end

    def next_open(self, at: Millis) -> Millis:
        """The first moment from `at` on at which local clocks show a time in the window."""
        if self.is_open(at):
            return at
        today = self._local(at).date()
        candidates: list[Millis] = []
        for day in (today + timedelta(days) for days in range(4)):
            start = datetime.combine(day, self.start, self.timezone)
            # The two folds differ only when a clock change skips or repeats the start time.
            first, last = sorted(to_millis(start.replace(fold=n).timestamp()) for n in (0, 1))
            candidates += range(first, last + 1, _MINUTE)
        return next(moment for moment in candidates if moment > at and self.is_open(moment))

    def _local(self, at: Millis) -> datetime:
        return datetime.fromtimestamp(at / 1000, self.timezone)
