"""Topics, a folder and role processes of a test's own, on a broker that others share."""

import contextlib
import json
import os
import shutil
import tempfile
import uuid
from pathlib import Path
from typing import ClassVar

import httpx
import tomli_w

from onetake.config import load_settings
from schemas.policies import merged
from schemas.states import ENDINGS
from streams.process.ports import LOOPBACK, free_port
from tests.support.machine import ONETAKE, run_onetake
from tests.support.role_process import RoleProcess
from tests.support.topics import Topics
from tests.support.waiting import wait_for

OPERATOR_TOKEN = "operator-token-of-the-tests-0123456789"


class Deployment:
    """Use as `with Deployment(broker, config) as deployment`. `config` is the TOML, as a dict."""

    active: ClassVar[list["Deployment"]] = []
    last_logs: ClassVar[list[tuple[str, str]]] = []
    """Of the deployment closed last, for a test that fails inside its `with`."""

    def __init__(
        self, broker, config=None, *, partitions=2, create_topics=True, env=None, program=ONETAKE
    ):
        self.program = program
        """The `onetake` command, for the processes that start from now on."""
        self.folder = Path(tempfile.mkdtemp(prefix="onetake-test-"))
        self.config_path = self.folder / "onetake.toml"
        self.env = env or {}
        self.processes = []
        # A test's own `Broker` may be dead or frozen at the end, and its topics go with it.
        self._shares_broker = isinstance(broker, str)
        self.config = {
            "data_dir": str(self.folder / "data"),
            "kafka": {
                "bootstrap_servers": getattr(broker, "address", broker),
                "topic_prefix": f"test-{uuid.uuid4().hex[:10]}",
                "partitions": partitions,
            },
            "api": {"port": free_port(), "operator_token": OPERATOR_TOKEN, "signing_key": "k" * 32},
        }
        self.configure(config or {})
        self.settings.data_dir.mkdir(parents=True, exist_ok=True)
        self.topics = Topics(self.settings)
        self._closing = contextlib.ExitStack()
        self.active.append(self)
        if create_topics and program == ONETAKE:
            self.topics.create()
        elif create_topics:
            created = self.cli("topics")
            assert created.returncode == 0, created.stderr

    def configure(self, changes):
        """Merge changes into the configuration, for the processes that start from now on."""
        self.config = merged(self.config, changes)
        self.config_path.write_text(tomli_w.dumps(self.config))
        self.settings = load_settings(self.config_path)

    def launch(self, role, env=None):
        """Start one more process of a role, without waiting for it."""
        log = self.folder / f"{len(self.processes)}-{role}.log"
        env = os.environ | self.env | (env or {})
        process = RoleProcess(role, self.config_path, log, env, self.program)
        self.processes.append(process)
        return process

    def start(self, *roles, env=None):
        """Start roles together and wait until they are ready. One role gives one process."""
        processes = [each.wait_ready() for each in [self.launch(role, env) for role in roles]]
        return processes[0] if len(roles) == 1 else processes

    def running(self, role):
        return [each for each in self.processes if each.role == role and each.running]

    def stop(self, role):
        for process in self.running(role):
            process.stop()

    def kill(self, role):
        for process in self.running(role):
            process.kill()

    def logs(self, role=None):
        return "".join(each.output() for each in self.processes if role in (None, each.role))

    def metric(self, role, name, **labels):
        return sum(process.metric(name, **labels) for process in self.running(role))

    def publish(self, topic, value, **placement):
        """Returns the record's partition, offset and timestamp."""
        return self.publish_many(topic, [value], **placement)[0]

    def publish_many(self, topic, values, *, key=..., partition=None, headers=None, codec=None):
        """A value is a dict, a model, text, bytes or None. The key is its job_id unless given."""
        return self.topics.publish(topic, values, key, partition, headers, codec)

    def records(self, topic):
        """Every committed record so far, by partition and offset."""
        return self.topics.read(topic)

    def read(self, topic, /, **fields):
        """The JSON of the committed records that have these values."""
        values = (json.loads(record.value) for record in self.records(topic) if record.value)
        return [each for each in values if all(each.get(k) == v for k, v in fields.items())]

    def expect(self, topic, /, **fields):
        """Wait for a record that has these values, and return the first."""
        return wait_for(lambda: self.read(topic, **fields), f"{fields} in {topic}")[0]

    def ending(self, job_id):
        """Wait for the transition that ends a job."""

        def endings():
            return [t for t in self.read("transitions", job_id=job_id) if t["to"] in ENDINGS]

        return wait_for(endings, f"{job_id} to end")[0]

    @property
    def api_url(self):
        return f"http://{LOOPBACK}:{self.settings.api.port}"

    def api(self, token=OPERATOR_TOKEN):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        client = httpx.Client(base_url=self.api_url, headers=headers, timeout=60, trust_env=False)
        self._closing.callback(client.close)
        return client

    def cli(self, *arguments, env=None, **options):
        """Run `onetake ...` with this deployment's configuration, API and operator token."""
        found_by = {
            "ONETAKE_CONFIG": str(self.config_path),
            "ONETAKE_API_URL": self.api_url,
            "ONETAKE_TOKEN": OPERATOR_TOKEN,
        }
        env = found_by | self.env | (env or {})
        return run_onetake(*arguments, env=env, program=self.program, **options)

    def close(self):
        self._closing.close()
        for process in self.processes:
            process.reap()
        self.active.remove(self)
        self.last_logs[:] = self.log_tails()
        self.topics.close(delete=self._shares_broker)
        shutil.rmtree(self.folder, ignore_errors=True)

    def log_tails(self):
        return [(f"log of {each.log.stem}", each.output()[-5000:]) for each in self.processes]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
