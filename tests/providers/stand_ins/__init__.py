"""Paid providers, played on loopback. Each counts its calls, and can be told to misbehave.

    with Replicate(video) as studio:
        studio.scripts["a cat"] = Script(states=["running"], cancel=[503])
        ...  # [providers.studio] is studio.settings(), with studio.env in the environment
        assert studio.count("submit", "a cat") == 1

A job is known by its tag, which is its prompt.
"""

from tests.providers.stand_ins.fal import Fal
from tests.providers.stand_ins.mediaconvert import MediaConvert
from tests.providers.stand_ins.replicate import Replicate
from tests.providers.stand_ins.runway import Runway
from tests.providers.stand_ins.scripts import DROP, HANG, Answer, Hold, Script

__all__ = [
    "DROP",
    "HANG",
    "Answer",
    "Fal",
    "Hold",
    "MediaConvert",
    "Replicate",
    "Runway",
    "Script",
]
