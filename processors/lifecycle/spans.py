"""A span for each transition, made once it is committed."""

from collections.abc import Sequence

from processors.lifecycle.table import Outcome
from schemas.emissions import Transition
from streams.tracing import exporting, span


def trace(outcomes: Sequence[Outcome]) -> None:
    if not exporting():
        return
    for _, emitted in outcomes:
        for emission, traceparent in emitted:
            if type(emission) is Transition:
                with span("transition", traceparent, emission.job_id, to=emission.to.value):
                    pass
