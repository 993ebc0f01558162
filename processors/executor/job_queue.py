"""Which waiting job goes next (P10). It has no I/O and no clock.

The highest priority goes first, its accounts take turns, and each account's oldest job goes first.
But a job that is short of time is passed over for one that has plenty. Under overload the oldest
job is always about to expire, and starting it would waste the slot.
"""

from bisect import bisect_left, insort
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from itertools import count, islice
from operator import attrgetter
from typing import Self

from processors.executor.estimates import Estimates
from processors.lifecycle.timers import is_enforced
from schemas.base import Millis
from schemas.catalog import Catalog
from schemas.off_peak import OffPeak
from schemas.stored.job import Job

_RANKS = {"interactive": 0, "normal": 1, "background": 2}
_ARRIVAL = attrgetter("since", "number")


@dataclass(eq=False, slots=True)
class Ticket:
    """A job's place in a queue."""

    job: Job
    since: Millis
    deadline: Millis | None
    """None if nothing will cut the work short."""
    window: OffPeak | None = None
    limited: str | None = None
    """The workflow whose `max_running` it counts towards."""
    number: int = field(default_factory=count().__next__)

    @classmethod
    def of(cls, job: Job, catalog: Catalog) -> Self:
        # A job that we already hold is never passed over: nobody else can take it.
        may_be_cut = not (job.lease or job.overdue) and is_enforced(job, catalog)
        if job.awaits_gate:
            return cls(job, job.entered_at, job.gate_deadline_at if may_be_cut else None)
        deadline = job.deadline_at if may_be_cut else None
        limited = job.workflow if catalog.max_running(job.workflow) else None
        return cls(job, job.uploaded_at, deadline, job.policy.off_peak, limited)

    @property
    def kind(self) -> Hashable:
        return self.job.workflow, self.job.operation


_Group = tuple[int, OffPeak | None, str | None]


class _Accounts(OrderedDict[str | None, list[Ticket]]):
    """In the order of their turns, each with its oldest ticket first."""

    served_last: Ticket | None = None


class JobQueue:
    def __init__(self) -> None:
        self.estimates = Estimates()
        self._groups: dict[_Group, _Accounts] = {}
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def add(self, ticket: Ticket) -> None:
        accounts = self._groups.setdefault(_group_of(ticket), _Accounts())
        insort(accounts.setdefault(ticket.job.account, []), ticket, key=_ARRIVAL)
        self._length += 1

    def remove(self, ticket: Ticket) -> None:
        accounts = self._groups[_group_of(ticket)]
        tickets = accounts[ticket.job.account]
        del tickets[bisect_left(tickets, _ARRIVAL(ticket), key=_ARRIVAL)]
        self._length -= 1
        if not tickets:
            del accounts[ticket.job.account]

    def take(self, ticket: Ticket) -> None:
        """Remove a ticket that has had its account's turn."""
        self.remove(ticket)
        group = _group_of(ticket)
        # To the back, so that equal priorities with different windows take turns.
        self._groups[group] = self._groups.pop(group)
        self._groups[group].served_last = ticket

    def backlog(self, ticket: Ticket) -> int:
        """How many like it its account has waiting."""
        return len(self._groups[_group_of(ticket)].get(ticket.job.account, ()))

    def peek(
        self, now: Millis, skip: int = 0, is_full: Callable[[str], bool] = lambda _: False
    ) -> Ticket | None:
        """The ticket to start now. `skip` leaves that many to others who choose at this moment."""
        for rank in _RANKS.values():
            groups = [
                accounts
                for (its_rank, window, limited), accounts in self._groups.items()
                if its_rank == rank and accounts and (window is None or window.is_open(now))
                if not (limited and is_full(limited))
            ]
            if first := list(islice(self._with_ample_time(groups, now), skip + 1)):
                return first[skip % len(first)]
            if last_chance := self._with_most_time(groups, now):
                return last_chance
        return None

    def _with_ample_time(self, groups: list[_Accounts], now: Millis) -> Iterator[Ticket]:
        for accounts in groups:
            # Only now does that account go to the back, behind any that has come meanwhile.
            served, accounts.served_last = accounts.served_last, None
            if served and served.job.account in accounts:
                accounts.move_to_end(served.job.account)
            for account, tickets in accounts.items():
                for ticket in tickets:
                    estimate, deadline = self.estimates.of(ticket.kind, account), ticket.deadline
                    if not deadline or deadline - now >= estimate.ample(deadline - ticket.since):
                        yield ticket

    def _with_most_time(self, groups: list[_Accounts], now: Millis) -> Ticket | None:
        """A slot that would stand idle loses nothing by trying a job that has a chance."""
        possible = (
            ticket
            for accounts in groups
            for account, tickets in accounts.items()
            for ticket in tickets
            if (deadline := ticket.deadline)
            and deadline - now
            > self.estimates.of(ticket.kind, account).least(deadline - ticket.since)
        )
        return max(possible, key=attrgetter("deadline"), default=None)


def _group_of(ticket: Ticket) -> _Group:
    return _RANKS[ticket.job.policy.priority], ticket.window, ticket.limited
