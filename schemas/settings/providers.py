"""`[providers.NAME]`: a paid service that does the work."""

from schemas.base import Closed, Name


class ProviderSettings(Closed):
    kind: Name
