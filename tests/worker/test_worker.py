"""The worker and the job table as real processes, with a local folder."""

import hashlib
import io
import signal
import time

import psutil
import pytest
from PIL import Image

from tests.support import Deployment, shared_media, wait_for
from tests.support.clips import clip, noise
from tests.worker.jobs import (
    ended,
    fetch,
    fork_server,
    is_dead,
    only_child,
    row,
    row_when,
    scratch,
    store,
    stored_keys,
    submit,
    window,
)

CLIP = shared_media("made", "plain.mp4").read_bytes()
PICTURE = {"operation": "thumbnails", "thumbnails": {"output_formats": ["jpeg"], "widths": [160]}}


@pytest.fixture(scope="module")
def stack(broker, host):
    config = {
        "kafka": {"session_timeout_seconds": 3},
        "storage": {"allowed_hosts": [host.name]},
        "worker": {"concurrency": 1, "handover_seconds": 1},
        "workflows": {
            "twice": PICTURE | {"max_attempts": 2},
            "unchecked": PICTURE | {"validate": False},
            "theirs": PICTURE | {"executor": "external"},
            "signed": {"steps": {"poster": {"workflow": "twice"}, "sign": {"workflow": "theirs"}}},
            "draft_preview": {"deadline_seconds": 600},
            "batch_migration": {"off_peak": window(-1)},
        },
    }
    with Deployment(broker, config) as deployment:
        deployment.start("table", "worker")
        yield deployment
        for private in ("Secret title", host.name, "file://", ".mp4", "job_task_failed"):
            assert private not in deployment.logs()


def start_held(stack, host, job_id, workflow="twice", **more):
    submit(stack, job_id, host.add(job_id, CLIP, held=True), workflow, **more)
    stack.expect("transitions", job_id=job_id, to="running")
    wait_for(lambda: host.asked[job_id])


def report_success(stack, job_id, *locations):
    submit(stack, job_id, store(stack, CLIP), "theirs")
    stack.expect("commands", job_id=job_id)
    outputs = [{"location": location, "width": 1} for location in locations]
    stack.publish("status", {"job_id": job_id, "state": "succeeded", "outputs": outputs})


def jpeg(size=(160, 90)):
    content = io.BytesIO()
    Image.effect_noise(size, 60).convert("RGB").save(content, "jpeg")
    return content.getvalue()


def test_a_video_becomes_checked_pictures(stack):
    submit(stack, "good", store(stack, CLIP, "talks/Secret title.avi"))
    job = ended(stack, "good")
    states = [each["to"] for each in stack.read("transitions", job_id="good")]
    assert states == ["queued", "running", "validating", "succeeded"]
    assert (job.input_format, job.input_bytes) == ("mp4", len(CLIP))
    assert {output.format for output in job.outputs} == {"avif", "webp", "jpeg"}
    for output in job.outputs:
        content = fetch(stack, output.location)
        assert f"/approved/ann/good_{job.uploaded_at}/{output.sha256}." in output.location
        assert hashlib.sha256(content).hexdigest() == output.sha256
        assert Image.open(io.BytesIO(content)).size == (output.width, output.height) == (160, 90)
    wait_for(lambda: not stored_keys(stack, "outputs/good_"), "the unchecked copies to go")
    assert stack.read("rejections") == []
    traceparents = {dict(each.headers)["traceparent"] for each in stack.records("internal")}
    assert traceparents == {job.traceparent.encode()}


def test_with_no_gate_the_outputs_are_the_workers_own(stack):
    submit(stack, "unchecked", store(stack, CLIP), "unchecked")
    job = ended(stack, "unchecked")
    [output] = job.outputs
    assert output.location.startswith(job.output_prefix)
    assert len(fetch(stack, output.location)) == output.bytes


def test_bad_sources_fail_with_their_own_codes(stack, tmp_path):
    outside = tmp_path / "outside.mp4"
    outside.write_bytes(CLIP)
    sources = {
        "source_empty": store(stack, b""),
        "source_truncated": store(stack, CLIP[: len(CLIP) // 2]),
        "not_media": store(
            stack, b"ffconcat version 1.0\nfile 'Secret title.avi'\n", "talks/a.mp4"
        ),
        "source_missing": f"{stack.settings.storage_url}/absent.mp4",
        "source_not_allowed": outside.as_uri(),
    }
    for code, source in sources.items():
        submit(stack, code, source)
    for code in sources:
        job = ended(stack, code)
        assert (job.state, job.code, job.attempt) == ("failed", code, 1)


def test_a_cancel_kills_the_child_and_leaves_no_file(stack, host):
    start_held(stack, host, "unwanted")
    child = only_child(stack)
    [folder] = scratch(stack)
    (folder / "half.jpg").write_bytes(b"half")
    store(stack, b"one", f"outputs/unwanted_{row(stack, 'unwanted').uploaded_at}/1/one.jpg")
    stack.publish("cancels", {"job_id": "unwanted"})
    row_when(stack, "unwanted", lambda job: job.ended and job.cancellation.state == "confirmed")
    wait_for(lambda: is_dead(child))
    assert scratch(stack) == stored_keys(stack, "unwanted") == []


def test_each_dead_child_costs_an_attempt_until_none_is_left(stack, host):
    start_held(stack, host, "crashing")
    for attempt in (1, 2):
        wait_for(lambda n=attempt: host.asked["crashing"] == n)
        only_child(stack).send_signal(signal.SIGSEGV)
    job = ended(stack, "crashing")
    assert (job.state, job.code, job.attempt) == ("failed", "worker_lost", 2)
    assert scratch(stack) == []


def test_a_killed_worker_takes_its_children_with_it_and_another_finishes(stack, host):
    start_held(stack, host, "orphan")
    family = [only_child(stack), fork_server(stack)]
    stack.kill("worker")
    wait_for(lambda: all(map(is_dead, family)), "the children to die")
    host.release("orphan")
    stack.start("worker")
    job = ended(stack, "orphan")
    assert (job.state, job.attempt) == ("succeeded", 2)
    states = [each["to"] for each in stack.read("transitions", job_id="orphan")]
    assert states == ["queued", "running", "validating", "succeeded"]
    assert scratch(stack) == []


def test_an_outage_that_outlasts_the_lease_costs_no_attempt(stack, host):
    start_held(stack, host, "paused")
    [table], [worker] = stack.running("table"), stack.running("worker")
    worker.freeze()
    table.freeze()
    until = row(stack, "paused").lease.until
    try:
        wait_for(lambda: time.time() * 1000 > until + 1000, "the lease's time to pass")
        table.thaw()
        row_when(stack, "paused", lambda job: not job.lease or job.lease.until > until)
    finally:
        table.thaw()
        worker.thaw()
    host.release("paused")
    job = ended(stack, "paused")
    assert (job.state, job.attempt) == ("succeeded", 1)


def test_a_restart_costs_no_attempt(stack, host):
    start_held(stack, host, "restarted")
    # As a service manager does it.
    for process in (only_child(stack), fork_server(stack)):
        process.terminate()
    assert stack.running("worker")[0].stop() == 0
    host.release("restarted")
    stack.start("worker")
    job = ended(stack, "restarted")
    assert (job.state, job.attempt) == ("succeeded", 1)


def test_workers_that_join_stop_no_render_and_outnumber_the_partitions(stack, host):
    start_held(stack, host, "shared-0")
    first = only_child(stack)
    others = stack.start("worker", "worker")
    for job_id in ("shared-1", "shared-2"):
        start_held(stack, host, job_id)
    busy = [each.metric("onetake_worker_busy_slots") for each in stack.running("worker")]
    assert busy == [1, 1, 1]
    assert not is_dead(first)
    for number in range(3):
        host.release(f"shared-{number}")
    jobs = [ended(stack, f"shared-{number}") for number in range(3)]
    assert {(job.state, job.attempt) for job in jobs} == {("succeeded", 1)}
    for event in ("render_started", "gate_ended"):
        lines = stack.logs("worker").splitlines()
        assert sum(event in line and '"shared-' in line for line in lines) == 3
    assert [each.stop() for each in others] == [0, 0]


def test_a_dead_fork_server_is_replaced(stack):
    server = fork_server(stack)
    server.kill()
    wait_for(lambda: not server.is_running())
    submit(stack, "after", store(stack, CLIP), "twice")
    assert ended(stack, "after").state == "succeeded"


def test_what_the_gate_passed_cannot_be_changed_by_its_executor(stack):
    picture = jpeg()
    report_success(stack, "theirs", store(stack, picture, "elsewhere/poster.jpg"))
    [output] = ended(stack, "theirs").outputs
    store(stack, b"<html>", "elsewhere/poster.jpg")
    assert fetch(stack, output.location) == picture
    assert (output.format, output.width, output.bytes) == ("jpeg", 160, len(picture))


def test_the_gate_refuses_bad_external_outputs(stack, tmp_path):
    outside = tmp_path / "outside.jpg"
    outside.write_bytes(jpeg())
    outputs = {
        "output_missing": f"{stack.settings.storage_url}/absent.jpg",
        "output_not_allowed": outside.as_uri(),
        "output_not_media": store(stack, b"<html>Sign in</html>"),
        "output_truncated": store(stack, jpeg()[:2000]),
        "output_wrong_size": store(stack, jpeg((160, 160))),
        "output_too_large": store(stack, jpeg() + bytes(10**6)),
    }
    good = store(stack, jpeg())
    for code, location in outputs.items():
        report_success(stack, code, good, location)
    for code in outputs:
        job = ended(stack, code)
        assert (job.state, job.code) == ("failed", code)
    assert stored_keys(stack, "approved/ann/output_") == []


def test_a_crashed_gate_tries_again(stack, host):
    report_success(stack, "gate-crash", host.add("poster", jpeg(), held=True))
    wait_for(lambda: host.asked["poster"])
    only_child(stack).kill()
    host.release("poster")
    job = ended(stack, "gate-crash")
    assert (job.state, job.attempt) == ("succeeded", 1)


def test_a_source_that_is_replaced_while_it_is_decoded_fails_its_job(stack, host, tmp_path):
    grain = noise((320, 180))
    old = clip(tmp_path / "a.mp4", 20, rate=1, paint=lambda _: grain, options={"g": "1"})
    versions = [old.read_bytes()] * 3 + [bytes(old.stat().st_size)]
    submit(stack, "replaced", host.add("replaced", versions), "twice")
    job = ended(stack, "replaced")
    assert (job.state, job.code, job.outputs) == ("failed", "source_changed", ())


def test_an_output_that_is_replaced_while_it_is_copied_is_copied_again(stack, host):
    report_success(stack, "rewritten", host.add("rewritten", [b"half", picture := jpeg()]))
    [output] = ended(stack, "rewritten").outputs
    assert fetch(stack, output.location) == picture


def test_a_retry_reuses_no_step_whose_source_was_replaced(stack, host):
    def run(job_id, content, **more):
        submit(stack, job_id, host.add("signed", content), "signed", **more)
        job = row_when(stack, job_id, lambda job: (step := job.child("poster")) and step.succeeded)
        stack.publish("status", {"job_id": job.child("sign").job_id, "state": "failed"})
        return ended(stack, job_id).child("poster").reused

    assert not run("signed-1", CLIP)
    assert run("signed-2", CLIP, retry_of="signed-1")
    assert not run("signed-3", CLIP + b"\0\0\0\x08free", retry_of="signed-2")


def test_a_full_disk_fails_the_job_and_harms_nothing_kept(stack):
    source, picture = store(stack, CLIP), store(stack, jpeg())
    submit(stack, "before-full", source)
    kept = ended(stack, "before-full").outputs
    server = fork_server(stack)
    usual = server.rlimit(psutil.RLIMIT_FSIZE)
    server.rlimit(psutil.RLIMIT_FSIZE, (200, usual[1]))
    try:
        submit(stack, "full-render", source)
        report_success(stack, "full-gate", picture)
        assert {ended(stack, name).code for name in ("full-render", "full-gate")} == {
            "storage_full"
        }
    finally:
        server.rlimit(psutil.RLIMIT_FSIZE, usual)
    assert stored_keys(stack, "/full-") == scratch(stack) == []
    assert all(len(fetch(stack, output.location)) == output.bytes for output in kept)
    assert stack.metric("worker", "onetake_storage_errors_total", kind="full") == 2


def test_a_backlog_holds_up_neither_a_draft_nor_another_account(stack, host):
    start_held(stack, host, "long-video", "listing_video")
    start_held(stack, host, "first", "batch_migration")
    never = host.add("never", CLIP, held=True)
    upload = {"workflow": "batch_migration", "source": never, "account": "ann"}
    stack.publish_many("uploads", [upload | {"job_id": f"batch-{n}"} for n in range(1000)])

    def waiting():
        return stack.metric("worker", "onetake_worker_waiting_jobs", lane="batches")

    wait_for(lambda: waiting() == 1000)
    source = store(stack, CLIP)
    submit(stack, "draft", source, "draft_preview")
    submit(stack, "poster", source)
    assert stack.ending("draft")["to"] == stack.ending("poster")["to"] == "succeeded"

    submit(stack, "other-account", source, "batch_migration", account="bo")
    wait_for(lambda: waiting() == 1001)
    assert stack.metric("worker", "onetake_worker_busy_slots", lane="batches") == 1
    host.release("first")
    assert stack.ending("other-account")["to"] == "succeeded"
