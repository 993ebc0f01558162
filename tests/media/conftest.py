import pytest

from tests.media.operations import Operations


@pytest.fixture
def run(tmp_path):
    return Operations(tmp_path)
