"""Asks the API as a backend would, and notes what it answered."""

import asyncio
import hashlib
import random
from http import HTTPStatus
from typing import Any

import httpx

from benchmarks.chaos.evidence import Sighting, now
from benchmarks.chaos.fleet import Fleet
from benchmarks.chaos.jobs import Mix
from tests.support.deployment import OPERATOR_TOKEN

_SIGHTING_SECONDS = 6
"""Twice this is within the time that a webhook's sender waits."""


class ApiUser(httpx.Client):
    def __init__(self, fleet: Fleet) -> None:
        headers = {"Authorization": f"Bearer {OPERATOR_TOKEN}", "Connection": "close"}
        super().__init__(headers=headers, timeout=120, trust_env=False)
        self._fleet = fleet
        self.sightings: list[Sighting] = []
        self.asset_answers: list[dict[str, Any]] = []
        self.job_answers: list[dict[str, Any]] = []
        """Of pipelines that had ended."""

    @property
    def is_of_release(self) -> bool:
        return self._fleet.runs_release("api")

    def _once(
        self, method: str, path: str, server: str | None = None, **options: Any
    ) -> httpx.Response | None:
        """None if the process is away, or says that it cannot tell."""
        if not (servers := [server] if server else [m.api_url for m in self._fleet.of("api")]):
            return None
        try:
            answer = self.request(method, random.choice(servers) + path, **options)
        except httpx.TransportError:
            return None
        return None if answer.status_code == HTTPStatus.SERVICE_UNAVAILABLE else answer

    async def insist(self, method: str, path: str, **options: Any) -> httpx.Response:
        while True:
            answer = await asyncio.to_thread(self._once, method, path, **options)
            if answer is not None:
                return answer
            await asyncio.sleep(0.5)

    async def ask_every_process(self, paths: list[str], **options: Any) -> list[tuple[str, int]]:
        asked = [(path, member.api_url) for path in paths for member in self._fleet.of("api")]
        asking = (asyncio.to_thread(self._once, "GET", *each, **options) for each in asked)
        answers = await asyncio.gather(*asking)
        found = zip(asked, answers, strict=True)
        return [(path, answer.status_code) for (path, _), answer in found if answer is not None]

    async def upload(self, mix: Mix, name: str, account: str = "operator") -> str:
        """An original that no other name has. Gives its location."""
        # A `free` box makes it another file with the same picture.
        content = mix.video + (8 + len(name)).to_bytes(4) + b"free" + name.encode()
        path = f"/v1/sources?account={account}"
        while not (await self.insist("POST", path, content=content)).is_success:  # noqa: ASYNC110
            await asyncio.sleep(0.5)
        file = f"{hashlib.sha256(content).hexdigest()}.mp4"
        return (mix.storage / "sources" / account / file).as_uri()

    def look_up(self, move: dict[str, Any]) -> None:
        """As a webhook arrives. It asks once, and for no `min_number`."""
        if self._fleet.runs_release("webhooks", "api"):
            return  # 0.1.0 did not promise P12.
        job = self._once("GET", f"/v1/jobs/{move['job_id']}", timeout=_SIGHTING_SECONDS)
        if job is None:
            return
        shown, published = job.json(), None
        if move["to"] == "succeeded" and (name := shown.get("asset")):
            path = f"/v1/assets/{name}?account={shown['account'] or 'operator'}"
            asset = self._once("GET", path, timeout=_SIGHTING_SECONDS)
            if asset is not None:
                slots = asset.json().get("slots", {}).values()
                published = [slot["published"]["job_id"] for slot in slots if slot["published"]]
                if asset.is_success and shown["steps"]:
                    self.asset_answers.append(asset.json())
        if shown.get("ended") and shown["steps"]:
            self.job_answers.append(shown)
        seen = Sighting(now(), move["job_id"], move["number"], shown.get("number", 0), published)
        self.sightings.append(seen)
