"""`[kafka]`: the cluster, and how to reach it."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, SecretStr, model_validator

from schemas.base import Closed, Seconds
from schemas.topics import Topic


class KafkaSettings(Closed):
    bootstrap_servers: str = Field("127.0.0.1:9092", description="host:port, comma-separated.")
    topic_prefix: str = Field(
        "video",
        pattern=r"^[A-Za-z0-9._-]{1,200}$",
        description="Also of consumer groups and transactional ids.",
    )
    partitions: int | None = Field(
        None, ge=1, le=1024, description="Used to create the topics. Unset: 4, or what exists."
    )
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = "PLAINTEXT"
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"
    sasl_username: str | None = None
    sasl_password: SecretStr | None = None
    ssl_cafile: Path | None = Field(None, description="Unset, the system's authorities are used.")
    ssl_certfile: Path | None = Field(None, description="Our certificate, for mutual TLS.")
    ssl_keyfile: Path | None = Field(None, description="Its key.")
    request_timeout_seconds: Seconds = Field(15, description="For one call.")
    session_timeout_seconds: Seconds = Field(6, description="Sets how soon a takeover starts.")
    misplaced_wait_seconds: Seconds = Field(
        30, description="How long a timer waits for other partitions, where records are misplaced."
    )

    @model_validator(mode="after")
    def _credentials_match_protocol(self) -> Self:
        uses_sasl = self.security_protocol.startswith("SASL")
        if uses_sasl and not (self.sasl_username and self.sasl_password):
            raise ValueError(f"{self.security_protocol} needs sasl_username and sasl_password")
        if not uses_sasl and self.sasl_username:
            raise ValueError("sasl_username needs security_protocol SASL_SSL or SASL_PLAINTEXT")
        if (self.ssl_cafile or self.ssl_certfile) and not self.security_protocol.endswith("SSL"):
            raise ValueError("a certificate needs security_protocol SSL or SASL_SSL")
        return self

    def topic(self, topic: Topic) -> str:
        return f"{self.topic_prefix}.{topic}"

    def group(self, role: str) -> str:
        """Consumer groups and transactional ids share the topics' prefix, so one ACL fits each."""
        return f"{self.topic_prefix}.{role}"
