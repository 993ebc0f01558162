"""`[account_defaults]` and `[accounts.NAME]`: what an account may use."""

from pydantic import Field

from schemas.base import Closed, Name


class AccountSettings(Closed):
    workflows: tuple[Name, ...] | None = Field(None, description="Unset, all of them.")
    operations: tuple[Name, ...] | None = Field(None, description="Unset, all of them.")
    quality_profiles: tuple[Name, ...] | None = Field(None, description="Unset, all of them.")
