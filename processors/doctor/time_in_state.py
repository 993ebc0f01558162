"""How long recent jobs have spent in each state."""

from collections.abc import Mapping, Sequence
from functools import partial

from processors.doctor.case import Case, count, percentile
from schemas.operating import StateTime, TimeInState
from schemas.states import OPEN_STATES, State


def time_in_state(cases: Mapping[str, Sequence[Case]], window_seconds: float) -> TimeInState:
    return TimeInState(
        window_seconds=window_seconds,
        jobs=sum(map(count, cases.values())),
        states=[
            _summary(workflow, state, been_there)
            for workflow in cases
            for state in OPEN_STATES
            if (been_there := [case for case in cases[workflow] if state in case.stays])
        ],
    )


def _summary(workflow: str, state: State, cases: Sequence[Case]) -> StateTime:
    seconds = partial(Case.seconds_in, state=state)
    return StateTime(
        workflow=workflow,
        state=state,
        jobs=count(cases),
        median_seconds=percentile(cases, 0.5, seconds),
        p95_seconds=percentile(cases, 0.95, seconds),
        max_seconds=max(map(seconds, cases)),
    )
