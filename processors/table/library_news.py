"""What the library is told of a job's files, in the transaction that changes the job."""

from collections.abc import Iterator, Sequence

from processors.lifecycle.family import Change
from schemas.base import OPERATOR
from schemas.emissions import PipelinePublication
from schemas.job_files import concerns_library, job_files, set_files
from schemas.library_inputs import JobFiles, WorkStopped, key_of
from schemas.states import State
from schemas.stored.job import Job
from schemas.topics import Topic
from streams.table.logic import Transaction

News = Sequence[JobFiles | WorkStopped]


def news_of(change: Change) -> News:
    """When it begins, when it ends, and when work that outlasted it has stopped."""
    old, new = change.before, change.after
    if type(new) is not Job:
        return ()
    if type(old) is not Job:
        return job_files(new) if concerns_library(new) else ()
    if not new.ended:
        return ()
    stopped = old.cancel_unconfirmed and not new.cancel_unconfirmed
    if new.deleted:
        return [WorkStopped(ref=new.ref)] if stopped else ()
    if not ((stopped or not old.ended) and concerns_library(new)):
        return ()
    return [*_published_steps(change), job_files(new)[-1], *_abandoned_parts(new)]


def tell_library(news: News, job_id: str, transaction: Transaction) -> None:
    for record in news:
        value = record.model_dump_json(exclude_none=True).encode()
        transaction.send(Topic.PUBLICATIONS, key_of(record) or job_id, value, ())


def _abandoned_parts(job: Job) -> list[WorkStopped]:
    """No worker may hold the job when its last part stops, so the library removes their files."""
    if not job.parts or job.state is State.SUCCEEDED or job.cancel_unconfirmed:
        return []
    return [WorkStopped(ref=job.ref, kept_for=job.account or OPERATOR)]


def _published_steps(change: Change) -> Iterator[JobFiles]:
    """They are told first, so that the ended pipeline never looks as if it published nothing."""
    for sent, _ in change.emitted:
        if isinstance(sent, PipelinePublication):
            for slot, made in sent.sets.items():
                yield from set_files(sent.account, sent.asset, slot, made)
