"""Plays the producers and the external executor."""

import asyncio
import contextlib
import itertools
import json
import random
import time
from collections import defaultdict
from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.errors import KafkaError

from benchmarks.chaos.jobs import DRAWN, Mix
from benchmarks.chaos.scripts import Script, Send, event, plain
from schemas.settings.kafka import KafkaSettings
from streams.kafka.clients import new_consumer, new_producer, started

_TURN_SECONDS = 0.02
_LINGER_MILLIS = 20
"""Each request is replicated, so small ones would cost the brokers more than the jobs do."""
_RESEND_SECONDS = 30
_ENDINGS = ("succeeded", "failed", "cancelled")


async def until(condition: Callable[[], object]) -> None:
    while not condition():  # noqa: ASYNC110
        await asyncio.sleep(_TURN_SECONDS)


class Traffic:
    def __init__(self, kafka: KafkaSettings, mix: Mix) -> None:
        self._kafka = kafka
        self._mix = mix
        self._scripts: dict[str, Script] = {}
        self._due: asyncio.Queue[tuple[str, Send]] = asyncio.Queue()
        self._dice = random.Random(0)
        self.jobs = 0
        self.rate = 0.0
        """New jobs a second."""
        self.wanted = 0
        """Past this many jobs the rate drops to a quarter, so a slow machine gets no more work."""
        self.unsent = 0
        self.started_at: dict[int, float] = {}
        """By partition, when the upload behind its latest start command reached Kafka."""
        self.longest_wait = 0.0
        """Seconds from an upload to its start command, since someone last set this to zero."""
        self.partitions = defaultdict(lambda: kafka.partitions)
        """By topic."""
        self.held_back = False
        self.acknowledged: set[tuple[str, int, int]] = set()
        self.endings: dict[str, dict[str, Any]] = {}
        """The last transitions of the jobs that were begun by name."""
        self._stored: set[str] = set()
        self._steps: set[str] = set()

    async def run(self) -> None:
        kafka = self._kafka
        producer = new_producer(kafka, linger_ms=_LINGER_MILLIS)
        consumer = new_consumer(kafka, auto_offset_reset="earliest")
        async with started(producer, kafka), started(consumer, kafka):
            await asyncio.gather(self._begin_jobs(), self._send(producer), self._follow(consumer))

    def begin(self, job_id: str, script: Script, after: float = 0) -> None:
        self._scripts[job_id] = script
        self._schedule(job_id, script.at_once, after)
        script.at_once = []

    async def until_stored(self, job_id: str) -> None:
        await until(lambda: job_id in self._stored)

    async def see_through(self, job_id: str, **asked: Any) -> str:
        """Begin a job with time to spare, and give its ending."""
        while job_id not in self.endings:
            # Again at times, since Kafka may not have taken it.
            self.begin(job_id, plain(job_id, **asked))
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(until(lambda: job_id in self.endings), _RESEND_SECONDS)
        ending = self.endings[job_id]
        if ending["from"] is None:
            raise RuntimeError(f"{job_id} was refused: {ending['code']}")
        return ending["to"]

    async def until_one_succeeds(self, name: str, ask: Callable[[str], dict[str, Any]]) -> None:
        """A full disk, or a worker that is lost too often, rightly fails one."""
        for number in itertools.count():
            job_id = f"{name}-{number}"
            if await self.see_through(job_id, **ask(job_id)) == "succeeded":
                return

    async def _begin_jobs(self) -> None:
        owed, last = 0.0, time.monotonic()
        while True:
            await asyncio.sleep(_TURN_SECONDS)
            rate = self.rate if self.jobs < self.wanted else self.rate / 4
            rate = rate / 20 if self.held_back else rate
            owed, last = owed + (time.monotonic() - last) * rate, time.monotonic()
            while owed >= 1:
                self.begin(*self._mix.draw(self.jobs))
                self.jobs, owed = self.jobs + 1, owed - 1

    def _schedule(self, job_id: str, sends: list[Send], offset: float = 0) -> None:
        for send in sends:
            self.unsent += 1
            delay = max(0, offset + send.after)
            asyncio.get_running_loop().call_later(delay, self._due.put_nowait, (job_id, send))

    async def _send(self, producer: AIOKafkaProducer) -> None:
        """A record that Kafka never took is not in the log, so the checker does not miss it."""

        def settle(job_id: str, topic: str, stored: asyncio.Future[Any]) -> None:
            self.unsent -= 1
            with contextlib.suppress(KafkaError):
                place = stored.result()
                self.acknowledged.add((topic, place.partition, place.offset))
                self._stored.add(job_id)

        while True:
            job_id, send = await self._due.get()
            placement = self._scripts[job_id].placement
            key = None if placement == "keyless" and send.value is not None else job_id.encode()
            topic = self._kafka.topic(send.topic)
            try:
                known = len(await producer.partitions_for(topic))
                if known < self.partitions[send.topic]:
                    await producer.client.force_metadata_update()
                    known = len(await producer.partitions_for(topic))
                partition = self._dice.randrange(known) if placement != "keyed" else None
                stored = await producer.send(topic, send.value, key, partition)
                stored.add_done_callback(partial(settle, job_id, send.topic))
            except KafkaError:
                self._due.put_nowait((job_id, send))

    async def _follow(self, consumer: AIOKafkaConsumer) -> None:
        commands, transitions = map(self._kafka.topic, ("commands", "transitions"))
        numbers = range(self._kafka.partitions)
        consumer.assign([TopicPartition(t, n) for t in (commands, transitions) for n in numbers])
        while True:
            for records in (await consumer.getmany(timeout_ms=1000)).values():
                for record in records:
                    if record.topic == transitions:
                        self._hear(record.key.decode(), record.value)
                    elif (command := json.loads(record.value))["executor"].startswith("external"):
                        self._obey(command, record.partition)

    def _hear(self, job_id: str, transition: bytes) -> None:
        if (script := self._scripts.get(job_id)) is None:
            return
        is_named = not (job_id.startswith(DRAWN) or job_id in self._steps)
        if (is_named or script.then) and (move := json.loads(transition))["to"] in _ENDINGS:
            if is_named:
                self.endings[job_id] = move
            elif self.rate:
                self.begin(*script.then)

    def _obey(self, command: dict, partition: int) -> None:
        job_id = command["job_id"]
        if job_id not in self._scripts:
            self._steps.add(job_id)
            is_start = command["type"] == "start"  # A step that reuses a result has none.
            self._scripts[job_id] = self._mix.step(command) if is_start else Script("keyed")
        script = self._scripts[job_id]
        if command["type"] == "start":
            deadline = datetime.fromisoformat(command["deadline_at"]).timestamp()
            self._schedule(job_id, script.on_start)
            self._schedule(job_id, script.around_deadline, deadline - time.time())
            script.on_start = script.later_attempts.pop(0) if script.later_attempts else []
            script.around_deadline = []
            if job_id in self._steps or command["attempt"] > 1:
                return  # No upload has waited for this.
            uploaded_at = int(command["output_prefix"].split("/")[-3].rpartition("_")[2]) / 1000
            self.started_at[partition] = max(uploaded_at, self.started_at.get(partition, 0))
            self.longest_wait = max(self.longest_wait, time.time() - uploaded_at)
        elif script.ignores_cancels:
            script.ignores_cancels -= 1
        else:
            attempt = {"attempt": command["attempt"]} if "attempt" in command else {}
            self._schedule(job_id, [event("status", job_id, state="cancelled", **attempt)])
