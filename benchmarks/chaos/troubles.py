"""What goes wrong with the run itself. It fails the run, and what there is, is still judged."""

import asyncio
import traceback
from collections.abc import Awaitable, Callable


class Troubles:
    def __init__(self, say: Callable[[str], None]) -> None:
        self._say = say
        self._phase: asyncio.Task[bool] | None = None
        self.noted: list[str] = []

    async def noting(self, name: str, work: Awaitable[object]) -> bool:
        """Whether the work came to its end."""
        try:
            await work
        except Exception as error:
            self.note(f"{name}: {error!r}")
            self._say("".join(traceback.format_exception(error)))
            return False
        return True

    def note(self, trouble: str) -> None:
        self.noted.append(trouble)
        self._say(f"TROUBLE. {trouble}")

    async def phase(self, name: str, work: Awaitable[object], seconds: float | None = None) -> bool:
        """As `noting`, for the one piece of work that `interrupt` cuts short."""

        self._phase = task = asyncio.create_task(self.noting(name, asyncio.wait_for(work, seconds)))
        try:
            await asyncio.wait([task])
        finally:
            task.cancel()
            self._phase = None
        if task.cancelled():
            self.note(f"{name}: interrupted")
        return not task.cancelled() and task.result()

    def interrupt(self) -> None:
        """Go on to the next phase. Between phases, give up."""
        if self._phase is None or self._phase.cancelling():
            raise KeyboardInterrupt
        self._say("Interrupted. Going on towards the judgement.")
        self._phase.cancel()
