"""What the providers role counts. Every label is a configured name or a word of our own."""

from collections.abc import Iterable
from enum import StrEnum, auto

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from processors.providers.calls import Result


class Call(StrEnum):
    SUBMIT = auto()
    STATUS = auto()
    RESULT = auto()
    CANCEL = auto()
    DOWNLOAD = auto()


class Metrics:
    def __init__(self, registry: CollectorRegistry, providers: Iterable[str]) -> None:
        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"onetake_{name}", meaning, labels, registry=registry)

        def gauge(name: str, meaning: str) -> Gauge:
            return Gauge(f"onetake_{name}", meaning, ["provider"], registry=registry)

        self.calls = counter("provider_calls", "Calls to providers.", "provider", "call", "result")
        self.call_seconds = Histogram(
            "onetake_provider_call_seconds",
            "How long a call took, without its wait for the budget.",
            ["provider", "call"],
            buckets=(0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120),
            registry=registry,
        )
        self.adapter_errors = counter(
            "adapter_errors", "Reports that could not be understood.", "executor"
        )
        self.unknown_states = counter(
            "provider_unknown_states", "Polls that gave a state with no mapping.", "provider"
        )
        self.unknown_submits = counter(
            "provider_unknown_submits", "Submits whose outcome is unknown.", "provider"
        )
        self.jobs = gauge("provider_jobs", "Jobs that this process submits, polls or cancels.")
        self.waiting_calls = gauge("provider_waiting_calls", "Calls that wait for the budget.")
        for name in providers:
            for metric in (self.adapter_errors, self.unknown_states, self.unknown_submits):
                metric.labels(name)
            self.jobs.labels(name)
            for call in Call:
                self.call_seconds.labels(name, call)
                for result in Result:
                    self.calls.labels(name, call, result)
