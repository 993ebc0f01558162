import pytest

from tests.support import Deployment
from tests.table.jobs import CONFIG


@pytest.fixture(scope="module")
def table(broker):
    """A table that the module's tests share."""
    with Deployment(broker, CONFIG) as deployment:
        deployment.start("table")
        yield deployment
