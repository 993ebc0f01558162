"""Jobs that keep coming while something fails."""

import contextlib
import itertools
import threading

from tests.support import wait_for
from tests.table.jobs import status, upload


def send_jobs(table, job_ids):
    table.publish_many("uploads", [upload(job_id) for job_id in job_ids * 2])
    for state in ("running", "succeeded"):
        table.publish_many("status", [status(job_id, state) for job_id in job_ids])


@contextlib.contextmanager
def traffic(table):
    """Jobs keep coming until the block ends. Yields their ids."""
    job_ids, done = [], threading.Event()

    def send():
        for round_number in itertools.count():
            job_ids.extend(more := [f"job-{round_number}-{n}" for n in range(10)])
            send_jobs(table, more)
            if done.wait(0.02):
                return

    sender = threading.Thread(target=send)
    sender.start()
    try:
        yield job_ids
    finally:
        done.set()
        sender.join()


def wait_for_work(process):
    def handled():
        return process.metric("onetake_duplicate_uploads_total")

    before = handled()
    wait_for(lambda: handled() > before + 20, "the process to handle events")
