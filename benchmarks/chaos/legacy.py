"""Leaves things behind on release 0.1.0, and keeps using them through the upgrade and after it."""

import asyncio
import itertools
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

from benchmarks.chaos.api_user import ApiUser
from benchmarks.chaos.evidence import Upgraded, Use
from benchmarks.chaos.jobs import Mix
from benchmarks.chaos.scripts import Script, Send, event, plain
from benchmarks.chaos.traffic import Traffic

_NAME = "legacy"
"""Of its account and its asset, and how the ids of its jobs begin."""
_DAY = 86_400


def _interrupted(job_id: str, story: int) -> tuple[list[Send], list[Send]]:
    """Its records before the upgrade and after. It waits, runs, or has only an early result."""
    (upload,) = plain(job_id, workflow="tracked").at_once
    running, done = (event("status", job_id, state=each) for each in ("running", "succeeded"))
    return [([upload], [done]), ([upload, running], [done]), ([done], [upload])][story]


_OPEN_JOBS = {(id_ := f"{_NAME}-open-{n}"): _interrupted(id_, n % 3) for n in range(12)}


class Legacy:
    def __init__(self, api: ApiUser, traffic: Traffic, mix: Mix) -> None:
        self._api = api
        self._traffic = traffic
        self._mix = mix
        self._uses: list[tuple[str, str, dict[str, str], int]] = []
        """What it is, its path, its headers and the status that it must get."""
        self.seen = Upgraded()
        self.stopping = False

    def is_refused(self, move: dict[str, Any]) -> bool:
        """These webhooks stay pending until no process of 0.1.0 is left."""
        return move["job_id"].startswith(_NAME) and not self.seen.until

    async def make(self) -> None:
        lasting = await self._token()
        minted = await self._token(lasting, scopes=["read"], expires_in_seconds=_DAY)
        revoked = await self._token()
        (await self._api.insist("DELETE", f"/v1/tokens/{revoked['token_id']}")).raise_for_status()
        source = await self._api.upload(self._mix, _NAME, _NAME)
        asked = self._mix.poster(_NAME) | {"source": source, "account": _NAME}
        await self._traffic.until_one_succeeds(f"{_NAME}-published", lambda _: asked)
        asset = f"/v1/assets/{_NAME}"
        self._uses = [
            ("a token", asset, _bearer(lasting), HTTPStatus.OK),
            ("a minted token", asset, _bearer(minted), HTTPStatus.OK),
            ("a revoked token", asset, _bearer(revoked), HTTPStatus.UNAUTHORIZED),
            *(("a link", link, {}, HTTPStatus.OK) for link in await self._links()),
        ]

    def leave_open(self) -> None:
        for job_id, (before, _) in _OPEN_JOBS.items():
            self._traffic.begin(job_id, Script("keyed", at_once=before))

    def finish_open(self) -> None:
        for job_id, (_, after) in _OPEN_JOBS.items():
            self._traffic.begin(job_id, Script("keyed", at_once=after))

    async def keep_a_worker_busy(self) -> None:
        """So that each step of the upgrade finds a job being rendered or checked."""
        for number in itertools.takewhile(lambda _: not self.seen.until, itertools.count()):
            await self._traffic.see_through(f"{_NAME}-busy-{number}", **self._mix.preview())

    async def keep_using(self) -> None:
        """A link that one process has just given out must work on the others too."""
        while not self.stopping:
            for use in self._uses:
                await self._use(*use)
            if not self.seen.until:
                await self._use("a fresh link", (await self._links())[0], {}, HTTPStatus.OK)
            await asyncio.sleep(10 if self.seen.until else 1)

    async def use_at_last(self) -> None:
        """With every role up, a 503 is no longer an answer."""
        for what, path, headers, wanted in self._uses:
            answer = await self._api.insist("GET", path, headers=headers)
            self.seen.uses.append(Use(what, wanted, answer.status_code))

    async def _use(self, what: str, path: str, headers: dict[str, str], wanted: int) -> None:
        answers = await self._api.ask_every_process([path], headers=headers)
        self.seen.uses += [Use(what, wanted, status) for _, status in answers]

    async def _token(self, by: dict[str, str] | None = None, **asked: Any) -> dict[str, str]:
        options = {"headers": _bearer(by)} if by else {}
        body = asked or {"account": _NAME}
        issued = await self._api.insist("POST", "/v1/tokens", json=body, **options)
        return issued.raise_for_status().json()

    async def _links(self) -> list[str]:
        """To a published file, which lasts, and to its original, which is signed for a time."""
        path = f"/v1/assets/{_NAME}?account={_NAME}"
        while not (answer := await self._api.insist("GET", path)).is_success:  # noqa: ASYNC110
            await asyncio.sleep(0.5)
        shown = answer.json()["slots"]["poster"]["published"]
        return [urlsplit(shown[kind][0]["url"]).path for kind in ("outputs", "derived_from")]


def _bearer(issued: dict[str, str]) -> dict[str, str]:
    return {"Authorization": f"Bearer {issued['token']}"}
