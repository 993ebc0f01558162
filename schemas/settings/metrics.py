"""`[metrics]`: where a role serves its metrics, liveness and readiness."""

from pydantic import Field

from schemas.base import Closed, Seconds


class MetricsSettings(Closed):
    host: str = "127.0.0.1"
    port: int = Field(0, ge=0, le=65535, description="0 picks a free port, and logs it.")
    wedged_seconds: Seconds = Field(
        60,
        ge=5,  # An idle role may go nearly that long between turns.
        description="A role whose main loop has not turned for this long is not live. At least 5.",
    )
