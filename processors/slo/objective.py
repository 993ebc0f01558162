"""Which endings count for a workflow's SLO, which against it, and which not at all."""

from enum import StrEnum, auto

from schemas.codes import INPUT_MESSAGES, REFUSAL_MESSAGES, Code
from schemas.policies import Slo
from schemas.states import State

REQUEST_AT_FAULT = frozenset((*REFUSAL_MESSAGES, *INPUT_MESSAGES, Code.CONTENT_FILTERED))


class SloResult(StrEnum):
    MET = auto()
    MISSED = auto()


def judge(
    slo: Slo, ending: State, code: str | None, seconds: float, *, stalled: bool
) -> SloResult | None:
    """For a job that ended before its deadline or at it. None leaves the job out of the SLO."""
    if ending is State.SUCCEEDED:
        late = slo.within_seconds is not None and seconds > slo.within_seconds
        return SloResult.MISSED if late else SloResult.MET
    if ending is State.FAILED:
        return None if code in REQUEST_AT_FAULT else SloResult.MISSED
    # Cancelling a stuck job by hand must not make the figures look better than waiting would.
    return SloResult.MISSED if stalled or code == Code.CLIENT_DEADLINE else None
