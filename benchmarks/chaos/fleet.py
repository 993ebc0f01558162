"""The role processes, kept at strength."""

import asyncio
import glob
import os
import shutil
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks.release import released
from streams.process.ports import LOOPBACK, free_port
from tests.support import Deployment
from tests.support.role_process import RoleProcess

_FAKETIME = "/usr/lib/*/faketime/libfaketimeMT.so.1"


def wrong_clock(offset: str) -> dict[str, str]:
    """The environment of a process whose time of day is wrong by, say, `+3h`."""
    if not (found := glob.glob(_FAKETIME)):  # noqa: PTH207
        raise SystemExit("A wrong clock needs libfaketime: apt install faketime")
    return {
        "LD_PRELOAD": found[0],
        "FAKETIME": offset,
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        # With this workaround on, a timed wait for Python's lock can return at once, for ever.
        "FAKETIME_FORCE_MONOTONIC_FIX": "0",
    }


class Member(RoleProcess):
    doomed = False
    api_port = 0
    is_of_release = False

    @property
    def api_url(self) -> str:
        return f"http://{LOOPBACK}:{self.api_port}"


class Fleet:
    def __init__(self, deployment: Deployment, module: str, env: Mapping[str, str]) -> None:
        self.deployment = deployment
        self.module = module
        self.env = {**os.environ, **env}
        self.logs = deployment.folder / "logs"
        self.members: list[Member] = []
        self.crashes: Counter[str] = Counter()
        """Processes that ended with nobody having touched them."""
        self.on_release: set[str] = set()
        """The roles that are started from release 0.1.0."""
        self._release_config = deployment.folder / "release.toml"

    @property
    def index_file(self) -> Path:
        return self.deployment.settings.data_dir / "index.sqlite"

    def begin_on_release(self, roles: Sequence[str]) -> None:
        """Its processes keep the configuration as it is now."""
        self.on_release = set(roles)
        shutil.copy(self.deployment.config_path, self._release_config)

    def runs_release(self, *roles: str) -> bool:
        return any(m.is_of_release and m.role in roles and m.running for m in self.members)

    def fill_up(self, roles: Sequence[str]) -> None:
        for role in (Counter(roles) - Counter(member.role for member in self.of())).elements():
            self.launch(role)

    def launch(self, role: str, env: Mapping[str, str] | None = None) -> Member:
        log = self.logs / f"{len(self.members):03}-{role}.log"
        port = free_port()
        env = {**self.env, "ONETAKE_API__PORT": str(port), **(env or {})}
        if role in self.on_release:
            member = Member(role, self._release_config, log, env, released())
        else:
            program = (sys.executable, "-m", self.module)
            member = Member(role, self.deployment.config_path, log, env, program)
        member.api_port, member.is_of_release = port, role in self.on_release
        self.members.append(member)
        return member

    async def stop(self, member: Member) -> None:
        member.doomed = True
        await asyncio.to_thread(member.stop, 30)

    def of(self, role: str | None = None) -> list[Member]:
        return [m for m in self.members if role in (None, m.role) and not m.doomed]

    async def all_ready(self, *roles: str) -> None:
        """Also replaces any process that has crashed, as an orchestrator would."""
        while True:
            for member in self.of():
                if not member.running:
                    member.doomed = True
                    self.crashes[member.log.stem] += 1
                    self.launch(member.role)
            wanted = [member for member in self.of() if not roles or member.role in roles]
            if all([await asyncio.to_thread(member.probe, "/ready") for member in wanted]):
                return
            await asyncio.sleep(0.25)

    async def aclose(self) -> None:
        for member in self.members:
            member.reap()
