"""Takes assets through all that a pipeline can do to one, again and again, under the faults."""

import asyncio
import contextlib
import itertools
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from benchmarks.chaos import graphs
from benchmarks.chaos.api_user import ApiUser
from benchmarks.chaos.evidence import Rewind, now
from benchmarks.chaos.jobs import Mix
from benchmarks.chaos.traffic import Traffic, until
from schemas.backoff import Backoff

_PAUSE_SECONDS = 20
_POLLS = Backoff(0.1, 1, factor=1.2)


class Curator:
    def __init__(self, api: ApiUser, traffic: Traffic, mix: Mix) -> None:
        self._api = api
        self._traffic = traffic
        self._mix = mix
        self._numbers = itertools.count()
        self.rewinds: list[Rewind] = []
        self.stopping = False

    async def run(self) -> None:
        for number in itertools.count():
            await self._curate(f"curated-{number}")
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(until(lambda: self.stopping), _PAUSE_SECONDS)
            if self.stopping:
                return

    async def _curate(self, asset: str) -> None:
        """A retry that finds its files gone, one that reuses them, and then another original."""
        failed = await self._chain(asset, ["second"], "first")
        with self._files_hidden(failed["steps"]):
            again = await self._chain(asset, ["second"], "first", retry_of=failed["job_id"])
        whole = await self._chain(asset, [], "second", "last", retry_of=again["job_id"])
        await self._chain(asset, ["extra"], "first", "second", source=self._mix.originals[1])

        shown = await self._rewind(asset, "rollback", whole["job_id"], [])
        sets = [slot["published"] for slot in shown["slots"].values() if slot["published"]]
        links = [urlsplit(each["outputs"][0]["url"]).path for each in sets]
        await self._rewind(asset, "unpublish", None, links)

    async def _chain(
        self, asset: str, failing: list[str], *wanted: str, **asked: str
    ) -> dict[str, Any]:
        """Until the wanted steps succeed, since a full disk or a lost worker rightly fails one."""
        request = self._mix.chain(asset) | {"options": graphs.chain_options(*failing), **asked}
        while True:
            job_id = f"{asset}-{next(self._numbers)}"
            ending = await self._traffic.see_through(job_id, **request)
            seen = {"min_number": self._traffic.endings[job_id]["number"]}
            answer = await self._api.insist("GET", f"/v1/jobs/{job_id}", params=seen)
            job = answer.raise_for_status().json()
            self._api.job_answers.append(job)
            if ending == "succeeded":
                await self._until_kept(asset, job_id)
            if {each["name"] for each in job["steps"] if each["state"] == "succeeded"} >= {*wanted}:
                return job

    async def _until_kept(self, asset: str, job_id: str) -> None:
        for pause in _POLLS.waits():
            answer = await self._api.insist("GET", f"/v1/assets/{asset}")
            if answer.is_success:
                self._api.asset_answers.append(shown := answer.json())
                if any(each["job_id"] == job_id for each in shown["slots"]["first"]["sets"]):
                    return
            await asyncio.sleep(pause)

    async def _rewind(self, asset: str, how: str, to: str | None, links: list[str]) -> Any:
        asked_at, body = now(), {"to": to} if to else {}
        answer = await self._api.insist("POST", f"/v1/assets/{asset}/{how}", json=body)
        self._api.asset_answers.append(shown := answer.raise_for_status().json())
        answers = await self._api.ask_every_process(links)
        self.rewinds.append(Rewind(asked_at, to, shown, answers))
        return shown

    @contextlib.contextmanager
    def _files_hidden(self, steps: list[dict[str, Any]]) -> Iterator[None]:
        first = next(each["job_id"] for each in steps if each["name"] == "first")
        (folder,) = self._mix.storage.glob(f"approved/*/{first}_*")
        hidden = folder.rename(self._mix.storage.with_name("hidden"))
        try:
            yield
        finally:
            hidden.rename(folder)
