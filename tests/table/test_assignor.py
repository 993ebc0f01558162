from types import SimpleNamespace

import pytest
from aiokafka.coordinator.assignors.range import RangePartitionAssignor
from hypothesis import given
from hypothesis import strategies as st

from streams.reading.assignor import Duties, Held, OwnerAssignor

FOUR = {"uploads": 4}


def assigned(members, counts=FOUR):
    """For each member, its partitions by topic and its duties."""
    cluster = SimpleNamespace(partitions_for_topic=lambda name: set(range(counts.get(name, 0))))
    assignors = {
        name: OwnerAssignor(4, lambda held=held: held) if held else RangePartitionAssignor
        for name, held in members.items()
    }
    joined = {name: each.metadata([*counts, "missing"]) for name, each in assignors.items()}
    found = {}
    for name, share in OwnerAssignor(4).assign(cluster, joined).items():
        (member := OwnerAssignor(4)).on_assignment(share)
        found[name] = dict(share.assignment), member.duties
    return found


def test_added_partitions_move_no_owner():
    shares = assigned(dict.fromkeys("ab", Held()), {"raised": 7, "as-created": 4})
    assert shares["a"][0] == {"raised": [0, 1, 4, 5], "as-created": [0, 1]}
    assert shares["b"][0] == {"raised": [2, 3, 6], "as-created": [2, 3]}


@pytest.mark.parametrize("names", ["ab", "abc", "abcd", "abcdef"])
def test_the_partitions_of_a_lost_member_go_to_their_standbys(names):
    before = assigned(dict.fromkeys(names, Held()))
    for lost in names:
        after = assigned(dict.fromkeys(set(names) - {lost}, Held()))
        for name, (partitions, _) in after.items():
            inherited = {*partitions["uploads"]} & {*before[lost][0]["uploads"]}
            assert inherited <= before[name][1].stands_by


def test_a_standby_stands_in_for_a_replacement_that_has_no_rows_yet():
    survivor = Held(serving={0, 1}, warm={2, 3})
    shares = assigned({"a": survivor, "new": Held()})
    assert shares["a"] == ({"uploads": [0, 1, 2, 3]}, Duties(stands_in=True))
    assert shares["new"] == ({"uploads": []}, Duties(stands_by={0, 1, 2, 3}))
    shares = assigned({"a": Held(serving={0, 1, 2, 3}, warm={2, 3}), "new": Held()})
    assert shares["a"] == ({"uploads": [0, 1]}, Duties(stands_by={2, 3}))


def test_a_member_that_says_nothing_gets_its_share():
    assert assigned({"a": Held(serving={0, 1, 2, 3}), "b": None})["b"][0] == {"uploads": [2, 3]}


PARTITIONS = st.frozensets(st.integers(0, 3))
HELD = st.builds(Held, serving=PARTITIONS, warm=PARTITIONS)


@given(st.dictionaries(st.sampled_from("abcde"), HELD, min_size=2))
def test_each_partition_has_one_owner_and_one_other_standby(members):
    shares = assigned(members).values()
    assert sorted(n for partitions, _ in shares for n in partitions["uploads"]) == [0, 1, 2, 3]
    assert sorted(n for _, duties in shares for n in duties.stands_by) == [0, 1, 2, 3]
    assert not any(duties.stands_by & {*partitions["uploads"]} for partitions, duties in shares)
