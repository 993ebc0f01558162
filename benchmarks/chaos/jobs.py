"""The mix of jobs, and the files and the provider stand-in that some of them need."""

import hashlib
import random
from pathlib import Path
from typing import Any

from benchmarks.chaos import graphs, scripts
from benchmarks.chaos.checker import CLIP_SECONDS
from benchmarks.chaos.scripts import Script
from tests.providers import stand_ins
from tests.providers.stand_ins.scripts import DROP
from tests.support import clips

POOL = "pullers"
MAX_ATTEMPTS = 3

_PATIENT = {"deadline_seconds": scripts.PATIENT_DEADLINE}
_EXTERNAL = {"executor": "external", "cancel_retry_seconds": 2, **_PATIENT}
_RETRIED = {
    "max_attempts": MAX_ATTEMPTS,
    "retry_seconds": 0.2,
    "deadline_seconds": scripts.POOL_DEADLINE,
}
_POOLS = {
    "pulled": {"executor": f"pull:{POOL}", "validate": False, **_RETRIED},
    "pulled_text": {"executor": f"pull:{POOL}", "outputs": ["text"], **_RETRIED},
    "beating": {**_EXTERNAL, "executor": "external:beating", "validate": False, **_RETRIED},
}
RELEASE_WORKFLOWS = {
    "tracked": {**_EXTERNAL, "validate": False},
    "brief": {**_EXTERNAL, "validate": False, "deadline_seconds": scripts.SHORT_DEADLINE - 1},
    "gated": _EXTERNAL,
    "generated": {"executor": "studio", "operation": "text_to_video", **_PATIENT},
    "landing_page": _PATIENT,
    "draft_preview": _PATIENT,
}
"""Those that 0.1.0 can run."""
_STREAMED = {"operation": "stream", "stream": {"segment_seconds": 1, "part_seconds": 1}, **_PATIENT}

DRAWN = "job-"
"""How the ids of the jobs in the mix begin."""

_ASSETS = 40
_CHAINED_ASSETS = 8


class Mix:
    def __init__(
        self,
        storage: Path,
        seed: int,
        built_in_every: int,
        long_deadline: float,
        heartbeat: float,
        stream_every: int | None,
    ) -> None:
        self._seed = seed
        self._long_deadline = long_deadline
        self._every = built_in_every
        self._pipeline_share = 0.0
        self._all_from: int | None = None
        self._heartbeat = heartbeat
        self._stream_every = stream_every
        self.pipelines = 0
        pools = {name: each | {"heartbeat_seconds": heartbeat} for name, each in _POOLS.items()}
        self.workflows = RELEASE_WORKFLOWS | graphs.PIPELINES | pools | {"streamed": _STREAMED}
        self.storage = storage
        folder = storage / "sources" / "operator"
        folder.mkdir(parents=True)
        self.video = clips.clip(storage / "clip.mp4", CLIP_SECONDS).read_bytes()
        self._source = _store(folder, self.video, "mp4")
        self.originals = [self._source, _store(folder, self.video + b"\0\0\0\x08free", "mp4")]
        picture = clips.still(storage / "still.jpg").read_bytes()
        self._outputs = [
            _store(folder, content, "jpg")
            for content in (picture, picture[: len(picture) // 2], b"<html>Not found</html>")
        ]

    def draw_everything(self, from_number: int, pipeline_share: float) -> None:
        """Until this is called, it draws only what 0.1.0 knows."""
        self._all_from, self._pipeline_share = from_number, pipeline_share

    def draw(self, number: int) -> tuple[str, Script]:
        """Of every `built_in_every` jobs, nine need more than the table. Call it in order."""
        job_id = f"{DRAWN}{number}"
        dice = random.Random(f"{self._seed} {job_id}")
        match number % self._every:
            case 1 | 2:
                asked = self.poster(f"asset-{dice.randrange(_ASSETS)}")
            case 3:
                asked = self.generated(job_id)
            case 4:
                return job_id, scripts.external(job_id, dice, self._long_deadline, self._outputs)
            case _ if self._all_from is None:
                return job_id, scripts.external(job_id, dice, self._long_deadline)
            case _ if self._stream_every and number % self._stream_every == 0:
                asked = {"workflow": "streamed", "source": self._source}
            case 5:
                self.pipelines += 1
                original = dice.choice(self.originals)
                asked = self.chain(f"chained-{dice.randrange(_CHAINED_ASSETS)}")
                asked |= {"source": original}
                return job_id, graphs.draw(job_id, dice, self._long_deadline, 0.5, **asked)
            case 6 | 7 as kind:
                failures = dice.choices(range(MAX_ATTEMPTS + 1), (14, 4, 1, 1))[0]
                options = {"failures": failures, "seconds": round(dice.uniform(0, 2), 1)}
                workflow = "pulled" if kind == 6 else "pulled_text"
                return job_id, scripts.pooled(job_id, dice, workflow=workflow, options=options)
            case 8 | 9:
                return job_id, scripts.beating(job_id, dice, self._heartbeat, MAX_ATTEMPTS)
            case _ if self.pipelines < (number - self._all_from) * self._pipeline_share:
                self.pipelines += 1
                asked = {"workflow": dice.choices(graphs.UNGATED, (6, 3, 1))[0]}
                return job_id, graphs.draw(job_id, dice, self._long_deadline, 0.12, **asked)
            case _:
                return job_id, scripts.external(job_id, dice, self._long_deadline)
        deadline = dice.choices((self._long_deadline, scripts.SHORT_DEADLINE), (85, 15))[0]
        return job_id, scripts.built_in(job_id, dice, deadline_seconds=deadline, **asked)

    def step(self, command: dict[str, Any]) -> Script:
        return graphs.step_script(command["job_id"], command["options"], self._outputs)

    def chain(self, asset: str) -> dict[str, Any]:
        return {"workflow": graphs.CHAIN, "source": self._source, "asset": asset}

    def poster(self, asset: str) -> dict[str, Any]:
        return {"workflow": "landing_page", "source": self._source, "asset": asset}

    def preview(self) -> dict[str, Any]:
        return {"workflow": "draft_preview", "source": self._source}

    def generated(self, prompt: str) -> dict[str, Any]:
        return {"workflow": "generated", "options": {"prompt": prompt, "duration_seconds": 2}}

    def provider_script(self, job_id: str) -> stand_ins.Script:
        if not job_id.startswith(DRAWN):
            return stand_ins.Script()
        dice = random.Random(f"{self._seed} provider {job_id}")
        return stand_ins.Script(
            ["running", dice.choices(("succeeded", "failed"), (9, 1))[0]],
            seconds=dice.choices((dice.uniform(0.5, 8), 10**6), (9, 1))[0],
            reply_seconds=dice.uniform(0, 0.5),
            submit=dice.choices(([], [429], [DROP]), (90, 5, 5))[0].copy(),
            status=dice.choices(([], [503, 503]), (9, 1))[0].copy(),
            cancel=dice.choices(([], [503]), (8, 2))[0].copy(),
        )


def _store(folder: Path, content: bytes, extension: str) -> str:
    file = folder / f"{hashlib.sha256(content).hexdigest()}.{extension}"
    file.write_bytes(content)
    return file.as_uri()
