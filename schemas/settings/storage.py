"""`[storage]`: where sources and outputs are kept."""

from pydantic import Field

from schemas.base import Closed


class StorageSettings(Closed):
    url: str | None = Field(None, description="file:// or s3://. Unset, a folder in data_dir.")
