"""The `slo` role. It delivers at least once, so a crash may count a few transitions twice."""

import structlog
from pydantic import ValidationError

from processors.slo.metrics import SloMetrics
from schemas.emissions import DEADLINE_EVENT, TRANSITION, DeadlineExpired
from schemas.settings.root import Settings
from schemas.topics import Topic
from streams.derived.app import run_processor
from streams.derived.processor import Batch, Processor
from streams.role import Role

log = structlog.get_logger()


class SloProcessor(Processor):
    topics = (Topic.TRANSITIONS, Topic.DEADLINES)

    def __init__(self, metrics: SloMetrics) -> None:
        self._metrics = metrics

    async def handle(self, batch: Batch) -> None:
        topic, partition = batch.partition
        for record in batch.records:
            try:
                self._count(topic, record.value or b"")
            except ValidationError:
                log.warning("record_skipped", topic=topic, partition=partition, at=record.offset)

    def _count(self, topic: Topic, value: bytes) -> None:
        if topic is Topic.TRANSITIONS:
            self._metrics.count_transition(TRANSITION.validate_json(value))
        elif isinstance(event := DEADLINE_EVENT.validate_json(value), DeadlineExpired):
            self._metrics.count_expiry(event)


async def run(settings: Settings, role: Role) -> None:
    metrics = SloMetrics(settings.workflows, role.registry)
    await run_processor(settings.kafka, role, SloProcessor(metrics))
