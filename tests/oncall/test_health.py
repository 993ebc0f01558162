import asyncio
import threading

import httpx
import pytest
from prometheus_client import Gauge

from schemas.settings.metrics import MetricsSettings
from streams.errors import SetupError
from streams.role import Role
from streams.telemetry.health import serve_health
from tests.support import async_wait_for, wait_for

_http = httpx.Client(trust_env=False, verify=False, timeout=30)


@pytest.fixture
def role():
    return Role("table", partitions=2)


async def get(url):
    return await asyncio.to_thread(_http.get, url)


async def test_a_role_is_ready_from_catching_up_until_it_is_stopped(role):
    async with serve_health(MetricsSettings(), role) as url:
        assert (await get(f"{url}/live")).status_code == 200
        assert (await get(f"{url}/ready")).status_code == 503
        role.ready = True
        assert (await get(f"{url}/ready")).status_code == 200
        role.stopping.set()
        assert (await get(f"{url}/ready")).status_code == 503
        assert (await get(f"{url}/other")).status_code == 404


async def test_a_role_that_stops_beating_is_neither_live_nor_ready(role):
    role.ready = True
    async with serve_health(MetricsSettings(), role) as url:
        role.last_beat -= 61
        assert (await get(f"{url}/live")).status_code == 503
        assert (await get(f"{url}/ready")).status_code == 503
        assert 'onetake_role_live{role="table"} 0.0' in (await get(f"{url}/metrics")).text
        role.beat()
        assert (await get(f"{url}/live")).status_code == 200


async def test_a_wedged_event_loop_is_not_live_although_beats_go_on(role):
    async with serve_health(MetricsSettings.model_construct(wedged_seconds=0.2), role) as url:
        role.last_beat = float("inf")
        # This wait blocks the loop.
        wait_for(lambda: _http.get(f"{url}/live").status_code == 503, "the role to be wedged")

        async def live():
            return (await get(f"{url}/live")).is_success

        await async_wait_for(live, "the role to recover")


async def test_metrics_are_collected_on_the_roles_own_thread(role):
    role.lag, role.last_progress = 7, 1234
    on_loop = Gauge("on_loop", "", registry=role.registry)
    here = threading.get_ident()
    on_loop.set_function(lambda: threading.get_ident() == here)
    async with serve_health(MetricsSettings(), role) as url:
        lines = (await get(f"{url}/metrics")).text.splitlines()
    assert "on_loop 1.0" in lines
    assert 'onetake_role_lag_records{role="table"} 7.0' in lines
    assert 'onetake_role_last_progress_timestamp_seconds{role="table"} 1234.0' in lines


async def test_a_port_that_is_taken_names_the_setting(role):
    async with serve_health(MetricsSettings(), role) as url:
        taken = MetricsSettings(port=httpx.URL(url).port)
        with pytest.raises(SetupError, match=r"in use.*metrics\.port"):
            async with serve_health(taken, Role("slo", 2)):
                pass
