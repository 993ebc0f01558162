"""Every role through success and failure, with a marker in all that must stay private."""

import contextlib
import json
from datetime import UTC, datetime
from types import SimpleNamespace

from onetake.role_names import RoleName
from tests.oncall.collector import http_collector
from tests.oncall.http_server import http_server
from tests.oncall.monitoring import monitoring
from tests.support import Deployment, wait_for
from tests.support.clips import clip

MARKER = "Zq7Private"
TOKEN = f"operator-{MARKER}-0123456789"
TRACES = {name: digit * 32 for name, digit in (("poster", "a"), ("hung", "b"), ("paid-ok", "c"))}
PRODUCER_SPAN = "d" * 16

_PATIENT = {"deadline_seconds": 600, "stall_seconds": 600}
_EXTERNAL = {"executor": "external", **_PATIENT}


def _outside_world(video, deliveries):
    """A provider, which does what the prompt's first word says, and a webhook that is down."""

    def answer(path, body):
        if path.startswith("/hook"):
            deliveries.append(body)
            return 503, MARKER.encode()  # A 500 would be set aside, and leave no backlog.
        if path.startswith("/forbidden"):
            return 403, MARKER.encode()
        if path.startswith("/files"):
            return 200, video.read_bytes()
        word = json.loads(body)["prompt"].split()[0] if body else path.rpartition("/")[2]
        status = {"ok": "done", "odd": MARKER}.get(word, "broken")
        link = f"http://127.0.0.1:{answer.port}/files/{MARKER}.mp4"
        reply = {"id": word, "status": status, "output": link, "message": MARKER}
        return 401 if word == "denied" else 200, json.dumps(reply).encode()

    return answer


def _pool(name, **stall_seconds):
    return _PATIENT | {"executor": f"external:{name}", "stall_seconds": stall_seconds}


def _config(url):
    http = {
        "operations": ["text_to_video"],
        "submit": "POST /jobs",
        "status": "GET /jobs/{id}",
        "states": {"done": "succeeded", "broken": "failed"},
    }
    studio = {"kind": "http", "base_url": f"{url}/{MARKER}", "token_env": "STUDIO_TOKEN"}
    polling = {"poll_interval_seconds": 0.5, "log_polls": True, "input": {"prompt": "{prompt}"}}
    return {
        "log_level": "debug",
        "api": {"operator_token": TOKEN, "signing_key": MARKER * 4},
        "providers": {"studio": studio | polling | {"http": http}},
        "webhooks": {"app": {"url": f"{url}/hook?key={MARKER}", "secret_env": "HOOK_SECRET"}},
        "intakes": {"lms": {"topic": "never.made", "format": "json", "workflow": "gated"}},
        "storage": {"allowed_hosts": [url.removeprefix("http://")]},
        "workflows": {
            "landing_page": _PATIENT,
            "gated": _EXTERNAL,
            "pulled": {"executor": "pull:gpu"},
            "stalling": _EXTERNAL | {"stall_seconds": {"queued": 0.5}},
            "fetched": {"executor": "local", "operation": "thumbnails", **_PATIENT},
            "long": _pool("long", running=2),
            "deserted": _pool("deserted", queued=0.5, running=0.5),
            "crowded": _pool("crowded", queued=0.5),
            "paid": {"executor": "studio", "operation": "text_to_video", **_PATIENT},
        },
    }


def _header(name):
    return {"traceparent": f"00-{TRACES[name]}-{PRODUCER_SPAN}-01"} if name in TRACES else {}


def _by_http(stack, video):
    token = stack.api(TOKEN).post("/v1/tokens", json={"account": "ann", "label": MARKER})
    api, ids = stack.api(token.json()["token"]), {}
    for name, content in (("poster", video.read_bytes()), ("cut-short", video.read_bytes()[:900])):
        stored = api.post("/v1/sources", params={"name": MARKER}, content=content)
        body = {"workflow": "landing_page", "source": stored.json()["source"], "asset": MARKER}
        headers = {"Idempotency-Key": f"{name} {MARKER}"} | _header(name)
        ids[name] = api.post("/v1/jobs", json=body, headers=headers).json()["job_id"]
    refused = [
        api.post("/v1/jobs", json={"workflow": MARKER, MARKER: 1}, headers=headers),
        api.post("/v1/jobs", content=MARKER, headers=headers),
        api.get(f"/v1/jobs/{MARKER} x"),
        api.get(f"/v1/assets/{MARKER}-other"),
        stack.api(MARKER).get("/v1/jobs"),
    ]
    assert all(400 <= each.status_code < 500 for each in refused)
    view = {"params": {"asset": MARKER}}
    wait_for(lambda: api.get("/v1/mobile_view", **view).json()["pictures"], "the poster")
    page = api.get("/v1/mobile_view", **view).json()
    api.get(page["pictures"][0]["url"]).raise_for_status()
    api.post(page["report_url"], json={"bytes": 10**6}).raise_for_status()
    return ids


def _by_kafka(stack):
    def upload(job_id, workflow, **fields):
        job = {"job_id": job_id, "workflow": workflow, "title": MARKER, "asset": f"{MARKER} 2"}
        stack.publish("uploads", job | fields, headers=_header(job_id) | {MARKER: MARKER})

    missing = f"{stack.settings.storage_url}/{MARKER}.mp4"
    upload("no-source", "landing_page", source=missing, submitted_at=datetime.now(UTC).isoformat())
    upload("no-source", "landing_page", source=f"{missing}.mov")
    upload("no-workflow", MARKER)
    upload("bad-option", "landing_page", source=missing, options={MARKER: MARKER})
    upload("malformed", "gated", deadline_seconds=MARKER, source={MARKER: 1})
    upload("hung", "gated", source=missing, deadline_seconds=0.5)
    for job_id in ("no-output", "failed"):
        upload(job_id, "gated", source=missing)
    for status in (
        {"job_id": "failed", "state": MARKER},
        {"job_id": "failed", "state": "failed", "code": f"cannot read {MARKER}"},
        {"job_id": "no-output", "state": "succeeded", "outputs": [{"location": missing}]},
    ):
        stack.publish("status", status)
    for topic in ("uploads", "status", "cancels", "internal", "transitions", "deadlines"):
        stack.publish(topic, {"type": MARKER, "job_id": f"{MARKER} x"})
    stack.publish("uploads", f'{{"job_id": "{MARKER}', key=MARKER)
    for word in ("ok", "broken", "odd"):
        upload(f"paid-{word}", "paid", options={"prompt": f"{word} {MARKER}"})
    stack.expect("rejections", reason="conflict")
    wait_for(lambda: stack.metric("providers", "onetake_provider_unknown_states_total"))
    return upload


@contextlib.contextmanager
def busy_day(broker, folder):
    video = clip(folder / "tour.mp4", seconds=5, rate=5, metadata={"title": MARKER})
    deliveries = []
    world = _outside_world(video, deliveries)
    secrets = {"STUDIO_TOKEN": MARKER, "HOOK_SECRET": f"whsec_{MARKER * 4}"}
    with (
        http_server(world) as world.port,
        http_collector() as collector,
        Deployment(
            broker, _config(f"http://127.0.0.1:{world.port}"), env=collector.env | secrets
        ) as stack,
    ):
        for role in RoleName:
            stack.launch(role)
        with monitoring(stack) as watching:
            upload = _by_kafka(stack)
            ids = _by_http(stack, video)
            yield SimpleNamespace(
                stack=stack,
                collector=collector,
                watching=watching,
                ids=ids,
                world_url=f"http://127.0.0.1:{world.port}",
                upload=upload,
                deliveries=deliveries,
            )
