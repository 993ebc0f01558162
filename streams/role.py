"""What a running role is given, and what it says of its own health."""

import asyncio
import time
from dataclasses import dataclass, field

from prometheus_client import CollectorRegistry


@dataclass
class Role:
    """Every role is `async def run(settings: Settings, role: Role) -> None`."""

    name: str
    partitions: int
    """The count that all our topics share, as checked at start."""
    registry: CollectorRegistry = field(default_factory=CollectorRegistry)
    stopping: asyncio.Event = field(default_factory=asyncio.Event)
    """Set on SIGTERM. The role hands over its work and returns."""
    ready: bool = False
    """The role has caught up and is at work."""
    owned: int = 0
    """How many of the partitions this process serves, if it shares them through `Group`."""
    lag: int = 0
    """Records written for this process that it has not handled yet."""
    last_beat: float = field(default_factory=time.monotonic)
    last_progress: float = field(default_factory=time.time)

    def beat(self) -> None:
        """The main loop has turned, if only to retry. Without beats a role is not live."""
        self.last_beat = time.monotonic()

    def progressed(self) -> None:
        """The role has handled records, or has made sure that there are none to handle."""
        self.beat()
        self.last_progress = time.time()
