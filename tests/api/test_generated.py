import json

import jsonschema_rs

from onetake.generate import FOLDER, generated_files


def test_the_generated_files_are_current():
    committed = {file.name: file.read_text() for file in FOLDER.glob("*.json")}
    fresh = generated_files()
    stale = sorted(name for name in committed | fresh if committed.get(name) != fresh.get(name))
    assert not stale, "run `make generate`"


def test_the_schemas_are_valid_and_can_refuse():
    for file in FOLDER.glob("*.schema.json"):
        jsonschema_rs.meta.validate(json.loads(file.read_text()))
    uploads = jsonschema_rs.validator_for(json.loads((FOLDER / "upload.schema.json").read_text()))
    assert uploads.is_valid({"job_id": "lecture-42", "workflow": "draft_preview"})
    assert not uploads.is_valid({"job_id": "has a space", "workflow": "draft_preview"})
