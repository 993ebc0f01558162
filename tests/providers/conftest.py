import pytest

from tests.support import clips


@pytest.fixture(scope="session")
def video(tmp_path_factory):
    """Two seconds at 16:9, which is what every job here asks for."""
    return clips.clip(tmp_path_factory.mktemp("providers") / "video.mp4").read_bytes()
