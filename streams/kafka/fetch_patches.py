"""Fetches that cost next to nothing while no records come. `patches` applies these.

A broker answers a waiting fetch as soon as it has a record, so a long wait delays none. But it
holds up the requests behind it on its connection, and aiokafka asks a broker for nothing else
meanwhile. So fetches get a connection of their own, and wait long only if nothing else is wanted.
"""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.client import ConnectionGroup
from aiokafka.consumer.fetcher import Fetcher
from aiokafka.protocol.fetch import FetchRequest

LONGEST_WAIT_MILLIS = 5000
_WAITS_PER_TIMEOUT = 3
_FETCHING = max(ConnectionGroup) + 1

_Positions = dict[TopicPartition, int | None]


def fetching_apart(send: Callable[..., Any]) -> Callable[..., Any]:
    def sending(client: Any, node: Any, request: Any, group: int = ConnectionGroup.DEFAULT) -> Any:
        is_fetch = isinstance(request, FetchRequest)
        return send(client, node, request, group=_FETCHING if is_fetch else group)

    return sending


def _positions(assignment: Any) -> _Positions:
    return {each: assignment.state_value(each)._position for each in assignment.tps}


class PatientFetcher(Fetcher):  # type: ignore[misc]
    """Doubles its wait each time that it asks for all of its partitions and finds nothing.

    While a partition is paused, or they have several leaders, the wait stays as it was set.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        timeout = self._client._request_timeout_ms
        self.longest_wait_millis = min(LONGEST_WAIT_MILLIS, timeout // _WAITS_PER_TIMEOUT)
        self.is_woken = False
        self._wait_millis = 0
        self._asked: _Positions = {}
        self._long_fetch: asyncio.Task[Any] | None = None

    def _get_actions_per_node(self, assignment: Any) -> Any:
        if self._long_fetch and self._asked != _positions(assignment):
            self._long_fetch.cancel()  # After a seek.
            self._long_fetch = None
        return super()._get_actions_per_node(assignment)

    async def _proc_fetch_request(self, assignment: Any, node_id: int, request: Any) -> bool:
        task = asyncio.current_task()
        assert task
        if self._lengthen(request, assignment):
            self._long_fetch = task
        has_records = False
        with contextlib.suppress(asyncio.CancelledError):
            has_records = await super()._proc_fetch_request(assignment, node_id, request)
        if self._long_fetch is task:
            self._long_fetch = None
        connection = self._client._conns.get((node_id, _FETCHING))
        if task.cancelling() and connection:
            connection.close()  # The broker still holds the fetch, and the next would wait for it.
        # With the broker down, ten fetches fail each second.
        if has_records or task.cancelling() or (connection and connection.connected()):
            self.wake()
        return False  # Nobody is left to be woken.

    def wake(self) -> None:
        self.is_woken = True
        for waiter in self._fetch_waiters:
            self._notify(waiter)

    def _lengthen(self, request: Any, assignment: Any) -> bool:
        before, usual = self._asked, request._max_wait_ms
        self._asked = {
            TopicPartition(topic, number): offset
            for topic, partitions in request.topics
            for number, offset, _ in partitions
        }
        is_quiet = before == self._asked == _positions(assignment)
        longer = min(2 * self._wait_millis, self.longest_wait_millis) if is_quiet else 0
        request._max_wait_ms = self._wait_millis = max(usual, longer)
        return bool(longer > usual)


def limit_wait(consumer: AIOKafkaConsumer, millis: int) -> None:
    """For a reader that must hear from the broker at least this often."""
    fetcher = consumer._fetcher
    fetcher.longest_wait_millis = min(fetcher.longest_wait_millis, millis)


def wake(consumer: AIOKafkaConsumer) -> None:
    """End the `poll` that is waiting, or else the next."""
    consumer._fetcher.wake()


async def next_answer(consumer: AIOKafkaConsumer, millis: int) -> None:
    """Until there are records to collect, or a fetch has ended without any."""
    fetcher = consumer._fetcher
    if millis and not (fetcher._records or fetcher.is_woken):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(millis / 1000):
                await fetcher._create_fetch_waiter()
    fetcher.is_woken = False


async def poll(
    consumer: AIOKafkaConsumer, millis: int
) -> dict[TopicPartition, list[ConsumerRecord]]:
    """`getmany` would sit out its time after an answer that only moves a position or an end."""
    await next_answer(consumer, millis)
    return dict(await consumer.getmany())
