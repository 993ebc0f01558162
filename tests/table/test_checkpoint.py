"""Where an owner goes on, and who is given a partition that was added."""

import pytest

from schemas.topics import Topic
from streams.errors import SetupError
from streams.reading.follower import Partition
from streams.table.checkpoint import Checkpoint

STORED = Checkpoint(
    positions={Topic.UPLOADS: 50},
    added_positions={Topic.UPLOADS: {2: 7}},
    topic_ids={Topic.UPLOADS: "old"},
    unread={Topic.UPLOADS: 3},
)
WITHOUT_IDS = Checkpoint.model_validate_json('{"v":1,"positions":{"uploads":50}}')


def resume(checkpoint, number=0, topic_id="old", start=0, end=100):
    partition = Partition(Topic.UPLOADS, number)
    return checkpoint.resume(
        partition, is_added=number > 1, topic_id=topic_id, start=start, end=end
    )


@pytest.mark.parametrize(
    ("checkpoint", "found", "expected"),
    [
        (STORED, {}, (50, 0, False)),
        (STORED, {"start": 60}, (60, 10, False)),
        (STORED, {"number": 2}, (7, 0, False)),
        (STORED, {"number": 4}, (0, 0, False)),
        (STORED, {"number": 4, "start": 9}, (9, 9, False)),
        (STORED, {"topic_id": "new"}, (0, 3, True)),
        (STORED, {"topic_id": "new", "start": 5, "end": 10}, (5, 8, True)),
        (STORED, {"topic_id": "new", "number": 2}, (0, 0, True)),
        (STORED, {"topic_id": None}, (50, 0, False)),
        (WITHOUT_IDS, {}, (50, 0, False)),
        (WITHOUT_IDS, {"end": 10}, (0, 0, True)),
        (Checkpoint(), {"start": 9}, (9, 0, False)),
    ],
)
def test_the_position_what_is_lost_and_whether_the_topic_is_new(checkpoint, found, expected):
    assert resume(checkpoint, **found) == expected


def test_the_same_topic_with_its_end_cut_off_is_refused():
    with pytest.raises(SetupError, match="ends at offset 10, but the table has read until 50"):
        resume(STORED, end=10)
