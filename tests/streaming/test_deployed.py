"""Streams through real roles: made in parts, published, served and deleted."""

import json
import threading
import time
from pathlib import Path
from urllib.parse import unquote, urljoin

import pytest

from processors.storage import open_storage
from processors.storage.links import MEDIA_PATH, Links
from tests.api.calls import accepted, job_when, new_account, serving, upload
from tests.pools.test_pools import working
from tests.streaming.streams import TINY, Made, Player, flaw_in_tone, numbered
from tests.support import wait_for
from tests.worker.jobs import row, row_when, stored_keys

STREAM = {"operation": "stream", "stream": TINY}
TYPES = {
    "m3u8": "application/vnd.apple.mpegurl",
    "m4s": "video/iso.segment",
    "mp4": "video/mp4",
    "vtt": "text/vtt; charset=utf-8",
    "jpg": "image/jpeg",
}


@pytest.fixture(scope="module")
def deployment(broker, host):
    config = {
        "kafka": {"session_timeout_seconds": 3},
        "api": {"cors_origins": ["https://app.example"], "link_seconds": 60},
        "storage": {"allowed_hosts": [host.name]},
        "workflows": {
            "streaming": {"stream": TINY, "thumbnails": {"output_formats": ["jpeg"]}},
            "paid": {"operation": "stream", "visibility": "private"},
            "unchecked": STREAM | {"validate": False},
            "pulled": STREAM | {"executor": "pull:gpu"},
            "theirs": STREAM | {"executor": "external"},
        },
    }
    with serving(broker, config, roles=["worker", "library"]) as deployment:
        yield deployment
        assert "job_task_failed" not in deployment.logs()


@pytest.fixture(scope="module")
def talk(tmp_path_factory):
    return numbered(tmp_path_factory.mktemp("talk") / "a.mp4", 6)


def succeeded(client, job_id):
    job = job_when(client, job_id, ended=True)
    assert job["state"] == "succeeded", job["message"]
    return job


class Site:
    """A page on a site that the API does not know, with no token."""

    def __init__(self, deployment, url):
        self.client, self.url, self.sizes = deployment.api(None), url, {}

    def get(self, name):
        return self.client.get(urljoin(self.url, name), headers={"Origin": "https://lms.example"})

    def read(self, name):
        answer = self.get(name).raise_for_status()
        assert answer.headers["Content-Type"] == TYPES[name.rpartition(".")[2]]
        assert answer.headers["Access-Control-Allow-Origin"] == "*"
        self.sizes[name] = len(answer.content)
        return answer.content

    def play(self):
        player = Player(self.url, self.read)
        assert all(player.numbers(rung)[:60] == list(range(60)) for rung in player.rungs)
        assert flaw_in_tone(player.sound()) < 0.1


def test_a_lecture_is_published_served_counted_and_deleted_whole(deployment, talk):
    ann = new_account(deployment)
    words = ("submit", str(talk), "--workflow", "lecture", "--asset", "talk", "--wait", "--json")
    done = deployment.cli(*words, env={"ONETAKE_TOKEN": ann.token})
    assert done.returncode == 0, done.stdout + done.stderr
    job = json.loads(done.stdout)
    [step] = (each["job_id"] for each in job["steps"] if each["name"] == "stream")
    assert ann.get(f"/v1/jobs/{step}").json()["parts"] == {"count": 4, "succeeded": 4}
    slots = wait_for(lambda: ann.get("/v1/assets/talk").json().get("slots"), "the asset")
    assert slots.keys() == {"poster", "stream", "storyboard"}
    [stream], [board] = (slots[name]["published"]["outputs"] for name in ("stream", "storyboard"))
    assert (stream["format"], stream["source"], board["format"]) == ("hls", None, "vtt")

    site = Site(deployment, stream["url"])
    site.play()
    assert sum(site.sizes.values()) == stream["bytes"]
    assert len(stored_keys(deployment, f"approved/{ann.account}/{step}_")) == len(site.sizes)
    name = list(site.sizes)[-1]
    assert "immutable" in site.get(name).headers["Cache-Control"]
    previews = Site(deployment, board["url"])
    sheet = previews.read(board["url"]).decode().splitlines()[3].partition("#xywh=")[0]
    assert previews.read(sheet) and sum(previews.sizes.values()) == board["bytes"]

    published = sum(each["bytes"] for each in job["outputs"])

    def counted():
        accounts = deployment.api().get("/v1/storage").json()["accounts"]
        return {"account": ann.account, "published": published}.items() in (
            {key: each[key] for key in ("account", "published")}.items() for each in accounts
        )

    wait_for(counted, "the storage figures")
    wait_for(lambda: ann.delete("/v1/assets/talk").is_success, "the library")
    gone = site.get(name)
    assert (gone.status_code, gone.headers["Access-Control-Allow-Origin"]) == (404, "*")
    wait_for(lambda: not stored_keys(deployment, ann.account) + stored_keys(deployment, step))


@pytest.mark.parametrize("workflow", ["paid", "unchecked"])
def test_one_job_whose_link_expires_after_a_viewing(deployment, talk, workflow):
    bob = new_account(deployment)
    source = upload(bob, talk.read_bytes())["source"]
    job_id = accepted(bob, workflow=workflow, source=source, asset="talk")["job_id"]
    assert succeeded(bob, job_id)["parts"] is None
    asked_at = time.time()
    [output] = bob.get(f"/v1/jobs/{job_id}").json()["outputs"]
    site = Site(deployment, output["url"])
    site.play()
    assert site.get(list(site.sizes)[-1]).headers["Cache-Control"].startswith("private")
    links = Links(deployment.settings, open_storage(deployment.settings), "")
    claims = links.open(output["url"].partition(f"{MEDIA_PATH}/")[2]).claims
    assert asked_at + 60 + 2 * 6 <= claims.expires_at < time.time() + 100


class Midway:
    """A source whose host stops answering once a part of the picture is done."""

    def __init__(self, deployment, host, name, content):
        self.deployment, self.ref, self.is_held = deployment, None, False
        self.release = (released := threading.Event()).set
        self._released = released
        self.url = host.add(name, content)
        host._released[name] = self
        self.operator = deployment.api()
        self.before = set(stored_keys(deployment))
        self.job_id = accepted(self.operator, workflow="streaming", source=self.url, asset=name)[
            "job_id"
        ]
        wait_for(lambda: self.is_held, "a part to be held")
        self.done = len(self.files("/parts/"))
        row_when(deployment, self.job_id, lambda job: job.parts.succeeded == self.done)

    def files(self, containing=""):
        return set(stored_keys(self.deployment, containing)) - self.before

    def wait(self):
        if self.files("/36p-"):
            self.is_held = True
            self._released.wait()


def test_a_killed_worker_costs_only_the_part_that_it_held(deployment, host, talk):
    job = Midway(deployment, host, "killed", talk.read_bytes())
    kept = job.files("approved/")
    deployment.kill("worker")
    storage = open_storage(deployment.settings)
    # As if the lost attempt had kept a segment.
    stray = Path(unquote(storage.location(min(kept))[7:])).with_name("36p-9-000000000000.m4s")
    stray.write_bytes(b"unused")
    job.release()
    deployment.start("worker")
    [output] = succeeded(job.operator, job.job_id)["outputs"]
    Site(deployment, output["url"]).play()
    parts = {each["job_id"] for each in deployment.read("transitions", parent=job.job_id)}
    assert sorted(row(deployment, each).attempt for each in parts) == [1, 1, 1, 2]
    assert kept <= job.files("approved/") and not stray.exists()
    wait_for(lambda: not job.files("outputs/"), "the parts' records to go")


@pytest.mark.parametrize("code", ["client_cancelled", "source_changed"])
def test_a_stream_that_does_not_succeed_leaves_no_files(deployment, host, talk, code):
    job = Midway(deployment, host, code, talk.read_bytes())
    if code == "client_cancelled":
        job.operator.post(f"/v1/jobs/{job.job_id}/cancel").raise_for_status()
    else:
        host.files[code] += bytes(8)
    job.release()
    assert job_when(job.operator, job.job_id, ended=True)["code"] == code
    wait_for(lambda: not stored_keys(deployment, job.job_id), "its files to go")


def test_a_stream_that_is_deleted_midway_leaves_no_files(deployment, host, talk):
    job = Midway(deployment, host, "deleted", talk.read_bytes())
    wait_for(lambda: job.operator.delete("/v1/assets/deleted").is_success, "the library")
    job.release()
    wait_for(lambda: not stored_keys(deployment, job.job_id), "its files to go")


@pytest.mark.parametrize("lost", [None, "72p-3-*"])
def test_an_external_workers_stream_meets_the_same_gate(deployment, talk, lost):
    eve = new_account(deployment)
    job_id = accepted(eve, workflow="theirs", source=upload(eve, talk.read_bytes())["source"])[
        "job_id"
    ]
    start = deployment.expect("commands", job_id=job_id)
    folder = Path(unquote(start["output_prefix"].removeprefix("file://")))
    folder.parent.mkdir(parents=True)
    Made(talk, folder)
    (folder / "notes.txt").write_text("Nothing refers to this.")
    for path in folder.glob(lost) if lost else ():
        path.unlink()
    outputs = [{"location": f"{start['output_prefix']}stream.m3u8"}]
    deployment.publish("status", {"job_id": job_id, "state": "succeeded", "outputs": outputs})
    if lost:
        assert job_when(eve, job_id, ended=True)["code"] == "output_missing"
    else:
        site = Site(deployment, succeeded(eve, job_id)["outputs"][0]["url"])
        site.play()
        assert site.get("notes.txt").status_code == 404


def test_a_program_in_a_pool_makes_a_stream(deployment, talk, tmp_path):
    made, joe = Made(talk, tmp_path / "made"), new_account(deployment)
    source = upload(joe, talk.read_bytes())["source"]
    with working(deployment, "gpu", "--", "cp", "-R", f"{made.folder}/.", "{output}"):
        job = succeeded(joe, accepted(joe, workflow="pulled", source=source)["job_id"])
    [output] = job["outputs"]
    assert (output["format"], output["bytes"]) == ("hls", made.measured.bytes)
