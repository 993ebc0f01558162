"""An OTLP receiver on loopback, by HTTP or gRPC."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as otlp

from tests.oncall.http_server import http_server


class Span(NamedTuple):
    service: str
    name: str
    trace_id: str
    span_id: str
    parent_id: str
    attributes: dict
    failed: bool
    start_ns: int
    end_ns: int


def _values(attributes):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in attributes}


class Collector:
    def __init__(self):
        self.requests = []
        self.env = {}

    def Export(self, request, context=None):
        self.requests.append(request)
        return otlp.ExportTraceServiceResponse()

    def spans(self, trace_id=None):
        return [
            Span(
                _values(process.resource.attributes)["service.name"],
                span.name,
                span.trace_id.hex(),
                span.span_id.hex(),
                span.parent_span_id.hex(),
                _values(span.attributes),
                span.status.code == span.status.STATUS_CODE_ERROR,
                span.start_time_unix_nano,
                span.end_time_unix_nano,
            )
            for request in list(self.requests)
            for process in request.resource_spans
            for scope in process.scope_spans
            for span in scope.spans
            if trace_id in (None, span.trace_id.hex())
        ]

    def text(self):
        """All that was sent, every field of it."""
        return "".join(map(str, list(self.requests)))

    def listens_at(self, port, protocol):
        self.env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{port}",
            "OTEL_EXPORTER_OTLP_PROTOCOL": protocol,
            "OTEL_BSP_SCHEDULE_DELAY": "100",
            "no_proxy": "127.0.0.1",
        }
        return self


@contextlib.contextmanager
def http_collector():
    collector = Collector()

    def receive(path, body):
        answer = collector.Export(otlp.ExportTraceServiceRequest.FromString(body))
        return 200, answer.SerializeToString()

    with http_server(receive) as port:
        yield collector.listens_at(port, "http/protobuf")


@contextlib.contextmanager
def grpc_collector():
    import grpc
    from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as service

    collector, server = Collector(), grpc.server(ThreadPoolExecutor(1))
    service.add_TraceServiceServicer_to_server(collector, server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield collector.listens_at(port, "grpc")
    finally:
        server.stop(0).wait()
