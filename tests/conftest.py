import contextlib
import functools
import gc
import os
import sys
from pathlib import Path

import pytest
import structlog
from httpx._transports import default as httpx_transport

from streams.process.ports import choose_from
from tests.storage.host import Host
from tests.support import REPOSITORY, Deployment, fast, schedule
from tests.support.brokers import shared_broker, temporary_broker
from tests.support.ports import share_of


def pytest_addoption(parser):
    parser.addoption("--fast", action="store_true", help="Only tests without the fixture `system`.")


def pytest_configure(config):
    # At Python's default of 700, the collector would walk every imported library again and again.
    gc.set_threshold(50_000)
    # Each client, and so each `httpx.get`, would spend 35 ms on reading the same certificates.
    httpx_transport.create_ssl_context = functools.cache(httpx_transport.create_ssl_context)
    # The default draws each logged exception with its source and locals, which takes a second.
    structlog.dev.ConsoleRenderer.get_active().exception_formatter = structlog.dev.plain_traceback
    config.pluginmanager.register(fast)
    config.pluginmanager.register(schedule)
    if worker := getattr(config, "workerinput", None):
        choose_from(share_of(worker["workerid"], worker["workercount"]))
    programs = (Path(sys.executable).parent, os.environ["PATH"], REPOSITORY / ".tools" / "bin")
    os.environ["PATH"] = os.pathsep.join(map(str, programs))
    # A developer's own settings must not point a test at a real deployment.
    for name in [name for name in os.environ if name.startswith(("ONETAKE_", "OTEL_"))]:
        del os.environ[name]
    # The tests start hundreds of processes, which should not each compile the same modules.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    # xdist's workers inherit the variable, and so share one broker.
    workers_need_it = config.getoption("numprocesses", None) and not config.getoption("fast")
    if workers_need_it and not os.environ.get("TEST_KAFKA"):
        running = contextlib.ExitStack()
        config.add_cleanup(running.close)
        os.environ["TEST_KAFKA"] = running.enter_context(shared_broker()).address


@pytest.fixture(scope="session")
def system():
    """Lets a test start servers and installed programs, and so keeps it out of the fast set."""


@pytest.fixture(scope="session")
def broker(system):
    """The address of the broker that all tests share: TEST_KAFKA, or else one started here."""
    if address := os.environ.get("TEST_KAFKA"):
        yield address
    else:
        with shared_broker() as started:
            yield started.address


@pytest.fixture
def own_broker(system):
    """A `Broker` that the test may `stop`, `kill` and `start` again."""
    with temporary_broker() as started:
        yield started


@pytest.fixture
def deploy(broker):
    """Makes deployments that last for one test: `deploy(config, partitions=2)`."""
    with contextlib.ExitStack() as made:
        yield lambda *args, **options: made.enter_context(Deployment(broker, *args, **options))


def pytest_runtest_setup():
    Deployment.last_logs.clear()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.failed:
        report.sections += Deployment.last_logs
        for deployment in Deployment.active:
            report.sections += deployment.log_tails()
    return _strict_in_ci(report)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _strict_in_ci((yield))


def _strict_in_ci(report):
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"In CI a skip is a failure. {report.longrepr[2]}"
    return report


@pytest.fixture(scope="module")
def host():
    with Host() as server:
        yield server
