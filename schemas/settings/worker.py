"""`[worker]`: the media worker and the gate."""

from pydantic import Field

from schemas.base import Closed, Seconds


class WorkerSettings(Closed):
    concurrency: int = Field(
        2, ge=1, le=256, description="Jobs at once in each lane, such as previews or videos."
    )
    handover_seconds: Seconds = Field(
        3, description="How long a partition's last owner gets to release its jobs."
    )
