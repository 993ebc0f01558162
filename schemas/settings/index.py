"""`[index]`: the SQL database that answers queries."""

from pydantic import Field, SecretStr

from schemas.base import Closed


class IndexSettings(Closed):
    url: SecretStr | None = Field(None, description="Unset, a SQLite file in data_dir.")
