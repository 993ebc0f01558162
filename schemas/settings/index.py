"""`[index]`: the SQL database that answers queries."""

from pydantic import Field, SecretStr, field_validator

from schemas.base import Closed, Seconds

_SCHEMES = ("postgresql://", "postgres://", "postgresql+psycopg://", "sqlite:///")


class IndexSettings(Closed):
    url: SecretStr | None = Field(None, description="Unset, a SQLite file in data_dir.")
    stale_seconds: Seconds = Field(
        60, description="An index further behind than this is not believed on what is absent."
    )

    @field_validator("url")
    @classmethod
    def _is_supported(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not url.get_secret_value().startswith(_SCHEMES):
            raise ValueError("give postgresql://USER:PASSWORD@HOST/DATABASE or sqlite:///FILE")
        return url or None
