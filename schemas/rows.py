"""How rows are laid out in the state topic, for the table and for everything that follows it."""

from collections.abc import Iterable, Mapping

from pydantic import TypeAdapter

from schemas.job import Early, Job, Terms
from schemas.policies import is_external

# A job id cannot hold a slash, so a key with one is never a job's.
TERMS_KEY = "terms/"

WORK_HEADER = "work"
"""Names the built-in executor that has something to do for a row. Others need not parse it."""
GATE = "/gate"

_JOB = TypeAdapter(Job)
_EARLY = TypeAdapter(Early)
_EARLY_START = b'{"v":1,"kind":"early"'


def dump_row(row: Job | Early) -> bytes:
    if isinstance(row, Early):
        return _EARLY.dump_json(row, exclude_none=True)
    return _JOB.serializer.to_json(row, exclude_defaults=True)


def load_row(value: bytes, terms: Mapping[str, Terms]) -> Job | Early:
    """`terms` is by id. Each terms record comes before the first row that names it."""
    if value.startswith(_EARLY_START):
        return _EARLY.validate_json(value)
    job: Job = _JOB.validator.validate_json(value, context=terms)
    return job


def dump_terms(terms: Terms) -> bytes:
    return terms.model_dump_json(by_alias=True).encode()


def load_terms(value: bytes) -> Terms:
    return Terms.model_validate_json(value)


def work_for(job: Job) -> str | None:
    """`GATE`, `local` or a provider's name: who must act on this row, if it is one of ours."""
    if job.awaits_gate:
        return GATE
    busy = job.cancel_unconfirmed if job.ended else job.started
    return job.executor if busy and not is_external(job.executor) else None


def work_in(headers: Iterable[tuple[str, bytes | None]]) -> str | None:
    return next((value.decode() for name, value in headers if name == WORK_HEADER and value), None)
