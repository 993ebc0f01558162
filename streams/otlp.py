"""Sends spans to an OpenTelemetry collector, as the standard `OTEL_*` variables direct."""

import os
import threading
from collections.abc import Mapping, Sequence

from opentelemetry.context import Context
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.trace import INVALID_SPAN_CONTEXT, StatusCode, get_current_span
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

_LAST_FLUSH_SECONDS = 0.5
_QUEUED_SPANS = 8192


def _exporter() -> SpanExporter:
    general = os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL")
    if (os.environ.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or general) == "grpc":
        from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as grpc

        return grpc.OTLPSpanExporter()
    from opentelemetry.exporter.otlp.proto.http import trace_exporter as http

    return http.OTLPSpanExporter()


class _Counted(SpanExporter):
    """Counts the spans that have left the queue."""

    def __init__(self) -> None:
        self._exporter = _exporter()
        self.taken = 0

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        self.taken += len(spans)
        return self._exporter.export(spans)

    def shutdown(self) -> None:
        self._exporter.shutdown()


class _Ids(RandomIdGenerator, threading.local):
    """Random, but for a root span: its children have been naming it since before it was made."""

    given = INVALID_SPAN_CONTEXT

    def generate_trace_id(self) -> int:
        return self.given.trace_id or super().generate_trace_id()

    def generate_span_id(self) -> int:
        return self.given.span_id or super().generate_span_id()


class SpanExport:
    """Spans wait in a bounded queue for a thread, so a collector that is down costs only spans."""

    def __init__(self, role_name: str) -> None:
        ours = Resource.create({"service.name": f"onetake-{role_name}", "onetake.role": role_name})
        self._ids = _Ids()
        self._provider = TracerProvider(
            resource=ours.merge(OTELResourceDetector().detect()),
            id_generator=self._ids,
            shutdown_on_exit=False,
        )
        self._room = int(os.environ.get("OTEL_BSP_MAX_QUEUE_SIZE") or _QUEUED_SPANS)
        self._exporter, self._queued = _Counted(), 0
        self._provider.add_span_processor(BatchSpanProcessor(self._exporter, self._room))
        self._tracer = self._provider.get_tracer("onetake")
        self._propagator = TraceContextTextMapPropagator()
        # Started now, because Python 3.12 starts no thread while it exits.
        self._leaving = threading.Event()
        self._last_flush = threading.Thread(target=self._flush_on_leaving, daemon=True)
        self._last_flush.start()

    @property
    def has_room(self) -> bool:
        """The SDK would make each span, and only then drop it from a full queue."""
        return self._queued - self._exporter.taken < self._room

    def record(
        self,
        name: str,
        traceparent: str | None,
        start_ns: int,
        end_ns: int,
        attributes: Mapping[str, str | float | bool | None],
        root: bool,
    ) -> None:
        named = self._propagator.extract({"traceparent": traceparent or ""})
        self._ids.given = get_current_span(named).get_span_context() if root else _Ids.given
        known = {f"onetake.{key}": value for key, value in attributes.items() if value is not None}
        span = self._tracer.start_span(
            name, Context() if root else named, attributes=known, start_time=start_ns
        )
        if attributes.get("error"):
            span.set_status(StatusCode.ERROR)
        self._queued += span.get_span_context().trace_flags.sampled
        span.end(end_ns)

    def finish(self) -> None:
        """Send what is waiting, but leave without it rather than sit through the retries."""
        self._leaving.set()
        self._last_flush.join(_LAST_FLUSH_SECONDS)

    def _flush_on_leaving(self) -> None:
        self._leaving.wait()
        self._provider.shutdown()
