"""The library, its routes, its commands and clean-up, on a whole stack."""

import json
import shutil
from urllib.parse import quote, unquote

import httpx
import pytest

from tests.storage.host import Host
from tests.support import Deployment, shared_media, wait_for
from tests.support.browser import chromium
from tests.support.docs import code_blocks
from tests.worker.jobs import ended, fetch, row, row_when, store, stored_keys, submit, window

PLAIN, WEBM, ROTATED = (shared_media("made", n) for n in ("plain.mp4", "plain.webm", "rotated.mp4"))
BUDGET = 20_000
QUICK = {"operation": "thumbnails", "thumbnails": {"output_formats": ["jpeg"], "widths": [160]}}


@pytest.fixture(scope="module")
def stack(broker, host):
    config = {
        "storage": {"allowed_hosts": [host.name]},
        "library": {
            "cleanup_interval_seconds": 0.5,
            "cleanup_after_seconds": 0.001,
            "mobile_view": {"page_budget_bytes": BUDGET},
        },
        "workflows": {
            "batch_migration": QUICK | {"off_peak": False},
            "tonight": QUICK | {"off_peak": window(5), "deadline_seconds": 172_800},
            "draft_preview": {"deadline_seconds": 600},
            "theirs": QUICK | {"executor": "external", "slot": "theirs"},
            "unchecked": {"executor": "external", "validate": False},
            "brief": QUICK | {"deadline_seconds": 3, "stall_seconds": 2},
        },
    }
    with Deployment(broker, config) as deployment:
        deployment.start("table", "worker", "library", "index", "api")
        yield deployment
        assert "week 1" not in deployment.logs()


def client(stack, account):
    return stack.api(stack.api().post("/v1/tokens", json={"account": account}).json()["token"])


@pytest.fixture(scope="module")
def ann(stack):
    return client(stack, "ann")


def poster(api, asset, sets=1):
    def kept():
        slot = api.get(f"/v1/assets/{quote(asset)}").json().get("slots", {}).get("poster")
        return slot if slot and len(slot["sets"]) >= sets else None

    return wait_for(kept, f"{sets} sets")


def cli(stack, *arguments, code=0):
    result = stack.cli(*arguments)
    assert result.returncode == code, result.stdout + result.stderr
    return json.loads(result.stdout) if "--json" in arguments else result.stdout


def standings(stack, *arguments, code=0):
    entries = cli(stack, *arguments, "--json", code=code)["entries"]
    return {each["asset"]: each["standing"] for each in entries}


def wait_until_idle(stack, account, assets):
    api, params = stack.api(), {"account": account}
    wait_for(lambda: all(j["ended"] for j in api.get("/v1/jobs", params=params).json()["jobs"]))
    wait_for(lambda: len(api.get("/v1/assets", params=params).json()["assets"]) == assets)


def test_only_a_newer_approved_set_moves_the_pointer(stack, host, ann):
    asset = "bio/week 1?"
    submit(stack, "slow", host.add("slow", PLAIN.read_bytes(), held=True), asset=asset)
    submit(stack, "unwanted", host.add("unwanted", b"", held=True), asset=asset)
    stack.expect("transitions", job_id="unwanted")
    stack.publish("cancels", {"job_id": "unwanted"})
    submit(stack, "newer", store(stack, ROTATED), asset=asset)
    submit(stack, "draft", store(stack, PLAIN), "draft_preview", asset=asset)
    submit(stack, "broken", store(stack, b"<html>"), asset=asset)
    endings = [ended(stack, name).state for name in ("newer", "draft", "broken")]
    assert endings == ["succeeded", "succeeded", "failed"]
    host.release("slow")

    slot = poster(ann, asset, sets=2)
    assert [each["job_id"] for each in slot["sets"]] == ["newer", "slow"]
    assert [each["job_id"] for each in slot["history"]] == ["newer"]
    published = slot["published"]
    for output in published["outputs"]:
        assert f"{output['url']} 90w" == published["srcset"][output["format"]]
        answer = httpx.get(output["url"], trust_env=False)
        assert len(answer.content) == output["bytes"]
        assert "immutable" in answer.headers["cache-control"]
    [original] = published["derived_from"]
    assert httpx.get(original["url"], trust_env=False).content == ROTATED.read_bytes()

    bo = client(stack, "bo")
    assert bo.get("/v1/assets").json()["assets"] == []
    assert bo.get(f"/v1/assets/{quote(asset)}").status_code == 404
    assert bo.get("/v1/assets", params={"account": "ann"}).status_code == 403
    undo = bo.post(f"/v1/assets/{quote(asset)}/rollback?account=ann", json={"to": "slow"})
    assert undo.status_code == 403


def test_a_rollback_outlives_the_library_process(stack, ann):
    for count, job_id in enumerate(("first", "second"), 1):
        submit(stack, job_id, store(stack, PLAIN), "batch_migration", asset="[b]tour")
        poster(ann, "[b]tour", count)
    assert "[b]tour" in cli(stack, "rollback", "[b]tour", "--account", "ann")
    assert poster(ann, "[b]tour")["published"]["job_id"] == "first"
    assert ann.post("/v1/assets/[b]tour/rollback", json={"to": "slow"}).status_code == 409

    stack.stop("library")
    stack.publish("publications", {"type": "delete"}, key="ann/[b]tour")
    stack.start("library")
    slot = ann.post("/v1/assets/[b]tour/rollback", json={"to": "second"}).json()["slots"]["poster"]
    assert [(each["reason"], each["job_id"]) for each in slot["history"]] == [
        ("rollback", "second"),
        ("rollback", "first"),
        ("publish", "second"),
        ("publish", "first"),
    ]
    assert stack.read("rejections", reason="malformed")


def test_mobile_view_keeps_to_the_budget_and_measures_pages(stack, ann):
    names = [f"page/{n}" for n in range(12)]
    submit(stack, "page", store(stack, PLAIN), asset=names[0])
    made = stack.expect("publications", type="publish", job_id="page")
    for name in names[1:]:
        stack.publish("publications", made | {"asset": name}, key=f"ann/{name}")
    for name in names:
        poster(ann, name)
    jobs_before = len(stack.read("uploads"))

    page = ann.get("/v1/mobile_view", params={"asset": [*names, "absent"]}).json()
    shown = [each["asset"] for each in page["pictures"]]
    assert shown
    assert page["over_budget"]
    assert (shown + page["over_budget"], page["unpublished"]) == (names, ["absent"])
    assert set(page["pictures"][0]["srcset"]) == {"avif", "webp"}
    shipped = sum(len(httpx.get(each["url"], trust_env=False).content) for each in page["pictures"])
    assert shipped <= page["bytes"] <= BUDGET
    assert len(stack.read("uploads")) == jobs_before

    beacon = stack.api(token=None)
    for size in (shipped, BUDGET + 1):
        assert beacon.post(page["report_url"], content=f'{{"bytes": {size}}}').status_code == 204
    assert beacon.post("/v1/page_reports/made-up", json={"bytes": 1}).status_code == 404
    assert stack.metric("api", "onetake_page_bytes_sum", kind="handed_out") == page["bytes"]
    assert stack.metric("api", "onetake_pages_total", kind="shipped") == 2
    assert stack.metric("api", "onetake_pages_over_budget_total", kind="shipped") == 1

    first = ann.get("/v1/assets", params={"limit": 7}).json()
    rest = ann.get("/v1/assets", params={"after": first["next"]}).json()
    listed = [each["asset"] for each in first["assets"] + rest["assets"]]
    assert sorted(n for n in listed if n in names) == sorted(names)


def test_the_docs_script_reports_what_a_page_on_another_site_loaded(stack, host, ann):
    submit(stack, "shown", store(stack, PLAIN), asset="shown")
    poster(ann, "shown")
    view = ann.get("/v1/mobile_view", params={"asset": "shown"}).json()
    [script], [picture] = code_blocks("docs/library.md", "js"), view["pictures"]
    html = f'<!doctype html><img src="{picture["url"]}"><script>view = {json.dumps(view)}\n{script}'
    before = stack.metric("api", "onetake_page_bytes_sum", kind="shipped")
    with Host() as site, chromium() as browser:
        site.ranges = False
        page = browser.new_page()
        page.goto(site.add("page", f"{html}</script>".encode()))
        page.goto(site.add("next", b"<!doctype html>"))
        shipped = wait_for(
            lambda: stack.metric("api", "onetake_page_bytes_sum", kind="shipped") - before
        )
    assert shipped == len(httpx.get(picture["url"], trust_env=False).content)


def test_clean_up_takes_only_what_ended_jobs_left(stack, ann):
    original = store(stack, PLAIN)
    submit(stack, "kept", original, "batch_migration", asset="kept")
    approved = ended(stack, "kept").outputs[0].location
    picture = fetch(stack, approved)

    def folder(job_id, workflow, ending=None):
        submit(stack, job_id, original, workflow)
        name = f"{job_id}_{row_when(stack, job_id, bool).uploaded_at}"
        location = store(stack, picture, f"outputs/{name}/1/a.jpg")
        if ending == "failed":
            store(stack, picture, f"approved/ann/{name}/unwanted.jpg")
        if ending:
            outputs = [{"location": location}]
            stack.publish("status", {"job_id": job_id, "state": ending, "outputs": outputs})
            ended(stack, job_id)
        return name

    staying = [folder("c-open", "theirs"), folder("c-unchecked", "unchecked", "succeeded")]
    folder("c-passed", "theirs", "succeeded")
    folder("c-failed", "theirs", "failed")
    for name in ("c-unknown_1", "c-failed_1"):
        staying.append(name)
        store(stack, picture, f"outputs/{name}/1/a.jpg")

    expected = [f"outputs/{name}/1/a.jpg" for name in staying]
    expected.append(row(stack, "c-passed").outputs[0].location.split("/storage/")[1])
    wait_for(lambda: stored_keys(stack, "/c-") == sorted(expected), "the leftovers to go")
    assert fetch(stack, approved) == picture
    assert fetch(stack, original) == PLAIN.read_bytes()


def test_a_folder_is_submitted_once_and_reconciled(stack, tmp_path):
    (tmp_path / "week 1").mkdir()
    shutil.copy(PLAIN, tmp_path / "week 1/a.mp4")
    shutil.copy(WEBM, tmp_path / "b.webm")
    (tmp_path / "bad.mp4").write_text("<html>")
    given = (tmp_path, "--account", "cy")
    assert set(standings(stack, "batch", *given).values()) == {"submitted"}
    wait_until_idle(stack, "cy", assets=2)
    assert "2 published, 1 failed." in cli(stack, "batch", *given, code=3)
    assert len(stack.read("uploads", account="cy")) == 3

    shutil.copy(PLAIN, tmp_path / "10.00\u202fAM.mp4")
    shutil.copy(ROTATED, tmp_path / "b.webm")
    assert standings(stack, "reconcile", *given, "--resubmit", code=3) == {
        "week 1/a.mp4": "published",
        "b.webm": "taken",
        "bad.mp4": "submitted",
        "10.00\u202fAM.mp4": "submitted",
    }
    first, retry = sorted(stack.read("uploads", asset="bad.mp4"), key=lambda u: "retry_of" in u)
    assert retry["retry_of"] == first["job_id"]
    wait_until_idle(stack, "cy", assets=3)
    assert standings(stack, "batch", *given, "--replace", code=3)["b.webm"] == "submitted"
    cli(stack, "delete", "week 1/a.mp4", "--account", "cy", "--yes")
    assert standings(stack, "batch", *given, code=3)["week 1/a.mp4"] == "submitted"


def test_a_batch_says_when_its_held_jobs_can_start(stack, tmp_path):
    shutil.copy(PLAIN, tmp_path / "a.mp4")
    given = (tmp_path, "--account", "flo", "--workflow", "tonight")
    opens = f"{stack.settings.workflows['tonight'].off_peak.start:%H:%M}"
    assert "1 held until the off-peak window opens, at " in cli(stack, "batch", *given)
    [entry] = cli(stack, "reconcile", *given, "--json")["entries"]
    assert (entry["standing"], entry["not_before"][11:16]) == ("waiting", opens)


def test_the_library_answers_for_jobs_that_are_no_longer_kept(stack, tmp_path):
    old, new = (store(stack, PLAIN, f"archive/2020/{name}.mp4") for name in ("old", "new"))
    outputs = [{"location": old}]
    made = {"job_id": "dropped", "workflow": "batch_migration", "operation": "thumbnails"}
    made |= {"sources": [old], "outputs": outputs, "uploaded_at": 1, "approved_at": 2}
    slot = {"type": "publish", "account": "di", "asset": "2020/old.mp4", "slot": "poster"}
    stack.publish("publications", made | slot, key="di/2020/old.mp4")
    wait_until_idle(stack, "di", assets=1)
    prefix = f"{stack.settings.storage_url}/archive/"
    assert standings(stack, "batch", prefix, "--account", "di") == {
        "2020/old.mp4": "published",
        "2020/new.mp4": "submitted",
    }
    wait_until_idle(stack, "di", assets=2)
    sheet = tmp_path / "list.csv"
    sheet.write_text(f"Source;Asset\n{old};2020/old.mp4\n{new};2020/new.mp4\n{new};extra\n")
    found = standings(stack, "reconcile", sheet, "--account", "di", code=3)
    assert list(found.values()) == ["published", "published", "missing"]


def test_reconcile_retries_what_expired_and_never_what_may_be_running(stack, host):
    submit(stack, "late", host.add("late", b"", held=True), "brief", account="ed", asset="late")
    for job_id in ("unconfirmed", "unknown"):
        submit(stack, job_id, "theirs:1", "theirs", account="ed", asset=job_id)
        stack.expect("commands", job_id=job_id)
    stack.publish("cancels", {"job_id": "unconfirmed"})
    stack.publish("status", {"job_id": "unknown", "state": "failed", "code": "submit_unknown"})
    api = stack.api()
    wait_for(lambda: (api.get("/v1/jobs/late").json().get("cancellation") or {}).get("settled_at"))
    wait_until_idle(stack, "ed", assets=0)

    held = {"unconfirmed": "cancel_unconfirmed", "unknown": "submit_unknown"}
    arguments = ("reconcile", "--account", "ed", "--workflow")
    assert standings(stack, *arguments, "brief", code=3) == held | {"late": "expired"}
    assert standings(stack, *arguments, "theirs", "--resubmit", code=3) == held
    assert standings(stack, *arguments, "brief", "--resubmit", code=3)["late"] == "submitted"
    assert len(stack.read("uploads", account="ed")) == 4


def test_a_files_name_is_kept_found_and_given_only_to_private_downloads(stack, tmp_path):
    file = shutil.copy(PLAIN, tmp_path / "Zoë's retake.MOV")
    given = ("submit", file, "-w", "batch_migration", "--account", "zed", "--wait", "--json")
    job = cli(stack, *given, "--asset", "..Leçon 2", "--metadata", '{"course": 7}')
    assert (job["filename"], job["metadata"]) == ("Zoë's retake.MOV", {"course": 7})
    zed = client(stack, "zed")
    made = poster(zed, "..Leçon 2")["published"]
    assert made["filename"] == job["filename"]

    assert cli(stack, "jobs", "--search", "ZOE'S", "--json")[0]["job_id"] == job["job_id"]
    assert [e["asset"] for e in cli(stack, "assets", "--search", "lecon", "--json")] == [
        "..Leçon 2"
    ]
    for path in ("/v1/jobs", "/v1/assets"):
        pages = (zed.get(path, params={"q": q, "total": True}).json() for q in ("s ret", "none"))
        assert [(page["total"], page["total_capped"]) for page in pages] == [(1, False), (0, False)]

    def saved_as(url):
        header = zed.get(url, params={"download": True}).headers["Content-Disposition"]
        return unquote(header.rpartition("UTF-8''")[2])

    assert saved_as(made["outputs"][0]["url"]) == "Leçon 2-160w.jpg"
    assert saved_as(made["derived_from"][0]["url"]) == "Zoë's retake.mp4"
    draft = cli(stack, *given)
    assert saved_as(draft["outputs"][0]["url"]) == "Zoë's retake-160w.jpg"
