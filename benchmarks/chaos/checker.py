"""Judges the promises for every job, from the evidence alone. P1 to P8 are here.

It imports nothing of onetake, and restates each rule in its own terms. P9 is not judged.
"""

import functools
import hashlib
import io
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from PIL import Image

from benchmarks.chaos import attempts, bad_days, families
from benchmarks.chaos.evidence import Evidence, is_asset
from benchmarks.chaos.histories import (
    ENDED,
    GATE_MILLIS,
    RANK,
    REQUIRED,
    UNCONFIRMED,
    Job,
    Violation,
    is_well_formed,
    jobs_of,
    millis,
    path_of,
)

_LEAST_LEASE_MILLIS = 6000
_RACE_MILLIS = 250
CLIP_SECONDS = 2


def check(evidence: Evidence, jobs: dict[str, Job] | None = None) -> list[Violation]:
    jobs = jobs or jobs_of(evidence)
    found: list[Violation] = []

    def judge(subject: str, rules: Callable[..., Iterable[Violation]], *seen: Any) -> None:
        """A run that was broken off may leave a history that no rule expects."""
        try:
            found.extend(rules(*seen))
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            found.append(Violation("unjudged", subject, repr(error)))

    for job in jobs.values():
        judge(job.id, _of_job, job, evidence)
    made = {job.id: job for job in jobs.values() if job.moves and job.upload}
    judge("P8", _p8, evidence)
    judge("P10 to P13", bad_days.check, made, evidence)
    judge("attempts", attempts.check, made, evidence)
    judge("P14", families.check, jobs, evidence)
    judge("index", _index, jobs, evidence)
    judge("library", _library, jobs, evidence)
    judge("webhooks", _webhooks, evidence)
    return found


def _of_job(job: Job, evidence: Evidence) -> Iterator[Violation]:
    yield from (Violation("P1", job.id, what) for what in _p1(job))
    if job.moves and job.upload:
        checks = {"P2": _p2, "P3": _p3, "P4": _p4, "P5": _p5, "P6": _p6}
        yield from (Violation(name, job.id, what) for name, p in checks.items() for what in p(job))
        yield from (Violation("P7", job.id, what) for what in _p7(job, evidence))


def _p1(job: Job) -> Iterator[str]:
    uploads, beginnings = job.values("uploads"), len(job.values("transitions", number=1))
    if beginnings != bool(uploads) + bool(job.parent):
        yield f"{len(uploads)} uploads made {beginnings} jobs"
    if job.moves and job.upload is None:
        yield "began at a time when no upload came"
    starts = job.values("commands", type="start")
    if len(starts) != len({start["attempt"] for start in starts}):
        yield "an attempt was started twice"
    has_attempts = job.moves and job.upload and job.heartbeat
    if len(starts) > 1 and starts[0]["executor"] != "local" and not has_attempts:
        yield "a second start went to an executor that gets only one"
    kept = job.upload.value if job.deleted and job.moves and job.upload else job.row
    others = sum(each.get("options") != kept.get("options") for each in uploads)
    if job.row and others != len(job.values("rejections", reason="conflict")):
        yield f"{others} uploads with other content did not each get one conflict"


def _p2(job: Job) -> Iterator[str]:
    moves = job.moves
    if [move["number"] for move in moves] != list(range(1, len(moves) + 1)):
        yield "transitions were repeated or lost"
    if [move["from"] for move in moves] != [None] + [move["to"] for move in moves[:-1]]:
        yield "a transition does not begin where the last one ended"
    ranks = [RANK[move["to"]] for move in moves]
    if ranks != sorted(set(ranks)):
        yield "the state moved back, or the job ended twice"
    if not job.deleted and (job.row.get("state"), job.row.get("code")) != job.ending:
        yield "the row disagrees with the transitions"


def _p3(job: Job) -> Iterator[str]:
    if RANK[job.ending[0]] != ENDED:
        yield "never ended"
    for record in job.records["deadlines"]:
        if record.value["type"] == "deadline_expired" and record.at < job.deadline:
            yield f"the deadline fired {job.deadline - record.at} ms early"
    if any(millis(s["deadline_at"]) != job.deadline for s in job.values("commands", type="start")):
        yield "the executor was told another deadline"


def _p4(job: Job) -> Iterator[str]:
    timed_out = job.ending == ("cancelled", "client_deadline")
    if len(job.values("deadlines", type="deadline_expired")) != timed_out:
        yield "the timeout and its event do not match"
    was_started = job.values("commands", type="start")
    if timed_out and was_started and not job.values("commands", type="cancel"):
        yield "timed out with no cancel command"


def _p5(job: Job) -> Iterator[str]:
    """Reports from an attempt that was given up are stale, so only the last attempt's bind us.

    P14 judges a pipeline by its steps, and a step that was never started by its earlier try.
    """
    if job.graph or (job.parent and not job.values("commands", type="start")):
        return
    attempt = job.attempt
    results = [r for r in job.records["status"] if r.value["state"].lower() == "succeeded"]
    on_time = [r for r in results if r.at <= job.deadline]
    states = [move["to"] for move in job.moves]
    if ("succeeded" in states or "validating" in states) and not on_time:
        yield "a result that came late was counted"
    if job.ending[1] == "client_deadline" and any(
        r.value.get("attempt", attempt) == attempt for r in on_time
    ):
        at_gate = [r for r in job.records["transitions"] if r.value["to"] == "validating"]
        ended_at = job.records["transitions"][-1].at
        waited = at_gate and ended_at - millis(at_gate[0].value["at"]) >= GATE_MILLIS
        # A step at the gate goes with its pipeline, which may have lacked another result.
        cut = at_gate and job.parent and job.parent.ending[1] == "client_deadline"
        if not (job.gated and (waited or cut)):
            yield "timed out although its result came on time"


def _p6(job: Job) -> Iterator[str]:
    if job.deleted:
        return
    if job.ending[0] == "succeeded" and job.gated:
        if not job.row.get("outputs"):
            yield "succeeded with no output"
        for output in job.row.get("outputs", ()):
            if not _is_sound(output, job):
                yield "succeeded with an output that is missing, changed or broken"
    source = job.upload.value.get("source")
    if source and not _is_unchanged(path_of(source)):
        yield "the original was changed"


def _is_unchanged(original: Path) -> bool:
    return original.exists() and hashlib.sha256(original.read_bytes()).hexdigest() == original.stem


def _is_sound(output: dict[str, Any], job: Job) -> bool:
    try:
        content = path_of(output["location"]).read_bytes()
        if output.get("format") == "mp4":
            readable = content[4:8] == b"ftyp" and b"moov" in content
        elif output.get("format") == "hls":
            readable = _seconds_of_stream(path_of(output["location"])) == CLIP_SECONDS
        elif output.get("format") == "text":
            readable = content == job.row["result"]["run"].encode()
        else:
            readable = _decoded_size(content) == (output.get("width"), output.get("height"))
    except OSError:
        return False
    return readable and hashlib.sha256(content).hexdigest() == output.get("sha256")


def _seconds_of_stream(playlist: Path) -> float:
    """Of its one rung, counting the segments that are there."""
    lines = playlist.read_text().split()
    seconds = 0.0
    for tag, name in itertools.pairwise(lines):
        if tag.startswith("#EXT-X-STREAM-INF"):
            return _seconds_of_stream(playlist.parent / name)
        if tag.startswith("#EXTINF:") and b"moof" in (playlist.parent / name).read_bytes():
            seconds += float(tag.removeprefix("#EXTINF:").rstrip(","))
    return round(seconds, 1)


@functools.lru_cache(maxsize=64)  # Most jobs render the same clip.
def _decoded_size(content: bytes) -> tuple[int, int]:
    with Image.open(io.BytesIO(content)) as picture:
        picture.load()
        return picture.size


def _p7(job: Job, evidence: Evidence) -> Iterator[str]:
    if (submits := evidence.provider_submits.get(job.id, 0)) > 1:
        yield f"the provider was asked to start it {submits} times"
    reported = job.cancel_state in UNCONFIRMED or job.ending[1] == "submit_unknown"
    if job.id in evidence.provider_still_running and not reported:
        yield "left running at the provider, and not reported"
    if job.ending[1] not in ("client_cancelled", "client_deadline"):
        return
    if job.values("commands", type="start") and not reported:
        answers = [
            each for each in job.values("status") if RANK.get(each["state"].lower()) == ENDED
        ]
        if job.heartbeat:
            answers = [each for each in answers if each["attempt"] == job.attempt]
        if not job.values("commands", type="cancel"):
            yield "cancelled with no cancel command"
        elif not (answers or job.deleted or job.awaited_parts or _was_unheld(job)):
            yield "the cancel counts as settled, but the executor never answered"


def _was_unheld(job: Job) -> bool:
    """A worker with a lease need not answer for a job that it had not taken, gave up or lost.

    Of an attempt's claims the first wins, and holds until that same token lets go or falls silent.
    """
    if job.values("commands", type="start")[0]["executor"] != "local" and not job.is_pulled:
        return False
    ended_at, settled_at = millis(job.moves[-1]["at"]), job.row["cancellation"]["settled_at"]
    holder, heard_at = None, 0
    for record in job.records["internal"]:
        said = record.value
        if said["type"] == "claim" and said["attempt"] == job.attempt and not said.get("gate"):
            if holder is None and not said.get("replaces") and record.at < ended_at - _RACE_MILLIS:
                holder = said["token"]
            if said["token"] == holder and record.at <= settled_at:
                heard_at = record.at
        elif said["type"] in ("release", "worker_lost", "split") and said["token"] == holder:
            holder = None
    if job.is_pulled:
        return holder is None  # Only the API's word ends its lease.
    return holder is None or settled_at - heard_at >= _LEAST_LEASE_MILLIS


def _p8(evidence: Evidence) -> Iterator[Violation]:
    rejected = [record.value for record in evidence.events["rejections"]]
    places = Counter((r["topic"].rpartition(".")[2], r["partition"], r["offset"]) for r in rejected)
    for place, count in places.items():
        if count > 1:
            yield Violation("P8", str(place), f"rejected {count} times")
    for topic in REQUIRED:
        for record in evidence.events[topic]:
            place = (topic, record.partition, record.offset)
            if not is_well_formed(topic, record.value) and place not in places:
                yield Violation("P8", str(place), "malformed, and not rejected")
    for each in rejected:
        if each["reason"] == "malformed" and each["job_id"]:
            yield Violation("P8", each["job_id"], "a good record was called malformed")


def _index(jobs: dict[str, Job], evidence: Evidence) -> Iterator[Violation]:
    kept = (job for job in jobs.values() if job.moves and not job.deleted)
    logged = {job.id: (*job.ending, job.cancel_state in UNCONFIRMED) for job in kept}
    for job_id in logged.keys() | evidence.indexed_jobs.keys():
        if (indexed := evidence.indexed_jobs.get(job_id)) != logged.get(job_id):
            yield Violation("index", job_id, f"has {indexed}, and the log {logged.get(job_id)}")


def _library(jobs: dict[str, Job], evidence: Evidence) -> Iterator[Violation]:
    """Each asset shows its latest upload that succeeded. P14 judges those of pipelines."""
    latest: dict[str, tuple[int, str]] = {}
    chained = set()
    for job in jobs.values():
        asset = job.moves and job.upload and job.asset
        if asset and job.graph:
            chained.add(f"operator/{asset}")
        elif asset and job.ending[0] == "succeeded" and not (job.deleted or job.parent):
            key = f"{job.upload.value.get('account', 'operator')}/{asset}"
            latest[key] = max(latest.get(key, (0, "")), (job.upload.at, job.id))
    rows = {k: row for k, row in evidence.tables["library"].items() if row and is_asset(k)}
    for name, assets in (("library", rows), ("index", evidence.indexed_assets)):
        slots = {key: row["slots"] for key, row in assets.items() if key not in chained}
        shown = {key: each["poster"]["moves"][0]["job_id"] for key, each in slots.items()}
        for key in latest.keys() | shown.keys():
            if shown.get(key) != latest.get(key, (0, None))[1]:
                yield Violation(name, key, f"shows {shown.get(key)}, and not {latest.get(key)}")


def _webhooks(evidence: Evidence) -> Iterator[Violation]:
    """Each transition arrives as it is in the log, at least once."""
    moves = (r.value for r in evidence.events["transitions"] if not r.value.get("parent"))
    logged = {(m["job_id"], m["number"]): m for m in moves if m["workflow"] in evidence.hooked}
    for told in evidence.webhooks:
        move = logged.get((told["job_id"], told["number"]), {})
        # Today's webhooks give a transition of 0.1.0 the fields that it lacks.
        if not move or (told != move and ("parent" in move or told | move != told)):
            yield Violation("webhooks", told["job_id"], "told of a move that is not in the log")
    for job_id, number in logged.keys() - {(m["job_id"], m["number"]) for m in evidence.webhooks}:
        yield Violation("webhooks", job_id, f"never told of transition {number}")
