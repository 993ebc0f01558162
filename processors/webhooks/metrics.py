"""The signals of the webhooks role. `endpoint` is a name from the configuration."""

from enum import StrEnum, auto

from prometheus_client import CollectorRegistry, Counter, Gauge


class Result(StrEnum):
    DELIVERED = auto()
    REFUSED = auto()
    TIMEOUT = auto()
    UNREACHABLE = auto()


class WebhookMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        def gauge(name: str, meaning: str) -> Gauge:
            return Gauge(f"onetake_webhook_{name}", meaning, ["endpoint"], registry=registry)

        self.attempts = Counter(
            "onetake_webhook_attempts",
            "Requests to an endpoint.",
            ["endpoint", "result"],
            registry=registry,
        )
        self.abandoned = Counter(
            "onetake_webhook_abandoned", "Deliveries given up.", ["endpoint"], registry=registry
        )
        self.pending = gauge("pending", "Deliveries being sent, or waiting for a retry.")
        self.backlog = gauge("backlog", "Offsets of the transitions topic not yet taken on.")
        self.oldest = gauge("oldest_pending_seconds", "Age of the oldest pending transition.")
