"""Processes of `onetake work`, each of which reaches the API through a proxy of its own."""

import asyncio
import contextlib
import random
import sys
from collections.abc import AsyncIterator
from pathlib import Path

from benchmarks.chaos import scripts
from benchmarks.chaos.api_user import ApiUser
from benchmarks.chaos.fleet import Fleet
from benchmarks.chaos.jobs import MAX_ATTEMPTS, POOL
from benchmarks.chaos.proxy import LOOPBACK, Proxy
from benchmarks.chaos.traffic import Traffic, until
from streams.process.child import Child
from streams.process.ports import free_port

_PROGRAM = Path(__file__).with_name("pull_job.sh")
_PATIENCE_SECONDS = 30
_WORKERS = 2
_CONCURRENCY = 4


class Puller:
    def __init__(self, name: str, fleet: Fleet, folder: Path, token: str) -> None:
        self.name = name
        self.proxy, self.port = Proxy(), free_port()
        self._log = fleet.logs / f"{name}.log"
        self._command = [sys.executable, "-m", "onetake", "work", POOL, "--name", name]
        self._command += ["--concurrency", str(_CONCURRENCY), "--"]
        self._command += ["sh", str(_PROGRAM), str(folder), name, "{output}"]
        self._env = fleet.env | {
            "ONETAKE_API_URL": f"http://{LOOPBACK}:{self.port}",
            "ONETAKE_TOKEN": token,
            "TMPDIR": str(folder.parent),
            "no_proxy": LOOPBACK,
        }
        self.launch()

    def launch(self) -> None:
        self.child = Child(self._command, self._log, self._env)


class HeldJob:
    """A job whose attempts run until they are let go, so that a fault is sure to find it held."""

    def __init__(self, job_id: str, folder: Path, traffic: Traffic) -> None:
        self.id = job_id
        self._folder = folder
        self._traffic = traffic

    @property
    def holders(self) -> dict[int, str]:
        """By attempt, the worker that began it."""
        begun = (file.name.split() for file in self._folder.glob(f"{self.id} *"))
        return {int(attempt): worker for _, attempt, worker in begun}

    async def wait_for_attempt(self, attempt: int) -> None:
        """Not for ever: while the machine keeps the table behind, no lease runs out."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE_SECONDS):
                await until(lambda: attempt in self.holders or self.id in self._traffic.endings)

    def let_go(self, attempt: int) -> None:
        (self._folder / f"go {self.id} {attempt}").touch()


class Pullers(contextlib.AsyncExitStack):
    def __init__(self, fleet: Fleet, traffic: Traffic) -> None:
        super().__init__()
        self._fleet = fleet
        self._traffic = traffic
        self._folder = fleet.deployment.folder / "pulled"
        self._held = 0
        self.named: dict[str, Puller] = {}

    async def start(self, api: ApiUser) -> None:
        self._folder.mkdir()
        issued = await api.insist("POST", "/v1/tokens", json={"pool": POOL})
        token = issued.raise_for_status().json()["token"]
        for name in (f"puller-{number}" for number in range(_WORKERS)):
            self.named[name] = puller = Puller(name, self._fleet, self._folder, token)
            self.callback(lambda puller=puller: puller.child.reap())
            self.callback(puller.proxy.cut)
            self.callback((await puller.proxy.listen(puller.port, self._any_api_port)).close)

    @property
    def crashed(self) -> list[str]:
        return [name for name, puller in self.named.items() if not puller.child.running]

    @contextlib.asynccontextmanager
    async def holding(self) -> AsyncIterator[HeldJob]:
        """Enters once a worker runs the job. Leaving lets every attempt go."""
        self._held += 1
        job = HeldJob(f"held-{self._held}", self._folder, self._traffic)
        asked = {"workflow": "pulled", "options": {"failures": 0}}
        try:
            while not job.holders:
                # Again at times, since Kafka may not have taken it.
                self._traffic.begin(job.id, scripts.plain(job.id, scripts.POOL_DEADLINE, **asked))
                await job.wait_for_attempt(1)
            yield job
        finally:
            for attempt in range(1, MAX_ATTEMPTS + 1):
                job.let_go(attempt)

    def _any_api_port(self) -> int:
        if not (members := self._fleet.of("api")):
            raise ConnectionRefusedError
        return random.choice(members).api_port
