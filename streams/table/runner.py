"""Runs a table in this process, sharing its partitions with the role's other processes."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

from prometheus_client import Counter, Gauge

from schemas.base import Millis
from schemas.settings.kafka import KafkaSettings
from streams.reading.group import Group
from streams.role import Assignment, Role
from streams.table.log_clock import LogClock
from streams.table.logic import Layout, Table
from streams.table.owner import Owner, TableContext
from streams.table.watermarks import HighWatermarks
from streams.table.writer import report_unless_fenced
from streams.waiting import until_first_ends

T = TypeVar("T", bound=Table)

_HANDOVER_SECONDS = 18
"""How long we serve while a successor restores. A role must have stopped 25 s after SIGTERM."""


class Runner(Generic[T]):
    def __init__(
        self, kafka: KafkaSettings, layout: Layout, role: Role, new_table: Callable[[int], T]
    ) -> None:
        self._new_table = new_table
        self._tables: dict[int, tuple[Assignment, T]] = {}
        self._group = Group(
            kafka, role.name, layout.inputs, role, _HANDOVER_SECONDS, reads_added=True
        )
        Gauge(
            "onetake_standby_partitions",
            "Partitions of other processes whose rows this one has followed to their end.",
            registry=role.registry,
        ).set_function(lambda: sum(each.warm for each in self._group.standing_by))
        watermarks = HighWatermarks(kafka)
        log_clock = LogClock(kafka, layout.inputs, role.partitions, self._group, watermarks)
        records_lost = Counter(
            "onetake_records_lost",
            "Input records that were deleted before the table read them.",
            registry=role.registry,
        )
        recreated = Counter(
            "onetake_recreated_partitions",
            "Input partitions found to be of a new topic, and read from their start.",
            registry=role.registry,
        )
        self._context = TableContext(
            kafka, layout, role, log_clock, watermarks, records_lost, recreated
        )

    def now(self) -> Millis:
        """The present on the log's clock, for a table with timers."""
        return self._context.log_clock.now()

    def tables(self) -> Iterator[T]:
        """One for each partition that this process owns and has restored."""
        return (table for assignment, table in list(self._tables.values()) if assignment.ready)

    async def run(self) -> None:
        """Until the role stops. This also keeps the role's health up to date."""
        asyncio.get_running_loop().set_exception_handler(report_unless_fenced)
        context = self._context
        clock = [context.log_clock.run()] if context.layout.timers else []
        async with contextlib.aclosing(context.watermarks):
            await until_first_ends(self._group.run(self._serve), *clock)

    async def _serve(self, assignment: Assignment) -> None:
        table = self._new_table(assignment.partition)
        self._tables[assignment.partition] = assignment, table
        try:
            await Owner(self._context, assignment, table).run()
        finally:
            del self._tables[assignment.partition]
