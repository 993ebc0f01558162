"""`[worker]`: the media worker and the gate."""

from pydantic import Field

from schemas.base import Closed


class WorkerSettings(Closed):
    concurrency: int = Field(2, ge=1, le=256)
