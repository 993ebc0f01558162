"""A short seeded run, and proof that its checker can fail."""

import ast
import asyncio
import pickle
from pathlib import Path

import pytest

from benchmarks.chaos import attempts, bad_days, checker, evidence, families, histories, publishing
from benchmarks.chaos.checker import check
from benchmarks.chaos.cluster import Cluster
from benchmarks.chaos.evidence import FullDisk, Record
from benchmarks.chaos.run import PARTITIONS, Plan, chaos
from tests.support import require_program

pytestmark = pytest.mark.timeout(1200)

PLAN = Plan(
    seed=7,
    jobs=400,
    rate=16,
    faults=[
        ("freeze", "table"),
        ("wrong_clock", "table"),
        ("full_disk", "worker"),
        ("overload", "worker"),
        ("kill", "worker"),
        ("delete_index", "index"),
        ("add_partitions", "table"),
        ("kill", "table"),
        ("kill_every_api", "api"),
    ],
    meanwhile=("kill_puller", "freeze_puller", "cut_off_puller"),
    pipelines=60,
    heartbeat=2,
    built_in_every=40,
    long_deadline=10,
    roles=("table", "table", "worker", "providers", "library", "index", "webhooks", "api"),
    config={"kafka": {"session_timeout_seconds": 3}},
)


@pytest.fixture(scope="module")
def outcome(broker):
    """On one broker: three that replicate would cost more than all the roles together."""
    require_program("faketime")
    with asyncio.Runner() as runner:
        running = chaos(Cluster(broker, broker, [], None), PLAN)
        outcome = runner.run(running.__aenter__())
        yield outcome
        runner.run(running.__aexit__(None, None, None))


def test_every_promise_holds_through_the_faults(outcome):
    assert outcome.troubles == []
    assert check(outcome.evidence) == []
    assert outcome.crashes == []
    assert outcome.settled


def test_the_traffic_reached_what_it_was_meant_to(outcome):
    events = outcome.evidence.events
    ended = {(r.value["workflow"], r.value["code"] or r.value["to"]) for r in events["transitions"]}
    assert ended >= {
        ("tracked", "succeeded"),
        ("tracked", "client_deadline"),
        ("tracked", "client_cancelled"),
        ("landing_page", "succeeded"),
        ("generated", "succeeded"),
        ("draft_preview", "succeeded"),
        ("draft_preview", "client_deadline"),
        ("draft_preview", "storage_full"),
        ("chain", "succeeded"),
        ("chain", "step_failed"),
        ("pulled", "succeeded"),
    }
    reasons = {record.value["reason"] for record in events["rejections"]}
    assert reasons >= {"malformed", "conflict", "after_ending", "unknown_state"}
    assert any(record.partition >= PARTITIONS for record in events["uploads"])
    assert any(each.published for each in outcome.evidence.sightings)
    assert any(each.links and each.answers for each in outcome.evidence.deletions)
    assert {workflow for workflow, _ in ended} >= {"pair", "fan", "nested", "beating"}


def first(seen, topic, **fields):
    return next(r for r in seen.events[topic] if fields.items() <= r.value.items())


def drop(seen, topic, **fields):
    seen.events[topic] = [
        r
        for r in seen.events[topic]
        if not (isinstance(r.value, dict) and fields.items() <= r.value.items())
    ]


def shift(seen, topic, job_id, millis):
    seen.events[topic] = [
        r._replace(at=r.at + millis) if job_id in str(r.value).split("'") else r
        for r in seen.events[topic]
    ]


def timed_out(seen, with_result=False):
    """A job that was started, and then ran out of time."""
    started = {r.value["job_id"] for r in seen.events["commands"] if r.value["type"] == "start"}
    reports = [r.value for r in seen.events["status"] if isinstance(r.value, dict)]
    reported = {each["job_id"] for each in reports if each.get("state") == "succeeded"}
    return next(
        job_id
        for r in seen.events["deadlines"]
        if (job_id := r.value["job_id"]) in started
        and r.value["workflow"] == "tracked"
        and not r.value["parent"]
        and (job_id in reported) == with_result
    )


def succeeded(seen, workflow="tracked"):
    moves = (r.value for r in seen.events["transitions"] if not r.value["parent"])
    ids = (m["job_id"] for m in moves if (m["to"], m["workflow"]) == ("succeeded", workflow))
    return next(job_id for job_id in ids if not job_id.startswith("doomed"))


def repeat(seen, topic, **fields):
    seen.events[topic].append(first(seen, topic, **fields))


def lose_an_output(seen):
    seen.tables["state"][succeeded(seen, "landing_page")]["outputs"][0]["location"] += ".gone"


def point_elsewhere(seen):
    seen.tables["library"]["operator/kept"]["slots"]["poster"]["moves"][0]["job_id"] = "another"


def passed_over(seen):
    """The uploads of the last flood that no worker claimed, oldest first."""
    ids = set(seen.floods[-1]) - {r.value["job_id"] for r in seen.events["internal"]}
    found = (r for r in seen.events["uploads"] if isinstance(r.value, dict))
    return sorted((r for r in found if r.value["job_id"] in ids), key=lambda r: r.at)


def tell_table(seen, upload, millis_left, **said):
    at = upload.at + round(1000 * upload.value["deadline_seconds"]) - millis_left
    said = {"job_id": upload.value["job_id"], "type": "claim", "attempt": 1, "token": "a", **said}
    seen.events["internal"].append(Record(at, 0, 0, said))


def started(seen, uploads):
    ids = {r.value["job_id"] for r in seen.events["commands"] if r.value["type"] == "start"}
    return [each for each in uploads if each.value["job_id"] in ids]


def leave_a_holder_unheard(seen):
    """An earlier holder's release excuses no later one."""
    upload = started(seen, passed_over(seen))[0]
    tell_table(seen, upload, 900)
    tell_table(seen, upload, 800, type="release")
    tell_table(seen, upload, 700, token="b")


def serve_the_oldest(seen):
    """Every other job is taken in its last millisecond, while its juniors wait."""
    flood = set(seen.floods[-1])
    for topic in ("internal", "status"):
        seen.events[topic] = [
            r for r in seen.events[topic] if not flood & {*str(r.value).split("'")}
        ]
    uploads = passed_over(seen)
    for upload in uploads[::2]:
        tell_table(seen, upload, 1)
    at = {each.value["job_id"]: each.at for each in uploads}
    seen.events["commands"] = [
        r._replace(at=at.get(r.value["job_id"], r.at)) for r in seen.events["commands"]
    ]


def skip_added_partition(seen):
    added = (r.value for r in seen.events["uploads"] if r.partition >= PARTITIONS)
    job_id = next(each["job_id"] for each in added if histories.is_well_formed("uploads", each))
    drop(seen, "transitions", job_id=job_id)


def ignore_a_cancel(seen):
    at = first(seen, "transitions", job_id=timed_out(seen)).value["at"]
    seen.events["cancels"].append(Record(histories.millis(at), 0, -1, {"job_id": timed_out(seen)}))
    seen.acknowledged.add(("cancels", 0, -1))


def doctor_a_sighting(seen, **changes):
    kept = next(s for s in seen.sightings if s.published and not s.job_id.startswith("doomed"))
    seen.sightings.append(kept._replace(**changes))


def upload_of(seen, job_id):
    return next(r.value for r in seen.events["uploads"] if f"'{job_id}'" in str(r.value))


def source_of(seen, job_id):
    return histories.path_of(upload_of(seen, job_id)["source"])


def keep_an_output(seen):
    seen.files.add(Path("/storage/approved/operator/doomed-0-own_1/poster.jpg"))


def curated(seen):
    """The pipeline that an asset was rolled back to. It reused `first`, and ran the others."""
    return histories.jobs_of(seen)[seen.rewinds[0].to]


def step_of(seen, name="second"):
    return curated(seen).step(name)


def double_a_step(seen):
    """The second job is sound in itself."""
    job_id = step_of(seen).id
    seen.tables["state"]["twin"] = seen.tables["state"][job_id]
    for records in seen.events.values():
        own = [r for r in records if isinstance(r.value, dict) and r.value.get("job_id") == job_id]
        records += [r._replace(value=r.value | {"job_id": "twin"}) for r in own]


def move_step(seen, index, offset):
    records, move = seen.events["transitions"], step_of(seen).records["transitions"][index]
    records[records.index(move)] = move._replace(offset=offset)


def half_publish(slots):
    slots["second"] = {"published": None, "sets": [], "moves": []}


def last_row(seen):
    """In which the pipeline was published whole."""
    job_id = curated(seen).id
    rows = (row["slots"] for row in seen.asset_rows if "second" in row["slots"])
    return next(slots for slots in rows if slots["second"]["moves"][0]["job_id"] == job_id)


def keep_a_stale_slot(seen):
    """The next pipeline had another original, and its optional step failed."""
    for row in seen.asset_rows:
        for move in row["slots"].get("extra", {}).get("moves", ()):
            move.pop("unpublished", None)


def run_a_reused_step(seen):
    jobs = histories.jobs_of(seen).values()
    step = next(job for job in jobs if job.row.get("reuses") and job.ending[0] == "succeeded")
    start = step_of(seen).records["commands"][0]
    seen.events["commands"].append(start._replace(value=start.value | {"job_id": step.id}))


def held(seen):
    """A job that was taken from a worker which had been struck."""
    jobs = (job for job in histories.jobs_of(seen).values() if job.id.startswith("held"))
    return next(job for job in jobs if any(attempts.losses(job)))


def last_heartbeat(seen):
    job = held(seen)
    attempt, lost_at = next(attempts.losses(job))
    heard = (r for r in attempts.accepted(job) if r.value["attempt"] == attempt)
    return max(heard, key=lambda r: r.at), lost_at


def report_as_first_holder(seen, **said):
    beat, lost_at = last_heartbeat(seen)
    seen.events["status"].append(Record(lost_at, 0, -1, beat.value | said))


def accept_two_results(seen):
    for run in "ab":
        report_as_first_holder(seen, state="succeeded", result={"run": run})


def end_as(seen, job_id, state, code):
    histories.jobs_of(seen)[job_id].moves[-1].update(to=state, code=code)


def give_up_early(seen):
    seen.workflows["pulled"]["max_attempts"] += 1
    end_as(seen, held(seen).id, "failed", "worker_lost")


def lose_to_an_outage(seen):
    beat, lost_at = last_heartbeat(seen)
    seen.api_outages.append((beat.at, lost_at))


FORGERIES = {
    "P1 two jobs": lambda seen: repeat(seen, "transitions", number=1),
    "P1 two starts": lambda seen: repeat(seen, "commands", type="start"),
    "P2 two endings": lambda seen: repeat(seen, "transitions", to="succeeded"),
    "P2 a lost move": lambda seen: drop(seen, "transitions", to="running"),
    "P3 no ending": lambda seen: drop(seen, "transitions", job_id=succeeded(seen), to="succeeded"),
    "P3 early": lambda seen: shift(seen, "deadlines", timed_out(seen), -(10**6)),
    "P4 no cancel": lambda seen: drop(seen, "commands", job_id=timed_out(seen), type="cancel"),
    "P4 no event": lambda seen: drop(seen, "deadlines", job_id=timed_out(seen)),
    "P5 late counted": lambda seen: shift(seen, "status", succeeded(seen), 10**6),
    "P5 on time refused": lambda seen: shift(seen, "status", timed_out(seen, True), -(10**6)),
    "P6 missing output": lose_an_output,
    "P7 paid twice": lambda seen: seen.provider_submits.update({succeeded(seen, "generated"): 2}),
    "P7 left running": lambda seen: seen.provider_still_running.add(succeeded(seen, "generated")),
    "P8 swallowed": lambda seen: drop(seen, "rejections", reason="malformed"),
    "P7 holder unheard": leave_a_holder_unheard,
    "P10 oldest first": serve_the_oldest,
    "P11 record lost": lambda seen: seen.acknowledged.add(("uploads", PARTITIONS, 10**9)),
    "P11 partition unread": skip_added_partition,
    "P11 status swallowed": lambda seen: drop(seen, "rejections", reason="after_ending"),
    "P11 cancel ignored": ignore_a_cancel,
    "P12 job behind": lambda seen: doctor_a_sighting(seen, shown=1),
    "P12 asset behind": lambda seen: doctor_a_sighting(seen, published=[]),
    "P13 refused": lambda seen: setattr(seen.deletions[0], "status", 500),
    "P13 link works": lambda seen: seen.deletions[0].answers.append(("/media/link", 200)),
    "P13 job is back": lambda seen: seen.tables["state"]["doomed-0-own"].update(v=1),
    "P13 output stays": keep_an_output,
    "P13 original stays": lambda seen: seen.files.add(source_of(seen, "doomed-0-own")),
    "P13 shared original goes": lambda seen: seen.files.remove(source_of(seen, "kept-0")),
    "P13 bystander goes": lambda seen: seen.tables["state"]["kept-0"].update(v=2),
    "disk upload taken": lambda seen: seen.full_disks.append(FullDisk(0, 0, 201)),
    "disk full for good": lambda seen: seen.full_disks.clear(),
    "index behind": lambda seen: seen.indexed_jobs.pop(succeeded(seen)),
    "library wrong": point_elsewhere,
    "webhooks lost": lambda seen: seen.webhooks.clear(),
    "webhooks invented": lambda seen: seen.webhooks[0].update(to="failed"),
}


BY_THEIR_WORDS = {
    "was made 2 times": double_a_step,
    "is a step of no pipeline": lambda seen: drop(seen, "transitions", job_id=curated(seen).id),
    "outlived its pipeline": lambda seen: move_step(seen, -1, 10**9),
    "before its source had passed": lambda seen: move_step(seen, 0, -1),
    "another source": lambda seen: step_of(seen).values("commands")[0].update(source="file:///a"),
    "without a step that it needs": lambda seen: end_as(seen, step_of(seen).id, "failed", "broke"),
    "needs came on time": lambda seen: end_as(
        seen, curated(seen).id, "cancelled", "client_deadline"
    ),
    "a result that nobody made": lambda seen: drop(seen, "commands", job_id=step_of(seen).id),
    "was run again": run_a_reused_step,
    "those of its steps are": lambda seen: (
        curated(seen).row.update(cancellation={"state": "confirmed"}),
        step_of(seen).row.update(cancellation={"state": "requested"}),
    ),
    "the API showed the step": lambda seen: [each["steps"].pop() for each in seen.job_answers],
    "was half published": lambda seen: half_publish(last_row(seen)),
    "half published": keep_a_stale_slot,
    "was set to": lambda seen: half_publish(seen.rewinds[0].shown["slots"]),
    "after it was unpublished": lambda seen: seen.rewinds[1].answers.append(("/media/link", 200)),
    "after the erasure": lambda seen: seen.deletions[1].token_answers.append(200),
    "results were accepted": accept_two_results,
    "ms of silence": report_as_first_holder,
    "with attempts left": give_up_early,
    "left waiting": lambda seen: end_as(seen, held(seen).id, "running", None),
    "an outage of the API": lose_to_an_outage,
}
"""Each of these breaks several rules, so the test asks for the one that is meant."""


@pytest.fixture(scope="module")
def pickled(outcome):
    return pickle.dumps(outcome.evidence)


@pytest.mark.parametrize("name", FORGERIES)
def test_the_checker_catches_a_doctored_history(pickled, name):
    seen = pickle.loads(pickled)
    FORGERIES[name](seen)
    assert name.split()[0] in {violation.promise for violation in check(seen)}


@pytest.mark.parametrize("words", BY_THEIR_WORDS)
def test_the_checker_names_the_fault_of_a_pipeline_or_a_pool(pickled, words):
    seen = pickle.loads(pickled)
    BY_THEIR_WORDS[words](seen)
    assert any(words in violation.what for violation in check(seen))


def test_a_step_is_held_to_the_promises_of_any_job(pickled):
    seen = pickle.loads(pickled)
    job_id = step_of(seen).id
    repeat(seen, "commands", job_id=job_id)
    shift(seen, "status", job_id, 10**6)
    step_of(seen).row["outputs"][0]["location"] += ".gone"
    assert {each.promise for each in check(seen) if each.subject == job_id} >= {"P1", "P5", "P6"}


@pytest.mark.parametrize(
    "module", [checker, attempts, bad_days, families, publishing, histories, evidence]
)
def test_the_checker_imports_nothing_of_the_product(module):
    nodes = list(ast.walk(ast.parse(Path(module.__file__).read_text())))
    names = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    names += [each.name for node in nodes if isinstance(node, ast.Import) for each in node.names]
    ours = {"schemas", "streams", "processors", "onetake", "tests"}
    assert not {name.partition(".")[0] for name in names} & ours
