"""At most one submit a job, and nothing left running unlisted, whenever the executor dies."""

import queue
import random

from tests.providers.stage import Rig, Rows
from tests.providers.stand_ins import Hold, Replicate, Script
from tests.support import wait_for

JOBS, KILLS = 200, 5


def deployed(deploy, stand_in, **changes):
    config = {
        "kafka": {"session_timeout_seconds": 2},
        "providers": {"studio": stand_in.settings(**changes)},
        "workflows": {
            "studio": {"executor": "studio", "operation": "text_to_video", "validate": False}
        },
    }
    return deploy(config, env=stand_in.env)


def test_kills_at_random_points(deploy, serve):
    chance, stand_in = random.Random(7), serve(Replicate, b"video")
    deployment = deployed(deploy, stand_in, request_timeout_seconds=4, submits_per_second=40)
    deployment.start("table")
    calls = queue.SimpleQueue()
    stand_in.on_call = calls.put

    def script():
        ending = chance.choice(["succeeded", "failed", "running"])
        return Script(["running", ending], reply_seconds=chance.uniform(0, 0.15))

    with Rows(deployment) as rows:
        rig = Rig("studio", stand_in, deployment, rows)
        jobs = [rig.start(script()) for _ in range(JOBS)]
        endless = [job for job in jobs if stand_in.scripts[job.id].states[-1] == "running"]
        for _ in range(KILLS):
            process = deployment.launch("providers")
            submits = chance.randint(5, 25)
            while submits:
                submits -= calls.get(timeout=90).route == "submit"
            for job in chance.sample(endless, 8):
                job.cancel()
            process.kill()
            while not calls.empty():
                calls.get()
        deployment.launch("providers")
        deployment.launch("providers")
        for job in endless:
            job.when(lambda row: row.ended or row.remote_id, "a submit")
            job.cancel()
        endings = [job.ending() for job in jobs]
        for job in jobs:
            if job.row.cancellation:
                job.cancellation()

    assert max(job.count("submit") for job in jobs) == 1
    unknown = {job.id for job in jobs if job.row.code == "submit_unknown"}
    unconfirmed = {job.id for job in jobs if job.row.cancel_unconfirmed}
    assert {work.tag for work in stand_in.running()} <= unknown | unconfirmed
    assert 0 < len(unknown | unconfirmed) <= 8 * KILLS
    assert ("succeeded", None) in endings


def test_a_process_that_is_told_to_stop_reports_its_submit_first(deploy, serve):
    stand_in, reply = serve(Replicate, b"video"), Hold()
    deployment = deployed(deploy, stand_in, request_timeout_seconds=120)
    _, leaving = deployment.start("table", "providers")
    with Rows(deployment) as rows:
        job = Rig("studio", stand_in, deployment, rows).start(Script(submit=[reply]))
        job.called("submit")
        deployment.launch("providers")
        leaving.process.terminate()
        wait_for(lambda: not leaving.answers("/ready"), "it to begin to stop")
        reply.set()
        assert job.ending() == ("succeeded", None)
    assert job.count("submit") == 1
    assert leaving.process.wait(60) == 0
