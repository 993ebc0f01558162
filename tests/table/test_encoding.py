"""Where the table takes a quicker way than its libraries', the result must be theirs."""

import json

from aiokafka.partitioner import murmur2 as theirs
from hypothesis import given
from hypothesis import strategies as st

from processors.table import codec
from schemas.base import to_datetime
from schemas.emissions import TRANSITION, Transition
from schemas.topics import Topic
from streams.kafka.murmur import murmur2
from streams.table.logic import Transaction

TEXT = st.text() | st.just('"from_":')
SECONDS = st.integers(0, 10**10).map(lambda millis: millis / 1000)


@given(st.binary(max_size=200))
def test_a_key_hashes_as_in_kafka(key):
    assert murmur2(key) == theirs(key)


@given(
    st.builds(
        Transition,
        job_id=TEXT,
        number=st.integers(1, 9),
        code=st.none() | TEXT,
        at=st.integers(0, 2**42).map(to_datetime),
        seconds_in_state=SECONDS,
        seconds_since_upload=SECONDS,
        seconds_to_queue=st.none() | SECONDS,
    )
)
def test_a_transition_is_written_as_its_contract_would_write_it(transition):
    transaction = Transaction(Topic.STATE, 0, 1, now=0)
    codec.write(transition, None, transaction)
    [(_, value, _)] = transaction.records[Topic.TRANSITIONS, 0]
    assert json.loads(value) == json.loads(TRANSITION.dump_json(transition))
