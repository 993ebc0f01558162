"""A deployment with an API, and the calls that its tests keep making."""

import contextlib
import json
import uuid

from schemas.policies import merged
from tests.support import Deployment, shared_media, wait_for

WORKFLOWS = {"workflows": {"tracked": {"executor": "external", "validate": False}}}
PATIENT = {"api": {"confirm_seconds": 50}}


@contextlib.contextmanager
def serving(broker, config=None, roles=()):
    with Deployment(broker, merged(WORKFLOWS | PATIENT, config or {})) as deployment:
        deployment.start("table", "index", "api", *roles)
        yield deployment


def issue(deployment, account=None, **more):
    request = {"account": account or f"account-{uuid.uuid4().hex[:8]}", **more}
    return deployment.api().post("/v1/tokens", json=request).raise_for_status().json()


def new_account(deployment, account=None, **more):
    """A client with a token, of an account that no other test uses unless it is named."""
    issued = issue(deployment, account, **more)
    client = deployment.api(issued["token"])
    client.account, client.token, client.token_id = map(
        issued.get, ("account", "token", "token_id")
    )
    return client


def submit(client, key=None, headers=None, **body):
    headers = {"Idempotency-Key": key or uuid.uuid4().hex, **(headers or {})}
    return client.post("/v1/jobs", json={"workflow": "tracked", **body}, headers=headers)


def accepted(client, **body):
    response = submit(client, **body)
    assert response.status_code == 202, response.text
    return response.json()


def upload(client, clip="plain.mp4"):
    content = clip if isinstance(clip, bytes) else shared_media("made", clip).read_bytes()
    return client.post("/v1/sources", content=content).raise_for_status().json()


def job_when(client, job_id, **fields):
    def job():
        found = client.get(f"/v1/jobs/{job_id}").json()
        return found if fields.items() <= found.items() else None

    return wait_for(job, f"{job_id} to have {fields}")


def problem(response, status, code=None):
    """Checks that the answer is this problem, and gives its document."""
    assert response.status_code == status, response.text
    assert response.headers["Content-Type"] == "application/problem+json"
    document = response.json()
    assert document["status"] == status
    assert document["code"] == (code or document["code"])
    assert ("Retry-After" in response.headers) == (status in (429, 503))
    return document


def field_errors(response):
    return {each["field"]: each["code"] for each in problem(response, 422)["errors"]}


def events(response):
    """Each event of a stream, as its id and its job."""
    event_id = None
    for line in response.iter_lines():
        if line.startswith("id: "):
            event_id = int(line[4:])
        elif line.startswith("data: "):
            yield event_id, json.loads(line[6:])
