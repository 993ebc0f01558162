"""Starts Kafka and the roles, keeps them running, and stops them in order."""

import asyncio
import math
import os
import signal
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from onetake.api.listener import INHERITED, SHARED, listen
from onetake.config import PREFIX, STACK_SETTINGS, Table, checked
from onetake.role_names import RoleName
from onetake.roles import grace_seconds
from onetake.stack.folder import STACK_FILE, claimed, write_private
from onetake.stack.launch import role_command
from onetake.stack.plan import Ports, checked_for_stack, for_roles, kafka_login, needed_roles
from onetake.stack.preflight import check_roles
from onetake.stack.service import RoleService, Say, Service
from processors.storage.disk import Disk
from processors.storage.layout import INCOMING
from processors.storage.spool import remove_stale
from schemas.settings.root import Settings
from streams.broker.download import jar_cache
from streams.broker.guard import restrict_anonymous
from streams.broker.node import FRUGAL_JVM, FRUGAL_PROPERTIES, Broker
from streams.errors import SetupError
from streams.kafka.publisher import KafkaUnavailable
from streams.process.child import Child
from streams.process.ports import address, free_port
from streams.topics.admin import create_topics

TEND_SECONDS = 0.2
_CALM_TEND_SECONDS = 1
_REMINDER_SECONDS = 30
_TRIES_AT_START = 2
_RELOAD_SECONDS = 60
"""After this long, a role that runs but is not ready no longer holds up a reload."""
_NEARLY_NOTHING = 16 * 2**20


@contextmanager
def running_stack(given: Table, say: Say) -> Iterator["Stack"]:
    """Yields once every role is at work."""
    settings = checked_for_stack(given)
    with ExitStack() as ending:
        with _explained(settings.data_dir):
            ending.enter_context(claimed(settings.data_dir))
            stack = Stack(settings, say)
        # Reached even if a second Ctrl-C cuts the orderly stop short.
        ending.callback(stack.kill)
        ending.callback(stack.stop)
        with _explained(stack.folder):
            stack.start(given)
        yield stack


@contextmanager
def _explained(folder: Path) -> Iterator[None]:
    """A full disk shows as all kinds of failure."""
    try:
        yield
    except (OSError, SetupError) as error:
        text = f"{error}." if isinstance(error, OSError) else str(error)
        if (space := Disk(folder).space()) and space.free < _NEARLY_NOTHING:
            text += f"\nThe disk of {folder} is full. Free some room on it, and try again."
        raise SetupError(text) from None


class Stack:
    def __init__(self, settings: Settings, say: Say) -> None:
        self.settings = settings
        self.folder = settings.data_dir.absolute()
        self._say = say
        self._ports = Ports.choose(settings)
        login = kafka_login(self.folder, self._ports)
        self._broker = Broker(
            self.folder / "kafka",
            port=self._ports.kafka,
            login=login,
            properties=FRUGAL_PROPERTIES,
            jvm_options=FRUGAL_JVM,
        )
        self._kafka: Service | None = None
        self._roles: list[RoleService] = []
        self._relief: RoleService | None = None
        """A second API, which serves while the roles restart."""
        self._reloading = False
        self._listeners: dict[str, socket.socket] = {}
        self._given: Table = {}
        self._announced: dict[str, Any] | None = None

    @property
    def api(self) -> str:
        return f"http://{address(self.settings.api.host, self._ports.api)}"

    @property
    def kafka(self) -> str:
        """The address for clients that have no credentials."""
        return self._broker.address

    @property
    def token(self) -> str:
        assert self.settings.api.operator_token
        return self.settings.api.operator_token.get_secret_value()

    @property
    def metrics(self) -> dict[str, str]:
        return {role.name: f"http://{role.address}/metrics" for role in self._roles}

    def start(self, given: Table) -> None:
        self._say("Starting Kafka." if jar_cache().exists() else "Downloading Kafka (43 MB).")
        # No upload or render is under way, so these are what killed processes left.
        for folder in (self.folder, self.folder / "storage"):
            remove_stale(folder / INCOMING, seconds=0)
        self._kafka = Service("kafka", self._broker.launch, self._say)
        self._wait_for_kafka()
        given = self._accepted(given, self.settings, patient=True)
        self._adopt(given)
        self._start_roles(needed_roles(self.settings))
        self._announce()

    def configure(self, given: Table) -> None:
        """Run the roles under this configuration. If it is refused, they go on as they were."""
        before = self._given
        try:
            with _explained(self.folder):
                given = self._accepted(given, checked_for_stack(given))
                with self._relieved():
                    try:
                        self._restart_roles(given)
                    except (SetupError, OSError):
                        if self._given is not before:
                            self._restart_roles(before, excused=[SetupError])
                        raise
        finally:
            self._close_listeners(keeping=self.settings.api.host)

    def _accepted(self, given: Table, settings: Settings, *, patient: bool = False) -> Table:
        """The configuration for the roles, once all that can be tried beforehand has been."""
        given = for_roles(given, settings, self.folder, self._ports)
        settings = checked(given)
        check_roles(settings, running=self.settings)
        if settings.api.host not in self._listeners:
            # A new host may overlap the old, as 0.0.0.0 does 127.0.0.1.
            self._listeners[settings.api.host] = listen(settings.api, reuse_port=True)
        while True:
            try:
                asyncio.run(restrict_anonymous(settings.kafka, RoleName))
                asyncio.run(create_topics(settings))
            except KafkaUnavailable:
                if not (patient and self._kafka and self._kafka.child.running):
                    raise SetupError(f"Kafka does not answer. See {self._broker.log}") from None
                self._say(f"Still waiting for Kafka. See {self._broker.log}")
                time.sleep(1)
            else:
                return given

    def _adopt(self, given: Table) -> None:
        write_private(self.folder / STACK_SETTINGS, given)
        self._given, self.settings = given, checked(given)

    def _restart_roles(self, given: Table, excused: Sequence[type[Exception]] = ()) -> None:
        self._adopt(given)
        _stop(self._roles, self.settings)
        self._roles = []
        # The API last, so that it finds an index that is at work.
        others = [role for role in needed_roles(self.settings) if role is not RoleName.API]
        with suppress(*excused):
            self._start_roles(others, _RELOAD_SECONDS)
        with suppress(*excused):
            self._start_roles([RoleName.API])

    @contextmanager
    def _relieved(self) -> Iterator[None]:
        self._reloading = True
        try:
            self._relief = self._start_role(RoleName.API, free_port())
            # If the API cannot start as things are, the reload may be what mends it.
            with suppress(SetupError):
                self._wait_ready([self._relief])
            yield
        finally:
            _stop([self._relief] if self._relief else [], self.settings)
            self._relief, self._reloading = None, False

    @property
    def seconds_to_tend(self) -> float:
        """For a caller that also tends whenever a child ends."""
        is_calm = not any(service.awaits_restart for service in self._services())
        return _CALM_TEND_SECONDS if is_calm else TEND_SECONDS

    def tend(self) -> None:
        """Call every `TEND_SECONDS`, or `seconds_to_tend`."""
        for service in self._services():
            service.tend()
        if self._announced and not self._reloading:
            # On a full disk it is tried again.
            with suppress(OSError):
                self._announce()

    def stop(self) -> None:
        """The roles first, since they need Kafka to hand over their work."""
        (self.folder / STACK_FILE).unlink(missing_ok=True)
        # Callers are refused once the API has let go too, and not left waiting.
        self._close_listeners()
        _stop(self._roles, self.settings)
        self._broker.stop()

    def kill(self) -> None:
        for service in self._services():
            service.child.reap()

    def _services(self) -> list[Service]:
        return [each for each in (self._kafka, *self._roles, self._relief) if each]

    def _close_listeners(self, keeping: str | None = None) -> None:
        for host in self._listeners.keys() - {keeping}:
            self._listeners.pop(host).close()

    def _start_roles(self, roles: Sequence[RoleName], patience: float = math.inf) -> None:
        self._say(f"Starting {', '.join(roles)}.")
        already = len(self._roles)
        self._roles.extend(self._start_role(role, self._ports.metrics[role]) for role in roles)
        self._wait_ready(self._roles[already:], patience)

    def _start_role(self, role: RoleName, port: int) -> RoleService:
        # A role reads the copy that we checked, so a half-edited file cannot break its restart.
        env = {name: value for name, value in os.environ.items() if not name.startswith(PREFIX)}
        env[f"{PREFIX}METRICS__PORT"] = str(port)
        log = self.folder / "logs" / f"{role}.log"
        metrics = self.settings.metrics

        def launch() -> Child:
            command = role_command(role, self.folder, is_first_start=not self._announced)
            if role is not RoleName.API:
                return Child(command, log, env)
            listener = self._listeners[self.settings.api.host].fileno()
            shared = {SHARED: "1"} if self._reloading else {}
            return Child(command, log, env | {INHERITED: str(listener)} | shared, [listener])

        return RoleService(
            role, launch, self._say, address(metrics.host, port), metrics.wedged_seconds
        )

    def _wait_for_kafka(self) -> None:
        assert self._kafka
        for _ in self._waiting(lambda: "Kafka", self._broker.log):
            if self._broker.started:
                return
            if not self._kafka.child.running:
                raise SetupError(f"Kafka did not start. See {self._broker.log}")

    def _wait_ready(self, roles: Sequence[RoleService], patience: float = math.inf) -> None:
        waiting = list(roles)
        for waited in self._waiting(
            lambda: ", ".join(each.name for each in waiting), self.folder / "logs"
        ):
            waiting[:] = [role for role in waiting if not role.ready]
            if not waiting or waited > patience:
                return
            self.tend()
            for role in waiting:
                if role.failures >= _TRIES_AT_START:
                    raise SetupError(
                        f"The {role.name} role cannot start. {_why_it_ended(role.child)}"
                    )

    def _waiting(self, what: Callable[[], str], log: Path) -> Iterator[float]:
        """Yields the seconds so far, without end: a busy machine is slow, but gets there."""
        began = time.monotonic()
        remind_at = began + _REMINDER_SECONDS
        while True:
            yield time.monotonic() - began
            if time.monotonic() > remind_at:
                remind_at += _REMINDER_SECONDS
                self._say(f"Still waiting for {what()}. See {log}")
            time.sleep(TEND_SECONDS)

    def _announce(self) -> None:
        description = {
            "v": 1,
            "bootstrap_servers": self.kafka,
            "api": self.api,
            "token": self.token,
            "metrics": self.metrics,
            "pids": {service.name: service.child.pid for service in self._services()},
        }
        if description != self._announced:
            write_private(self.folder / STACK_FILE, description)
            self._announced = description


def _stop(roles: Sequence[RoleService], settings: Settings) -> None:
    """The worker first, since it needs the table to finish its jobs."""
    workers = [role for role in roles if role.name == RoleName.WORKER]
    for group in (workers, [role for role in roles if role not in workers]):
        for role in group:
            role.child.send(signal.SIGTERM)
        asked_at = time.monotonic()
        for role in group:
            role.child.reap(asked_at + grace_seconds(role.name, settings) + 2 - time.monotonic())


def _why_it_ended(child: Child) -> str:
    _, refused, reason = f"\n{child.output()}".rpartition("\nError: ")
    return reason.strip() if refused else f"See {child.log}"
