"""Events that a row keeps until it is known what they apply to."""

from processors.lifecycle.arrivals import Arrival, Emitted, rejected
from schemas.emissions import Reason
from schemas.events import Cancel, Status
from schemas.internal import Verdict
from schemas.states import State, read_state
from schemas.stored.job import HeldEvent

MAX_REPEATS = 16


def held_from(arrival: Arrival) -> HeldEvent | None:
    """None for an event that cannot end a job, and so has nothing to wait for."""
    event, at, origin, traceparent = arrival.event, arrival.at, arrival.origin, arrival.traceparent
    match event:
        case Status():
            state = read_state(event.state)
            outputs = event.outputs if state in (State.VALIDATING, State.SUCCEEDED) else None
            status = event.model_copy(update={"state": str(state), "outputs": outputs})
            return HeldEvent(at, origin, traceparent, status=status)
        case Cancel():
            return HeldEvent(at, origin, traceparent, cancel=event)
        case Verdict():
            return HeldEvent(at, origin, traceparent, verdict=event)
    return None


def arrival_of(held: HeldEvent) -> Arrival:
    event = held.status or held.cancel or held.verdict
    assert event is not None
    return Arrival(event, held.at, held.origin, held.traceparent)


def has_room(already: tuple[HeldEvent, ...], new: HeldEvent) -> bool:
    """The first of each kind is always kept, so no flood of heartbeats crowds out a result."""
    if all(_kind(each) != _kind(new) for each in already):
        return True
    is_large = new.verdict or (new.status and (new.status.outputs or new.status.result))
    return len(already) < MAX_REPEATS and not is_large


def overflow(arrival: Arrival) -> Emitted:
    return rejected(arrival, Reason.OVERFLOW, "an event of this kind is already being held")


def _kind(held: HeldEvent) -> tuple[str, bool] | bool:
    return (held.status.state, bool(held.status.outputs)) if held.status else bool(held.cancel)
