from benchmarks.chaos.checker import check
from benchmarks.chaos.cluster import Cluster
from benchmarks.chaos.run import Plan, chaos


async def test_a_table_without_transactions_is_caught(broker):
    plan = Plan(
        seed=7,
        jobs=300,
        rate=60,
        faults=[("freeze", "table")],
        built_in_every=1,
        long_deadline=5,
        roles=("table", "table"),
        module="benchmarks.chaos.without_transactions",
        config={"kafka": {"session_timeout_seconds": 3}},
    )
    async with chaos(Cluster(broker, broker, [], None), plan) as outcome:
        broken = {violation.promise for violation in check(outcome.evidence)}
    assert broken & {"P1", "P2"}
