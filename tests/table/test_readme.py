import json
import re
import subprocess
import tomllib

from tests.support import REPOSITORY, require_program
from tests.table.jobs import histories

README = (REPOSITORY / "README.md").read_text()


def block(language, containing):
    blocks = re.findall(rf"```{language}\n(.*?)```", README, re.DOTALL)
    return next(each for each in blocks if containing in each)


def test_the_kcat_lines_drive_a_job_from_upload_to_ending(deploy):
    require_program("kcat")
    table = deploy(tomllib.loads(block("toml", "tracked")), partitions=4)
    table.start("table")
    kafka = table.settings.kafka
    script = block("sh", "kcat").replace("-t video.", f"-t {kafka.topic_prefix}.")
    printed = subprocess.check_output(
        ["bash", "-ec", f"KAFKA={kafka.bootstrap_servers}\n{script}"], timeout=120
    )
    start, *moves = map(json.loads, printed.splitlines())
    assert start["type"] == "start"
    assert [move["to"] for move in moves] == ["queued", "running", "succeeded"]
    assert histories(table) == {"talk-1": ["queued", "running", "succeeded"]}
    assert len(table.records("rerouted")) == 3, "librdkafka should misplace this key"
