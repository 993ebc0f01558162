"""The same lifecycle as a Temporal workflow: a start, three signals and a result.

Arguments: the server's address, and the number of jobs. Prints jobs a second.
"""

import asyncio
import sys
import time
import uuid

from temporalio import workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

HISTORY = ["queued", "running", "validating", "succeeded"]
AT_ONCE = 50


@workflow.defn
class Job:
    def __init__(self) -> None:
        self.states = ["queued"]

    @workflow.run
    async def run(self) -> list[str]:
        await workflow.wait_condition(lambda: self.states[-1] == "succeeded", timeout=6 * 3600)
        return self.states

    @workflow.signal
    def status(self, state: str) -> None:
        if HISTORY.index(state) > HISTORY.index(self.states[-1]):
            self.states.append(state)


async def main(address: str, jobs: int) -> None:
    client, room = await Client.connect(address), asyncio.Semaphore(AT_ONCE)

    async def one_job() -> None:
        async with room:
            job = await client.start_workflow(Job.run, id=uuid.uuid4().hex, task_queue="jobs")
            for state in HISTORY[1:]:
                await job.signal(Job.status, state)
            if await job.result() != HISTORY:
                raise SystemExit("Temporal gave a wrong history")

    runner = UnsandboxedWorkflowRunner()
    async with Worker(client, task_queue="jobs", workflows=[Job], workflow_runner=runner):
        await asyncio.gather(*(one_job() for _ in range(AT_ONCE)))
        began = time.monotonic()
        await asyncio.gather(*(one_job() for _ in range(jobs)))
        print(jobs / (time.monotonic() - began))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], int(sys.argv[2])))
