"""What another deadline would have done to the same jobs."""

from collections.abc import Sequence

from processors.doctor.case import Case, count
from schemas.operating import WhatIf


def what_if(cases: Sequence[Case], deadline_seconds: float) -> WhatIf:
    answers = [(case, _would_be_cut(case, deadline_seconds)) for case in cases]
    known = count(case for case, answer in answers if answer is not None)
    cut = [case for case, answer in answers if answer]
    return WhatIf(
        deadline_seconds=deadline_seconds,
        jobs=known,
        cut=count(cut),
        cut_share=count(cut) / known if known else None,
        successes_lost=count(case for case in cut if case.succeeded),
        unknown=count(cases) - known,
    )


def _would_be_cut(case: Case, deadline_seconds: float) -> bool | None:
    """A deadline is met when the executor reports, so the gate's time is not in it."""
    if case.finished_at is not None:
        return case.since_upload(case.finished_at) > deadline_seconds
    if case.seconds >= deadline_seconds:
        return True
    cancelled_on_request = case.job.ended and not case.timed_out
    return False if cancelled_on_request else None
