from contextlib import ExitStack

import pytest

from tests.support import clips


@pytest.fixture(scope="session")
def video(tmp_path_factory):
    """Two seconds at 16:9, which is what every job here asks for."""
    return clips.clip(tmp_path_factory.mktemp("providers") / "video.mp4").read_bytes()


@pytest.fixture
def serve(monkeypatch):
    """Starts a stand-in, and puts its secrets in the environment."""
    with ExitStack() as stack:

        def start(kind, *arguments, **options):
            stand_in = stack.enter_context(kind(*arguments, **options))
            for name, value in stand_in.env.items():
                monkeypatch.setenv(name, value)
            return stand_in

        yield start
