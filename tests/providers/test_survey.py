import asyncio
import signal
from contextlib import aclosing

import psutil
import pytest

from processors.providers.adapter import Footage
from processors.providers.survey import Surveyor
from processors.storage import open_storage
from schemas.codes import JobFailure
from schemas.offers import DEFAULT_OFFERS
from schemas.plans import make_plan
from schemas.settings.root import Settings
from tests.support import clips

PLAN = make_plan("normalize", DEFAULT_OFFERS["normalize"], {})


async def test_a_phone_clip_is_measured_upright_and_a_crash_costs_one_job(tmp_path):
    storage = open_storage(Settings(data_dir=tmp_path))
    source = clips.clip(tmp_path / "storage" / "a.mp4", rotation=90, click_at=1).as_uri()
    upright = Footage((180, 320), 25, has_sound=True)
    before = set(psutil.Process().children())
    async with aclosing(Surveyor(storage)) as surveyor:
        assert await surveyor.survey(source, PLAN) == upright

        [child] = set(psutil.Process().children()) - before
        child.suspend()

        doomed = asyncio.create_task(surveyor.survey(source, PLAN))
        await asyncio.sleep(0)
        child.send_signal(signal.SIGABRT)
        child.resume()
        with pytest.raises(JobFailure, match="source_unreadable"):
            await doomed

        assert await surveyor.survey(source, PLAN) == upright
    assert set(psutil.Process().children()) <= before
