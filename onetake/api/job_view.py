"""A job's row, as its account or the operator is shown it."""

import re
from collections.abc import Iterable
from itertools import zip_longest
from typing import Any

from onetake.api.callers import Identity
from onetake.api.locations import original_view, shown
from onetake.api.step_views import step_views
from processors.index.reader import Indexed
from processors.storage.layout import APPROVED, OUTPUTS, SOURCES
from processors.storage.links import Links, media_format, refers_to_others
from schemas.asset_events import cache_tag
from schemas.base import OPERATOR, to_datetime
from schemas.codes import message_for
from schemas.events import Output
from schemas.library import ApprovedSet, AssetRow, Slot
from schemas.locations import hidden
from schemas.notices import Notice
from schemas.states import State
from schemas.stored.job import Cancellation, Job
from schemas.views import (
    HELD_MESSAGE,
    NO_WORKER_MESSAGE,
    CancellationView,
    JobEvent,
    JobView,
    NoticeView,
    OriginalView,
    OutputView,
    PartsView,
    StateEntered,
)

_VIEW_FIELDS = JobView.model_fields.keys()
_STOPPED_WITH_PARENT = "This was stopped, because the job that it belongs to has ended."
_STATES = {state.value for state in State}
_WITH_LOGIN = re.compile(r"https?://[^/?#]*@")
_PICTURES = ("avif", "webp", "jpeg", "png")


def job_view(indexed: Indexed, caller: Identity, links: Links) -> JobView:
    job = indexed.job
    outputs = _outputs(indexed, caller, links, published=bool(job.slots))
    paths = {child.job_id: path for path, _, child in job.made_by_steps()}
    for step in (each for each in indexed.steps if not each.job.policy.intermediate):
        path = paths[step.job.job_id]
        made = _outputs(step, caller, links, published=bool(job.slots) and path in job.policy.slots)
        outputs += (each.model_copy(update={"step": path}) for each in made)
    links = links.of_job(job.ref)
    originals = [original_view(source, caller, links) for source in job.sources]
    if job.policy.reads_intermediate and not caller.is_operator:
        originals = [OriginalView(source=hidden(source), url=None) for source in job.sources]
    sources = tuple(each.source for each in originals)
    view: dict[str, Any] = dict(  # noqa: C408
        revision=indexed.revision,
        message=_message(job),
        notices=[
            NoticeView(code=notice.code, message=_naming_its_file(notice, job))
            for notice in job.notices
            if notice.code != job.code
        ],
        source_at_fault=fault.source if (fault := _fault(job)) else None,
        stalled=job.stalled and not job.ended,
        options=job.options or {},
        capability_version=job.policy.capability_version,
        uploaded_at=to_datetime(job.uploaded_at),
        last_heard_at=to_datetime(job.heard_at) if job.heard_at else None,
        not_before=to_datetime(job.not_before) if job.not_before else None,
        deadline_at=to_datetime(job.deadline_at),
        cancellation=_cancellation(job.cancellation) if job.cancellation else None,
        history=_history(job),
        events=[
            JobEvent(at=to_datetime(each.at), what=each.what, detail=each.detail)
            for each in job.history
            if each.what not in _STATES and (caller.is_operator or each.what != "note")
        ],
        outputs=outputs,
        srcset=srcsets(outputs),
        source=sources[0] if isinstance(job.source, str) else sources or None,
        derived_from=originals,
        parent=job.parent.job_id if job.parent else None,
        name_in_parent=job.parent.name if job.parent else None,
        part=job.part.index if job.part else None,
        steps=step_views(job),
        parts=PartsView(**dict(job.parts)) if job.parts else None,
    )
    # The view's other fields are the row's, under the same names.
    return JobView(**view, **{name: getattr(job, name) for name in _VIEW_FIELDS - view.keys()})


def _outputs(
    indexed: Indexed, caller: Identity, links: Links, *, published: bool
) -> list[OutputView]:
    job, entry = indexed.job, indexed.entry
    # Until the job succeeds, its outputs are unchecked, so they are not shown.
    if job.state is not State.SUCCEEDED or (entry and (entry.expired or entry.deleted_at)):
        return []
    # It may be larger and finer than anything that the account is offered.
    if job.policy.intermediate and not caller.is_operator:
        return []
    is_public = job.policy.visibility == "public" and not (entry and entry.unpublished_at)
    if job.asset and is_public and (published or (entry and entry.slot)):
        links = links.of_job(job.ref, cache_tag(job.account or OPERATOR, job.asset), since=0)
    else:
        links = links.of_job(job.ref)
    return [_output(job, output, caller, links) for output in job.outputs]


def set_links(links: Links, row: AssetRow, slot: Slot, made: ApprovedSet) -> Links:
    return links.of_job(made.ref, cache_tag(row.account, row.asset), slot.links_since(made))


def output_view(
    output: Output, url: str | None, caller: Identity, links: Links, *, reusable: bool = False
) -> OutputView:
    location = shown(output.location, caller, links)
    fields = dict(output) | {"location": location}
    is_one_file = not refers_to_others(output)
    return OutputView(**fields, url=url, source=location if is_one_file and reusable else None)


def srcsets(outputs: Iterable[OutputView]) -> dict[str, str]:
    candidates: dict[str, list[str]] = {}
    for output in sorted(outputs, key=lambda output: output.width or 0):
        if output.format in _PICTURES and output.url and output.width:
            candidates.setdefault(output.format, []).append(f"{output.url} {output.width}w")
    return {name: ", ".join(each) for name, each in candidates.items()}


def _output(job: Job, output: Output, caller: Identity, links: Links) -> OutputView:
    location = output.location
    if not _may_fetch(job, location, caller, links):
        # An executor's own link is how it hands the file over, but a password in it is not.
        on_the_web = location.startswith(("https://", "http://"))
        safe = caller.is_operator or not _WITH_LOGIN.match(location)
        return output_view(output, location if on_the_web and safe else None, caller, links)
    url = links.output(output)
    reusable = job.policy.gated and media_format(location) not in _PICTURES
    return output_view(output, url, caller, links, reusable=reusable)


def _may_fetch(job: Job, location: str, caller: Identity, links: Links) -> bool:
    """A producer or an unchecked executor can name any file, even another account's."""
    account = job.account or OPERATOR
    own = (f"{SOURCES}{account}/", f"{APPROVED}{account}/", job.outputs_folder)
    reused = [f"{OUTPUTS}{job.reuses}/"] if job.reuses else []
    key = links.key(location)
    return key is not None and (caller.is_operator or key.startswith((*own, *reused)))


def _message(job: Job) -> str:
    if job.state is State.QUEUED and job.not_before and not job.started:
        return HELD_MESSAGE
    if job.never_got_a_worker:
        return NO_WORKER_MESSAGE
    if job.parent and job.cancellation and job.cancellation.requested_by == "parent":
        return _STOPPED_WITH_PARENT
    fault = _fault(job)
    return _naming_its_file(fault, job) if fault else message_for(job.state, job.code)


def _fault(job: Job) -> Notice | None:
    return next((notice for notice in job.notices if notice.code == job.code), None)


def _naming_its_file(notice: Notice, job: Job) -> str:
    if notice.source is None:
        return notice.message
    if len(job.filenames) == len(job.sources) > notice.source:
        return f"{job.filenames[notice.source]}: {notice.message}"
    several = len(job.sources) > 1
    return f"File {notice.source + 1}: {notice.message}" if several else notice.message


def _history(job: Job) -> list[StateEntered]:
    steps = [step for step in job.history if step.what in _STATES]
    return [
        StateEntered(
            state=State(step.what),
            at=to_datetime(step.at),
            seconds=(left.at - step.at) / 1000 if left else None,
        )
        for step, left in zip_longest(steps, steps[1:])
    ]


def _cancellation(cancellation: Cancellation) -> CancellationView:
    return CancellationView(
        state=cancellation.state,
        requested_at=to_datetime(cancellation.requested_at),
        requested_by=cancellation.requested_by,
        commands_sent=cancellation.commands_sent,
        settled_at=to_datetime(cancellation.settled_at) if cancellation.settled_at else None,
    )
