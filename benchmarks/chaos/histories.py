"""Sorts the evidence by job, for the checker. It too imports nothing of onetake."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from benchmarks.chaos.evidence import Evidence, Record

RANK = {"queued": 0, "running": 1, "validating": 2, "succeeded": 3, "failed": 3, "cancelled": 3}
ENDED = 3
UNCONFIRMED = ("requested", "unsupported", "abandoned")
GATE_MILLIS = 60_000
REQUIRED = {"uploads": "workflow", "status": "state", "cancels": "job_id"}
_JOB_ID = re.compile(r"[A-Za-z0-9._:-]{1,128}")
_DELETED_FORMAT = 2


class Violation(NamedTuple):
    promise: str
    subject: str
    what: str


@dataclass(eq=False)
class Job:
    id: str
    records: defaultdict[str, list[Record]]
    row: dict[str, Any]
    workflows: dict[str, dict[str, Any]]
    parent: "Job | None" = None
    steps: "dict[str, list[Job]]" = field(default_factory=dict)
    """By name, the jobs that were made for each step or part, in order."""

    def values(self, topic: str, **fields: Any) -> list[dict[str, Any]]:
        wanted = fields.items()
        return [record.value for record in self.records[topic] if wanted <= record.value.items()]

    @cached_property
    def moves(self) -> list[dict[str, Any]]:
        return self.values("transitions")

    @cached_property
    def ending(self) -> tuple[str, str | None]:
        return self.moves[-1]["to"], self.moves[-1]["code"]

    @cached_property
    def upload(self) -> Record | None:
        """The one that made the job. For a step, what its pipeline's upload asked of it."""
        made_at = millis(self.moves[0]["at"])
        if self.parent:
            return self._share_of(self.parent, made_at)
        return next((each for each in self.records["uploads"] if each.at == made_at), None)

    def _share_of(self, pipeline: "Job", made_at: int) -> Record | None:
        if not (pipeline.moves and pipeline.upload):
            return None
        if self.deleted or not pipeline.graph:
            workflow, options = self.moves[0]["workflow"], None
        elif self.name in pipeline.graph:
            workflow = pipeline.graph[self.name]["workflow"]
            options = pipeline.upload.value["options"][self.name]
        else:
            return None
        own = self.workflows[workflow]["deadline_seconds"]
        asked = {
            "workflow": workflow,
            "deadline_seconds": min(own, (pipeline.deadline - made_at) / 1000),
            "options": options,
            "source": pipeline.upload.value.get("source"),
            "asset": pipeline.asset,
        }
        return Record(made_at, -1, -1, asked)

    @property
    def name(self) -> str | None:
        return self.row.get("parent", {}).get("name")

    @property
    def is_part(self) -> bool:
        return bool(self.parent and not self.parent.graph)

    @property
    def awaited_parts(self) -> bool:
        """As it ended. It is then they that answer a cancel."""
        parts = () if self.graph else self.steps.values()
        return any(made[-1].ending[0] != "succeeded" for made in parts)

    @property
    def root(self) -> "Job":
        return self.parent.root if self.parent else self

    def step(self, name: str) -> "Job | None":
        return self.steps[name][-1] if name in self.steps else None

    @cached_property
    def policy(self) -> dict[str, Any]:
        return self.workflows[self.upload.value["workflow"]]

    @cached_property
    def graph(self) -> dict[str, dict[str, Any]]:
        """Empty unless it is a pipeline."""
        return self.policy.get("steps", {})

    @cached_property
    def heartbeat(self) -> int:
        """In milliseconds. 0 unless it is in a pool whose attempts onetake starts."""
        return round(1000 * self.policy.get("heartbeat_seconds", 0))

    @property
    def is_pulled(self) -> bool:
        return self.policy.get("executor", "").startswith("pull:")

    @property
    def asset(self) -> str | None:
        return self.upload.value.get("asset")

    @property
    def deadline(self) -> int:
        return self.upload.at + round(1000 * self.upload.value["deadline_seconds"])

    @property
    def gated(self) -> bool:
        return self.policy.get("validate", True) and not (self.graph or self.is_part)

    @property
    def cancel_state(self) -> str | None:
        return self.row.get("cancellation", {}).get("state")

    @property
    def deleted(self) -> bool:
        """Its row then tells nothing more of it."""
        return self.row.get("v") == _DELETED_FORMAT

    @property
    def attempt(self) -> int:
        """In a pool, the job may have ended while its last one waited to be started."""
        started = (each["attempt"] for each in self.values("commands", type="start"))
        return max([self.row.get("attempt", 1) if self.heartbeat else 1, *started])


def jobs_of(evidence: Evidence) -> dict[str, Job]:
    jobs: dict[str, Job] = {}
    for topic, records in evidence.events.items():
        for record in records:
            if is_well_formed(topic, record.value):
                job_id = record.value["job_id"]
                if job_id not in jobs:
                    row = evidence.tables["state"].get(job_id) or {}
                    jobs[job_id] = Job(job_id, defaultdict(list), row, evidence.workflows)
                jobs[job_id].records[topic].append(record)
    for record in evidence.events["transitions"]:
        if record.value["number"] == 1 and (parent := jobs.get(record.value.get("parent"))):
            step = jobs[record.value["job_id"]]
            step.parent = parent
            parent.steps.setdefault(step.name, []).append(step)
    return jobs


def is_well_formed(topic: str, value: Any) -> bool:
    if not isinstance(value, dict) or not isinstance(value.get("job_id"), str):
        return False
    return bool(_JOB_ID.fullmatch(value["job_id"])) and REQUIRED.get(topic, "job_id") in value


def millis(text: str) -> int:
    return round(datetime.fromisoformat(text).timestamp() * 1000)


def path_of(location: str) -> Path:
    return Path(unquote(urlsplit(location).path))
