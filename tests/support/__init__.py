"""What the tests of every area share."""

from tests.support.deployment import OPERATOR_TOKEN, Deployment
from tests.support.machine import REPOSITORY, require_program, run_onetake, shared_media
from tests.support.waiting import async_wait_for, wait_for

__all__ = [
    "OPERATOR_TOKEN",
    "REPOSITORY",
    "Deployment",
    "async_wait_for",
    "require_program",
    "run_onetake",
    "shared_media",
    "wait_for",
]
