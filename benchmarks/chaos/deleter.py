"""Makes assets and deletes them, or erases their accounts, while the faults strike."""

import asyncio
import itertools
import random
import re
import time
from collections.abc import Awaitable, Callable
from functools import partial
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

from benchmarks.chaos import graphs, scripts
from benchmarks.chaos.api_user import ApiUser
from benchmarks.chaos.disk import SmallDisk
from benchmarks.chaos.evidence import Deletion, now
from benchmarks.chaos.jobs import Mix
from benchmarks.chaos.traffic import Traffic

_PROMISED_SECONDS = 60
_ERASURE_EVERY = 4

_Deleting = Callable[[], Awaitable[None]]


class Deleter:
    def __init__(
        self, api: ApiUser, traffic: Traffic, mix: Mix, disk: SmallDisk, seed: int
    ) -> None:
        self._api = api
        self._traffic = traffic
        self._mix = mix
        self._disk = disk
        self._dice = random.Random(f"deleter {seed}")
        self._paths: dict[str, list[str]] = {}
        self._files: list[str] = []
        self._made_earlier: list[_Deleting] = []
        self.deletions: list[Deletion] = []
        self.stopping = False

    async def make_for_later(self, count: int) -> None:
        """Assets and an account that `run` deletes, one with each of its own."""
        self._made_earlier.append(await self._make_account("doomed-early-account"))
        for number in range(count):
            self._made_earlier.append(await self._make_asset(f"doomed-early-{number}", False))

    async def run(self, pause_seconds: int) -> None:
        """Until it is told to stop, and has deleted something that was published."""
        # The asset that stays, and needs the shared original.
        await self._traffic.until_one_succeeds("kept", lambda _: self._mix.poster("kept"))
        for number in itertools.count():
            if self._made_earlier:
                await self._made_earlier.pop()()
            await (await self._make_asset(f"doomed-{number}", number % _ERASURE_EVERY == 0))()
            if number % _ERASURE_EVERY == 0:
                await (await self._make_account(f"doomed-account-{number}"))()
            for _ in range(2 * pause_seconds):
                if self.stopping and any(each.links for each in self.deletions):
                    for delete in self._made_earlier:
                        await delete()
                    return
                await self._ask_again()
                await asyncio.sleep(0.5)

    async def finish(self) -> None:
        """With every role up, the files have the minute that is promised."""
        give_up_at = time.monotonic() + _PROMISED_SECONDS
        doomed = re.compile("|".join(map(re.escape, self._files)))
        while self._files and time.monotonic() < give_up_at:
            if not any(doomed.search(str(file)) for file in self._disk.files()):
                break
            await asyncio.sleep(0.5)
        for each in self.deletions:
            paths = [*self._paths[each.asset], f"/v1/jobs/{each.asset}-racing"]
            each.answers += await self._api.ask_every_process(paths)

    async def _make_asset(self, asset: str, with_pipeline: bool) -> _Deleting:
        """One job has an original of its own, one shares it, and one races the deletion."""
        own = await self._api.upload(self._mix, asset)
        made = {
            f"{asset}-own": self._mix.poster(asset) | {"source": own},
            f"{asset}-shared": self._mix.poster(asset),
        }
        if with_pipeline:
            made[f"{asset}-chain"] = self._mix.chain(asset) | {"options": graphs.chain_options()}
        await asyncio.gather(*(self._traffic.see_through(id_, **it) for id_, it in made.items()))
        links = []
        for job_id in made:
            links += await self._working_links(job_id)
        return partial(self._delete, asset, made, links)

    async def _delete(self, asset: str, made: dict[str, dict[str, Any]], links: list[str]) -> None:
        paths = [*links, f"/v1/assets/{asset}", *(f"/v1/jobs/{job_id}" for job_id in made)]
        self._begin(f"{asset}-racing", self._mix.poster(asset))
        await self._traffic.until_stored(f"{asset}-racing")
        await asyncio.sleep(self._dice.uniform(0, 0.5))
        asked_at = now()
        answer = await self._api.insist("DELETE", f"/v1/assets/{asset}")
        answers = await self._api.ask_every_process(paths)
        self.deletions.append(Deletion(asset, asked_at, answer.status_code, links, answers))
        self._paths[asset] = paths
        self._files += [f"/{asset}-", made[f"{asset}-own"]["source"].rpartition("/")[2]]
        for job_id, asked in made.items():
            self._begin(job_id, asked)  # As a producer that delivers it again.

    async def _make_account(self, account: str) -> _Deleting:
        """Its one asset has its name."""
        issued = await self._api.insist("POST", "/v1/tokens", json={"account": account})
        bearer = {"Authorization": f"Bearer {issued.raise_for_status().json()['token']}"}
        own, job_id = await self._api.upload(self._mix, account, account), f"{account}-own"
        asked = self._mix.poster(account) | {"source": own, "account": account}
        await self._traffic.see_through(job_id, **asked)
        return partial(self._erase, account, asked, await self._working_links(job_id), bearer)

    async def _erase(
        self, account: str, asked: dict[str, Any], links: list[str], bearer: dict[str, str]
    ) -> None:
        job_id = f"{account}-own"
        paths = [*links, f"/v1/assets/{account}?account={account}", f"/v1/jobs/{job_id}"]
        asked_at = now()
        answer = await self._api.insist("DELETE", f"/v1/accounts/{account}")
        answers = await self._api.ask_every_process(paths)
        as_user = [
            status for _, status in await self._api.ask_every_process(["/v1/me"], headers=bearer)
        ]
        self.deletions.append(
            Deletion(account, asked_at, answer.status_code, links, answers, as_user)
        )
        self._paths[account] = paths
        self._files.append(f"/{account}/")
        self._begin(job_id, asked)

    def _begin(self, job_id: str, asked: dict[str, Any]) -> None:
        self._traffic.begin(job_id, scripts.plain(job_id, **asked))

    async def _working_links(self, job_id: str) -> list[str]:
        job = await self._ended(job_id)
        links = [urlsplit(each["url"]).path for each in job["outputs"]]
        self._files += [f"/{step['job_id']}_" for step in job.get("steps", ())]
        for link in links[:1]:
            (await self._api.insist("GET", link)).raise_for_status()
        return links[:1]

    async def _ended(self, job_id: str) -> dict[str, Any]:
        seen = {"min_number": self._traffic.endings[job_id]["number"]}
        while True:
            answer = await self._api.insist("GET", f"/v1/jobs/{job_id}", params=seen)
            is_behind = answer.status_code == HTTPStatus.NOT_FOUND or not answer.json().get("ended")
            if not (is_behind and self._api.is_of_release):  # 0.1.0 has no `min_number`.
                return answer.raise_for_status().json()
            await asyncio.sleep(0.5)

    async def _ask_again(self) -> None:
        """A restart or a rebuild may be under way."""
        deletion = self._dice.choice(self.deletions)
        path = self._dice.choice(self._paths[deletion.asset])
        deletion.answers += await self._api.ask_every_process([path])
