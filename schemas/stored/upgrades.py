"""Converts old records as they are read. Nothing else knows of an old format."""

from typing import Any

from schemas.stored.job import Job, Lease

Record = dict[str, Any]

# As they were in format 1, whatever today's operations and states are.
_V1_OPERATIONS = ("thumbnails", "social_cut", "image_to_video", "normalize", "text_to_video")
_V1_OPEN_STATES = ("queued", "running", "validating")
_FIRST_LEASE_MILLIS = 12_000


def upgraded_job(job: Job) -> Job:
    """0.1.0 had no leases. What its worker had yet to finish or confirm gets one that is due."""
    was_held = job.cancel_unconfirmed if job.ended else job.claim
    if was_held and job.is_leased and not job.lease:
        # Its claim outlasted the render, and did not cover the gate, which any worker may run.
        if not job.awaits_gate:
            job.lease = Lease(job.claim or "nobody", _FIRST_LEASE_MILLIS, job.entered_at)
        job.claim = job.claimed_at = None
    return job


def may_gain_timer(row: bytes) -> bool:
    """Whether `upgraded_job` may make this row due sooner than its record's header says."""
    return b'"claim":' in row or b'"cancellation":' in row


def upgraded_policy(record: Record) -> Record:
    return _policy_from_v1(record) if record["v"] == 1 else record


def _policy_from_v1(record: Record) -> Record:
    """Format 1 held a workflow's whole configuration, with an offer for every operation."""
    policy = record["policy"]

    def resolved(offer: Record, slot: str | None) -> Record:
        stall = offer.get("stall_seconds") or policy["stall_seconds"]
        return {
            "deadline_seconds": offer.get("deadline_seconds") or policy["deadline_seconds"],
            "stall_seconds": stall
            if type(stall) is dict
            else dict.fromkeys(_V1_OPEN_STATES, stall),
            "slot": policy["slot"] or slot,
            "offer": offer or None,
        }

    offered = {policy["operation"], *policy["operations"]} - {None} or _V1_OPERATIONS
    return {
        **record,
        **policy,
        "v": 2,
        "gated": policy["validate"],
        "default_operation": policy["operation"],
        "operations": {
            name: resolved(policy[name], "poster" if name == "thumbnails" else None)
            for name in _V1_OPERATIONS
            if name in offered
        },
        "other_operations": resolved({}, None),
    }
