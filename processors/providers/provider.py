"""One configured provider: its adapter's calls, within the account's budget, and counted."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import structlog

from processors.providers.adapter import Adapter, Cancels, Order, Reading, Remote
from processors.providers.budget import Budget, Urgency
from processors.providers.calls import CallFailed, Result, UnknownState
from processors.providers.line import Line
from processors.providers.metrics import Call, Metrics
from schemas.codes import JobFailure
from schemas.internal import Submitted

log = structlog.get_logger()

SHUT_OUT_SECONDS = 10
"""After a refusal of the token or for lack of credit, this long passes before we ask again."""

_CALLS_AT_ONCE = 64
# A crash leaves at most this many jobs of one account with an unknown outcome.
_SUBMITS_AT_ONCE = 8


class Account:
    """The budgets of all the providers that share an address and a token."""

    def __init__(self, adapters: Sequence[Adapter], share: Callable[[], float]) -> None:
        """`share` is the part of the budget that this process may use."""
        calls = min(a.settings.calls_per_second or a.calls_per_second for a in adapters)
        submits = min(a.settings.submits_per_second or a.submits_per_second for a in adapters)
        self.calls = Budget(lambda: calls * share(), _CALLS_AT_ONCE)
        # Submits go before polls, so they must leave some of the calls over.
        self.submits = Budget(lambda: min(submits, calls / 2) * share(), _SUBMITS_AT_ONCE)

    def heed(self, call: Call, failure: CallFailed) -> None:
        # Submits often have a limit of their own, and reaching it must not hold up cancels.
        budget = self.submits if call is Call.SUBMIT else self.calls
        if failure.retry_after or failure.result is Result.THROTTLED:
            budget.pause(failure.retry_after or 1)
        elif failure.result is Result.UNREACHABLE and call is Call.SUBMIT:
            budget.pause(1)
        elif failure.status == 401 and call is not Call.SUBMIT:
            budget.pause(SHUT_OUT_SECONDS)


class Provider:
    def __init__(self, name: str, adapter: Adapter, account: Account, metrics: Metrics) -> None:
        self.name = name
        self.adapter = adapter
        self.settings = adapter.settings
        self.account = account
        self.metrics = metrics
        self.poll_interval = self.settings.poll_interval_seconds or adapter.poll_interval_seconds
        self.line = Line(self.settings.request_timeout_seconds)
        adapter.send = self.line.send
        self._shut_out = Result.OK
        self._shut_out_until = 0.0
        metrics.waiting_calls.labels(name).set_function(
            lambda: account.calls.waiting + account.submits.waiting
        )

    async def submit(self, job_id: str, order: Order) -> Submitted:
        """The caller has its turn already, since a claim must not be kept waiting."""
        if time.monotonic() < self._shut_out_until:
            raise CallFailed(self._shut_out)
        try:
            with self.calling(Call.SUBMIT):
                remote = await self.adapter.submit(order)
                return Submitted(job_id=job_id, remote_id=remote.id, remote_handle=remote.handle)
        except CallFailed as failure:
            if failure.result in (Result.UNAUTHORIZED, Result.OUT_OF_CREDIT):
                self._shut_out = failure.result
                self._shut_out_until = time.monotonic() + SHUT_OUT_SECONDS
            raise

    async def read(self, remote: Remote, urgency: Urgency) -> Reading:
        async with self.account.calls.turn(urgency):
            with self.calling(Call.STATUS):
                reading = _checked(await self.adapter.status(remote))
        if reading.outputs is not None:
            return reading
        async with self.account.calls.turn(min(urgency, Urgency.FIRST)):
            with self.calling(Call.RESULT):
                return _checked(await self.adapter.result(remote))

    async def cancel(self, remote: Remote, urgency: Urgency) -> Reading | None:
        async with self.account.calls.turn(urgency):
            # Read within the cancel's own turn, so that no wait comes between the two calls.
            destructive = self.adapter.cancels is Cancels.DESTRUCTIVE
            if destructive and (reading := await self.read(remote, Urgency.NOW)).ended:
                return reading
            with self.calling(Call.CANCEL):
                return await self.adapter.cancel(remote)

    @contextmanager
    def calling(self, call: Call) -> Iterator[None]:
        """Counts a call, and turns whatever an adapter raises into `CallFailed`."""
        started = time.monotonic()
        try:
            yield
        except JobFailure:
            self._count(call, Result.REFUSED, started)
            raise
        except Exception as error:
            failure = CallFailed.caught(error)
            self._count(call, failure.result, started)
            self._heed(call, failure, type(error).__name__)
            raise failure from None
        self._count(call, Result.OK, started)

    def _count(self, call: Call, result: Result, started: float) -> None:
        self.metrics.calls.labels(self.name, call, result).inc()
        self.metrics.call_seconds.labels(self.name, call).observe(time.monotonic() - started)

    def _heed(self, call: Call, failure: CallFailed, error: str) -> None:
        log.warning(
            "provider_call_failed",
            provider=self.name,
            call=call,
            result=failure.result,
            status=failure.status,
            error=error,
        )
        if call is not Call.DOWNLOAD:
            self.account.heed(call, failure)
        if failure.result is Result.UNREADABLE:
            self.metrics.adapter_errors.labels(self.name).inc()
        if isinstance(failure, UnknownState):
            self.metrics.unknown_states.labels(self.name).inc()


def _checked(reading: Reading) -> Reading:
    progress = reading.progress
    usable = isinstance(progress, int | float) and math.isfinite(progress) and 0 <= progress <= 1
    return reading if usable else reading._replace(progress=None)
