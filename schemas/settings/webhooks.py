"""`[webhooks.NAME]`: an endpoint that is told of transitions."""

from schemas.base import Closed


class WebhookSettings(Closed):
    url: str
