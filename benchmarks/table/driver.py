"""Writes the workload, waits for an engine cheaply, and checks what came out."""

import asyncio
import contextlib
import json
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRecord, TopicPartition

from benchmarks.workload import CONFIG, HISTORY, PARTITIONS, Event
from schemas.policies import merged
from streams.kafka.clients import new_consumer, new_producer, partition_of, started
from tests.support import Deployment

Packed = list[tuple[str, int, list[tuple[bytes, bytes | None, list]]]]

_STUCK_SECONDS = 120


def pack(events: Iterable[Event], one_topic: bool) -> Packed:
    """Sort events by topic and partition, so that this work can be done before a clock runs."""
    places = defaultdict(list)
    for topic, key, value in events:
        headers = [("kind", topic.encode())] if one_topic else []
        place = "uploads" if one_topic else topic, partition_of(key, PARTITIONS)
        places[place].append((key, value, headers))
    return [(topic, partition, records) for (topic, partition), records in places.items()]


class Driver:
    def __init__(self, deployment: Deployment, producer: AIOKafkaProducer, one_topic: bool) -> None:
        self.deployment = deployment
        self.kafka = deployment.settings.kafka
        self.one_topic = one_topic
        self._producer = producer

    def pack(self, events: Iterable[Event]) -> Packed:
        return pack(events, self.one_topic)

    async def send(self, packed: Packed) -> int:
        """Returns when Kafka took the first of them."""
        sends = []
        for topic, partition, records in packed:
            for start in range(0, len(records), 500):
                batch = self._producer.create_batch()
                for key, value, headers in records[start : start + 500]:
                    batch.append(timestamp=None, key=key, value=value, headers=headers)
                name = self.kafka.topic(topic)
                sends.append(await self._producer.send_batch(batch, name, partition=partition))
        return min(stored.timestamp for stored in await asyncio.gather(*sends))

    async def enqueue(self, event: Event) -> asyncio.Future:
        """Events that wait behind a request share the next one, so that none falls far behind."""
        ((topic, partition, ((key, value, headers),)),) = self.pack([event])
        name = self.kafka.topic(topic)
        return await self._producer.send(name, value, key, partition, headers=headers)

    @contextlib.asynccontextmanager
    async def reader(self, topic: str, start: str = "earliest") -> AsyncIterator[AIOKafkaConsumer]:
        async with started(new_consumer(self.kafka, auto_offset_reset=start), self.kafka) as reader:
            reader.assign(partitions := self.partitions(topic))
            await asyncio.gather(*map(reader.position, partitions))
            yield reader

    def partitions(self, topic: str) -> list[TopicPartition]:
        return [TopicPartition(self.kafka.topic(topic), number) for number in range(PARTITIONS)]

    async def ends(self, topic: str) -> dict[TopicPartition, int]:
        async with started(new_consumer(self.kafka), self.kafka) as reader:
            return await reader.end_offsets(self.partitions(topic))

    async def until_written(self, count: int, since: dict[TopicPartition, int]) -> None:
        """Watches offsets alone: a reader would take CPU from the engine that is being timed."""
        async with started(new_consumer(self.kafka), self.kafka) as reader:
            last, still = None, 0
            while True:
                await asyncio.sleep(1)
                ends = await reader.end_offsets(list(since))
                last, still = ends, still + 1 if ends == last else 0
                if still and sum(ends.values()) - sum(since.values()) >= count:
                    return
                if still > _STUCK_SECONDS or not any(p.running for p in self.deployment.processes):
                    output = self.deployment.processes[-1].output()
                    raise RuntimeError(f"The engine has ended or is stuck:\n{output}")

    async def read(
        self, topic: str, since: dict[TopicPartition, int] | None = None
    ) -> AsyncIterator[list[ConsumerRecord]]:
        ends = await self.ends(topic)
        async with self.reader(topic) as reader:
            for partition, offset in (since or {}).items():
                reader.seek(partition, offset)
            while any([await reader.position(each) < end for each, end in ends.items()]):
                for records in (await reader.getmany(timeout_ms=20)).values():
                    yield records

    async def checked_times(self, jobs: int, since: dict[TopicPartition, int]) -> list[int]:
        """When each transition was written, in order. Raises unless every job is right."""
        histories, times, since = defaultdict(list), [], dict(since)
        # Transaction markers have offsets too, so the first wait may end early.
        while (missing := jobs * len(HISTORY) - len(times)) > 0:
            await self.until_written(missing, since)
            async for records in self.read("transitions", since):
                for record in records:
                    times.append(record.timestamp)
                    histories[record.key].append(json.loads(record.value)["to"])
                since[TopicPartition(record.topic, record.partition)] = record.offset + 1
        if (right := sum(history == HISTORY for history in histories.values())) != jobs:
            raise RuntimeError(f"Only {right} of {jobs} jobs have the right history")
        return sorted(times)


@contextlib.asynccontextmanager
async def driving(
    broker: str, *, one_topic: bool = False, config: dict | None = None
) -> AsyncIterator[Driver]:
    """New topics, and no engine yet."""
    with Deployment(broker, merged(CONFIG, config or {}), partitions=PARTITIONS) as deployment:
        kafka = deployment.settings.kafka
        async with started(new_producer(kafka, max_batch_size=512 * 1024), kafka) as producer:
            yield Driver(deployment, producer, one_topic)
