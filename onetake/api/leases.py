"""A pull worker's lease, as the API names it and as far as it reaches."""

import re
from dataclasses import fields
from typing import NamedTuple

from onetake.api.callers import Identity
from onetake.api.problems import Problem, refusal
from onetake.api.services import Services
from processors.lifecycle.update import start_command
from processors.pools.pools import pool_of
from processors.storage import Storage
from schemas.base import ID_PATTERN, digest
from schemas.emissions import StartCommand
from schemas.events import Status
from schemas.pools import LeasedJob, LeaseStatus
from schemas.stored.job import Job
from schemas.views import FieldProblem

LEASE_ID_PATTERN = r"^[0-9a-f]{32}\." + ID_PATTERN.removeprefix("^")
"""The holder's secret and the job's id, so that any process finds the row."""

_EXTENSION = re.compile(r"\.[A-Za-z0-9]{1,8}$")


class Held(NamedTuple):
    job: Job
    holder: str

    @property
    def folder(self) -> str:
        """Its own, since an attempt that was given back has more than one holder."""
        return f"{self.job.outputs_folder}{self.job.attempt}/{digest(self.holder.encode())}/"


def require_pool(caller: Identity, pool: str) -> None:
    if caller.pool not in (None, pool):
        raise Problem(403, "other_pool", f"This token is for the pool {caller.pool}.")


async def find(api: Services, lease_id: str, caller: Identity | None = None) -> Held:
    holder, _, job_id = lease_id.partition(".")
    job = await api.pools.surely_held_by(job_id, holder)
    if job is None:
        raise Problem(409, "lease_lost", "This lease is over. Stop the work, and report nothing.")
    if caller:
        require_pool(caller, pool_of(job))
    return Held(job, holder)


async def find_open(api: Services, lease_id: str, caller: Identity | None = None) -> Held:
    held = await find(api, lease_id, caller)
    if held.job.ended:
        raise Problem(409, "job_cancelled", "Stop the work, and report `cancelled`.")
    return held


def leased_job(held: Held, storage: Storage, base_url: str) -> LeasedJob:
    job, lease_id = held.job, f"{held.holder}.{held.job.job_id}"
    start = start_command(job)
    command = {each.name: getattr(start, each.name) for each in fields(StartCommand)}
    command["output_prefix"] = storage.location(held.folder)
    return LeasedJob(
        **command,
        lease_id=lease_id,
        heartbeat_seconds=job.policy.heartbeat_seconds or 0,
        source_urls=[
            f"{base_url}/v1/leases/{lease_id}/sources/{name}" for name in source_names(job)
        ],
    )


def source_names(job: Job) -> list[str]:
    """Each one's number, with its extension, by which many programs choose how to read it."""
    extensions = (_EXTENSION.search(source.partition("?")[0]) for source in job.sources)
    return [f"{number}{found[0] if found else ''}" for number, found in enumerate(extensions)]


def status_of(held: Held, said: LeaseStatus, storage: Storage) -> Status:
    """Any other location would have the gate copy, and publish, a file that is not the job's."""
    for number, output in enumerate(said.outputs or ()):
        location = output.location
        if not (storage.contains(location) and storage.key(location).startswith(held.folder)):
            message = "Give the `location` of a file that was stored under this lease."
            field = f"outputs.{number}.location"
            raise refusal([FieldProblem(field=field, code="output_not_allowed", message=message)])
    ours = {"job_id": held.job.job_id, "attempt": held.job.attempt, "holder": held.holder}
    return Status.model_validate(dict(said) | ours)
