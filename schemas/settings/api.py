"""`[api]`: the HTTP API and the console."""

from pydantic import Field, SecretStr

from schemas.base import Closed


class ApiSettings(Closed):
    host: str = "127.0.0.1"
    port: int = Field(8080, ge=0, le=65535)
    public_url: str | None = Field(None, description="How others reach the API, behind a proxy.")
    operator_token: SecretStr | None = Field(None, min_length=24)
    signing_key: SecretStr | None = Field(None, min_length=32, description="Signs media links.")
