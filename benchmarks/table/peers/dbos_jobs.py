"""The same lifecycle on DBOS: a durable workflow for each job, which its events are sent to.

Arguments: the database's URL, the jobs in a run, and the number of runs. Prints each run's jobs
a second. A job's history is its workflow's result. It publishes no transitions and no commands.
"""

import asyncio
import gc
import json
import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from threading import Barrier

from dbos import DBOS, SendMessage, SetWorkflowID

from benchmarks import workload
from benchmarks.workload import CONFIG, HISTORY

PROCESSES = 2
THREADS = 8
OPEN_JOBS = 20
"""In each process. Hundreds cost it more for each job."""
WARM_UP_JOBS = 20
DEADLINE_SECONDS = CONFIG["workflows"]["bench"]["deadline_seconds"]


@DBOS.workflow()
async def job(upload: dict, deadline: float) -> list[str]:
    history = ["queued"]
    while history[-1] not in ("succeeded", "cancelled"):
        # DBOS stores the moment at which this times out, so the deadline outlives a crash.
        event = await DBOS.recv_async(timeout_seconds=deadline - time.time())
        if event is None or "state" not in event:
            history.append("cancelled")
        elif HISTORY.index(event["state"]) > HISTORY.index(history[-1]):
            history.append(event["state"])
    return history


async def start(upload: dict) -> object:
    """At once, since a queue would cost more writes and a poll."""
    with SetWorkflowID(upload["job_id"]):
        return await DBOS.start_workflow_async(job, upload, time.time() + DEADLINE_SECONDS)


async def run(name: str, jobs: int) -> tuple[float, float]:
    """When the first upload was sent, and when the last job had ended."""
    waves = [
        [(topic, json.loads(value)) for topic, _, value in wave]
        for wave in workload.waves(name, jobs, OPEN_JOBS)
    ]
    began, handles = time.time(), []
    for wave in waves:
        uploads = [event for topic, event in wave if topic == "uploads"]
        others = [SendMessage(each["job_id"], each) for topic, each in wave if topic != "uploads"]
        handles += await asyncio.gather(*map(start, uploads))
        await DBOS.send_bulk_async(others)
        # A job's messages are ordered by their millisecond.
        await asyncio.sleep(0.002)
    await asyncio.gather(*(handle.get_result() for handle in handles))
    ended = time.time()
    stored = await DBOS.list_workflows_async(workflow_id_prefix=f"{name}-", status="SUCCESS")
    if (right := sum(each.output == HISTORY for each in stored)) != jobs:
        raise RuntimeError(f"Only {right} of {jobs} jobs have the right history")
    return began, ended


def serve(url: str, name: str, jobs: int, runs: int, together: Barrier) -> list[tuple]:
    async def all_runs() -> list[tuple[float, float]]:
        await run(f"{name}warm", WARM_UP_JOBS)
        spans = []
        for number in range(runs):
            together.wait(timeout=120)
            spans.append(await run(f"{name}run{number}", jobs))
        return spans

    gc.set_threshold(200_000)
    DBOS(
        config={
            "name": "jobs",
            "executor_id": name,
            "system_database_url": url,
            "log_level": "ERROR",
            "use_listen_notify": True,
            # Enough threads to work while others wait for the disk, and a connection for each.
            "max_executor_threads": THREADS,
            "sys_db_pool_size": THREADS + 4,
            "db_engine_kwargs": {"pool_pre_ping": False},
        }
    )
    DBOS.launch()
    try:
        return asyncio.run(all_runs())
    finally:
        DBOS.destroy()


def main(url: str, jobs: int, runs: int) -> None:
    each = max(1, jobs // PROCESSES)
    with multiprocessing.Manager() as manager, ProcessPoolExecutor(PROCESSES) as pool:
        together = manager.Barrier(PROCESSES)
        work = [pool.submit(serve, url, f"p{n}", each, runs, together) for n in range(PROCESSES)]
        spans = zip(*(process.result() for process in work), strict=True)
    seconds = [max(end for _, end in run) - min(start for start, _ in run) for run in spans]
    print(json.dumps([each * PROCESSES / took for took in seconds]))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
