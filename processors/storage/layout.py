"""The folders under the storage URL."""

from schemas.base import OPERATOR
from schemas.stored.job import Job

SOURCES = "sources/"
"""`<account>/<sha256>.<ext>`: originals. Never changed."""

OUTPUTS = "outputs/"
"""`<job>_<upload time>/<attempt>/`: where executors write. See `Job.output_prefix`."""

APPROVED = "approved/"
"""`<account>/<job>_<upload time>/<sha256>.<ext>`: the gate's copies of what it passed, and
beside a playlist the files that it refers to."""

RESUMABLE = ("uploads/open/", "uploads/done/")
"""`<account>/<id>`: the parts of resumable uploads, and what each finished one became."""

INCOMING = ".incoming"
"""Local files that are still being written. They have no location."""


def approved_folder(job: Job) -> str:
    """No two jobs share one, so removing a job's files never takes another's.

    A part has no files of its own, and keeps them in its parent's.
    """
    ref = job.part.folder.removeprefix(OUTPUTS).rstrip("/") if job.part else job.ref
    return f"{APPROVED}{job.account or OPERATOR}/{ref}/"
