import asyncio
import itertools

from aiokafka.errors import ProducerFenced

from schemas.topics import Topic
from streams.kafka import clients
from streams.reading.group import Group
from streams.role import Role
from tests.support import async_wait_for


async def test_in_an_eager_group_a_partitions_task_ends_before_its_successor_starts(deploy):
    kafka, serving, overlaps = deploy().settings.kafka, [], []

    async def serve(assignment):
        overlaps.extend({assignment.partition} & set(serving))
        serving.append(assignment.partition)
        assignment.ready = True
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.5)  # A slow last save.
            serving.remove(assignment.partition)

    def join(role):
        group = Group(kafka, role.name, [Topic.TRANSITIONS], role, eager=True)
        return asyncio.create_task(group.run(serve))

    first, second = Role("eager", partitions=2), Role("eager", partitions=2)
    members = [join(first)]
    try:
        await async_wait_for(lambda: len(serving) == 2)
        members.append(join(second))
        await async_wait_for(lambda: first.owned == second.owned == 1 and second.ready)
    finally:
        first.stopping.set()
        second.stopping.set()
        await asyncio.gather(*members)
    assert overlaps == []


async def test_a_standby_stands_in_and_then_gives_way_to_the_rightful_owner(deploy, monkeypatch):
    kafka, owners, members, groups = deploy().settings.kafka, [], [], {}
    # Members are sorted by their clients' names, so the one partition belongs to the newest.
    names, connection = itertools.count(999, -1), clients.connection
    monkeypatch.setattr(
        clients, "connection", lambda kafka: connection(kafka) | {"client_id": str(next(names))}
    )

    def join(name):
        async def serve(assignment):
            assignment.warm = name == "first" and not assignment.promoted.is_set()
            await assignment.promoted.wait()
            owners.append(name)
            turn, assignment.ready = len(owners), name != "slow"
            await async_wait_for(lambda: len(owners) > turn)
            raise ProducerFenced

        groups[name] = Group(kafka, "stand-in", [Topic.TRANSITIONS], Role("stand-in", 1), 18)
        members.append(asyncio.create_task(groups[name].run(serve)))

    try:
        join("first")
        await async_wait_for(lambda: owners)
        join("slow")
        await async_wait_for(lambda: any(each.warm for each in groups["first"].standing_by))
        join("last")
        await async_wait_for(lambda: "last" in owners)
    finally:
        for member in members:
            member.cancel()
        await asyncio.gather(*members, return_exceptions=True)
    assert owners == ["first", "slow", "first", "last"]
