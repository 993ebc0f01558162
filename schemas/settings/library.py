"""`[library]`: published sets, and the `mobile_view` of them."""

from pydantic import Field

from schemas.base import Closed


class LibrarySettings(Closed):
    kept_sets: int = Field(10, ge=1, le=100, description="Per slot, to roll back to.")
