"""Any order of events and times, against promises P1 to P5."""

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from processors.lifecycle.decide import due_of
from schemas.base import to_datetime
from schemas.emissions import DeadlineExpired, StartCommand, Transition
from schemas.internal import Claim, Release, Submitted, Verdict, WorkerLost
from schemas.stored.job import Job
from tests.lifecycle.story import DAY, PICTURE, Story, millis, names

DEADLINE = 20
LEASE = 3
# The stories begin at noon. One window opens before the deadline, and the other after it.
WINDOWS = [{"start": start, "end": "13:00"} for start in ("12:00:10", "12:00:30")]
RANK = {"queued": 0, "running": 1, "validating": 2, "succeeded": 3, "failed": 3, "cancelled": 3}

# Events reach `decide` in any order of their own times. Only timers are bound: one fires
# when everything before it has been applied, so no later event is older than it.
ahead = st.sampled_from([0.001, 1, 5, DEADLINE - 0.001, DEADLINE, DEADLINE + 0.001, 45])
attempts = st.sampled_from([None, 1, 2])


class AnyOrder(RuleBasedStateMachine):
    @initialize(
        workflow=st.sampled_from(["tracked", "gated", "watched", "paid", *["draft_preview"] * 2]),
        upload_first=st.booleans(),
        window=st.sampled_from([False, False, *WINDOWS]),
        enforced=st.sampled_from([True, True, False]),
    )
    def begin(self, workflow, upload_first, window, enforced):
        policy = {"off_peak": window, "enforce_percent": 100 * enforced}
        self.story, self.workflow = Story({"workflows": {workflow: policy}}), workflow
        self.enforced = enforced
        self.applied_until = self.now = 0
        self.uploaded_at = None
        self.successes = []
        self.reported = False
        self.steps = []
        if upload_first:
            self.upload(0, "a")

    def at(self, later):
        at = round(self.applied_until + later, 3)
        self.now = max(self.now, at)
        return at

    @rule(later=ahead, source=st.sampled_from("ab"))
    def upload(self, later, source):
        at = self.at(later)
        self.uploaded_at = at if self.uploaded_at is None else self.uploaded_at
        fields = {"source": source, "deadline_seconds": DEADLINE}
        self.steps.append(self.story.upload(self.workflow, at, self.now, **fields))

    @rule(
        later=ahead,
        state=st.sampled_from([*RANK, "succeeded", "dreaming"]),
        attempt=attempts,
        sequence=st.sampled_from([None, 0, 1]),
    )
    def status(self, later, state, attempt, sequence):
        at = self.at(later)
        fields = {"attempt": attempt, "sequence": sequence, "outputs": PICTURE}
        emitted = self.story.status(state, at, self.now, **fields)
        self.steps.append(emitted)
        self.reported = True
        if state == "succeeded":
            is_plain = attempt is None and sequence is None and "overflow" not in names(emitted)
            self.successes.append((at, is_plain and self.uploaded_at is not None))

    @rule(later=ahead)
    def cancel(self, later):
        self.steps.append(self.story.cancel(self.at(later)))

    @rule(later=ahead, passed=st.booleans(), attempt=st.sampled_from([1, 2]))
    def verdict(self, later, passed, attempt):
        answer = {"outputs": PICTURE} if passed else {"code": "output_corrupt"}
        self.steps.append(self.story.internal(Verdict, self.at(later), attempt=attempt, **answer))

    @rule(
        later=ahead,
        kind=st.sampled_from([Claim, Claim, Release, WorkerLost, Submitted]),
        attempt=st.sampled_from([1, 1, 2, 3]),
        token=st.sampled_from("tu"),
    )
    def built_in_executor(self, later, kind, attempt, token):
        before = self.story.row
        fields = {"attempt": attempt, "token": token, "remote_id": "r", "lease_seconds": LEASE}
        fields["gate"] = isinstance(before, Job) and before.awaits_gate
        at = self.at(later)
        self.steps.append(self.story.event(kind(job_id="job", **fields), at, self.now))
        if isinstance(before, Job):
            self.one_holder(before, self.story.row, kind, token)

    def one_holder(self, before, after, kind, token):
        if before.lease and token != before.lease.holder:
            assert after.lease == before.lease, "a lease was taken from its holder"
        elif after.lease and not before.lease:
            assert before.started and not before.ended, "a lease was granted with no work to do"
            assert after.lease.until >= millis(self.now + LEASE)
        if before.claim and (token != before.claim or before.remote_id):
            assert after.claim == before.claim, "a claim was taken from its holder"
        elif kind is Release:
            assert (after.claim, after.attempt) == (None, before.attempt)
        elif kind is Claim and after.claim != before.claim:
            assert before.started, "a job was claimed before its start"

    @precondition(lambda self: isinstance(self.story.row, Job))
    @rule(token=st.sampled_from("tu"), silence=st.sampled_from([0, LEASE - 1, LEASE, 2 * LEASE]))
    def a_worker_claims_and_falls_silent(self, token, silence):
        """While the table keeps up, so that the lease ends on time."""
        self.time_passes(self.now - self.applied_until)
        self.built_in_executor(0.001, Claim, self.story.row.attempt, token)
        self.time_passes(0.001)
        lease = self.story.row.lease
        for _ in range(silence):
            self.time_passes(1)
        if lease and silence > LEASE and lease.holder == token:
            assert self.story.row.lease is None, "a silent holder kept its lease"

    @rule(later=ahead)
    def time_passes(self, later):
        before, self.applied_until = self.story.row, self.at(later)
        emitted = self.story.until(self.applied_until, self.now)
        self.steps.append(emitted)
        row = self.story.row
        if isinstance(before, Job) and isinstance(row, Job) and not before.held:
            self.only_watched_silence_costs_an_attempt(before, row)
        if row is not None and (due := due_of(row, self.story.catalog)):
            assert due > millis(self.applied_until), "a timer was left due"
        for expired in (each for each in emitted if isinstance(each, DeadlineExpired)):
            assert self.applied_until >= round(self.uploaded_at + DEADLINE, 3), "P3: fired early"
            assert expired.deadline_at.timestamp() * 1000 <= millis(self.applied_until)

    def only_watched_silence_costs_an_attempt(self, before, after):
        if after.attempt > before.attempt or (after.code == "worker_lost" and not before.ended):
            assert self.workflow == "draft_preview" and not before.awaits_gate
            assert before.heard_at + LEASE * 1000 <= millis(self.applied_until)
            usual = 1000 + 2 * before.lease.late
            assert millis(self.now) - before.lease.until <= usual, "our outage cost an attempt"

    @invariant()
    def a_cancel_of_ours_is_open_only_while_a_worker_holds_the_job(self):
        row = self.story.row
        if isinstance(row, Job) and row.ended and row.is_leased and not row.remote_id:
            assert bool(row.lease) == row.cancel_unconfirmed

    @invariant()
    def p1_one_job_and_one_start_an_attempt(self):
        assert self.story.states.count("queued") == (self.uploaded_at is not None)
        started = [each.attempt for each in self.story.of(StartCommand)]
        assert started == sorted(set(started))
        assert self.workflow == "draft_preview" or len(started) <= 1

    @invariant()
    def a_held_job_starts_only_in_its_window(self):
        row = self.story.row
        if isinstance(row, Job) and row.not_before and not self.reported:
            assert not self.story.of(StartCommand) or millis(self.now) >= row.not_before

    @invariant()
    def p2_state_only_moves_forward(self):
        moves = self.story.of(Transition)
        assert [each.number for each in moves] == list(range(1, len(moves) + 1))
        assert [each.from_ for each in moves[1:]] == [each.to for each in moves[:-1]]
        ranks = [RANK[each.to] for each in moves]
        assert ranks == sorted(set(ranks))
        assert [each.at for each in moves] == sorted(each.at for each in moves)

    @invariant()
    def p4_a_timeout_comes_with_its_cancel(self):
        for emitted in self.steps[-1:]:
            timed_out = any(getattr(each, "code", None) == "client_deadline" for each in emitted)
            expired = [each for each in emitted if isinstance(each, DeadlineExpired)]
            assert timed_out == any(each.enforced for each in expired)
            if timed_out and not self.enforced:
                grace_ends = self.story.row.deadline_at + 7 * DAY * 1000
                assert expired[-1].deadline_at >= to_datetime(grace_ends)
            if timed_out and (self.workflow == "watched" or self.story.of(StartCommand)):
                assert "cancel" in names(emitted)

    @invariant()
    def p5_a_result_counts_only_if_it_came_by_the_deadline(self):
        row = self.story.row
        if not isinstance(row, Job):
            return
        on_time = [plain for at, plain in self.successes if millis(at) <= row.deadline_at]
        counted = row.state == "succeeded" or row.gate_deadline_at is not None
        if counted:
            assert on_time or row.overdue
        elif any(on_time):
            assert row.ended
            assert row.code != "client_deadline"

    def teardown(self):
        if getattr(self, "uploaded_at", None) is not None:
            self.time_passes(self.now + 100)
            if not self.enforced:
                self.time_passes(8 * DAY)
            assert self.story.row.ended, "P3: the job never ended"
            assert self.story.row.held == ()


AnyOrder.TestCase.settings = settings(
    max_examples=300, stateful_step_count=14, derandomize=True, deadline=None, database=None
)
TestAnyOrder = AnyOrder.TestCase
