"""Writes the JSON Schema, AsyncAPI and OpenAPI files: `python -m onetake.generate`."""

import json
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from prometheus_client import CollectorRegistry
from pydantic import TypeAdapter
from pydantic.json_schema import JsonSchemaMode

import schemas
from onetake.api.app import build_app
from schemas import emissions, events
from schemas.capabilities import Capabilities
from schemas.policies import Policy
from schemas.settings.api import ApiSettings
from schemas.settings.kafka import KafkaSettings
from schemas.settings.root import Settings
from schemas.topics import Topic
from schemas.views import JobView

FOLDER = Path(schemas.__file__).parent / "generated"

_DIALECT = "https://json-schema.org/draft/2020-12/schema"


class _Channel(NamedTuple):
    read_by_us: bool
    messages: dict[str, type]

    @property
    def mode(self) -> JsonSchemaMode:
        return "validation" if self.read_by_us else "serialization"


_CHANNELS = {
    Topic.UPLOADS: _Channel(True, {"upload": events.Upload}),
    Topic.STATUS: _Channel(True, {"status": events.Status}),
    Topic.CANCELS: _Channel(True, {"cancel": events.Cancel}),
    Topic.COMMANDS: _Channel(
        False, {"start-command": emissions.StartCommand, "cancel-command": emissions.CancelCommand}
    ),
    Topic.TRANSITIONS: _Channel(False, {"transition": emissions.Transition}),
    Topic.DEADLINES: _Channel(
        False, {"deadline-expired": emissions.DeadlineExpired, "stalled": emissions.Stalled}
    ),
    Topic.REJECTIONS: _Channel(False, {"rejection": emissions.Rejection}),
}
_DOCUMENTS: dict[str, tuple[type, JsonSchemaMode]] = {
    "job": (JobView, "serialization"),
    "capabilities": (Capabilities, "serialization"),
    "policy": (Policy, "validation"),
    "settings": (Settings, "validation"),
}
_MESSAGES = {
    name: (model, channel.mode)
    for channel in _CHANNELS.values()
    for name, model in channel.messages.items()
}
_HEADERS = {
    "type": "object",
    "properties": {"traceparent": {"type": "string", "description": "W3C trace context."}},
}


def generated_files() -> dict[str, str]:
    """The text of each, by name."""
    documents = {
        f"{name}.schema.json": {"$schema": _DIALECT, **TypeAdapter(model).json_schema(mode=mode)}
        for name, (model, mode) in (_MESSAGES | _DOCUMENTS).items()
    }
    documents["asyncapi.json"] = _asyncapi()
    documents["openapi.json"] = build_app(ApiSettings(), CollectorRegistry()).openapi()
    return {name: json.dumps(document, indent=2) + "\n" for name, document in documents.items()}


def _asyncapi() -> dict[str, Any]:
    payloads, definitions = TypeAdapter.json_schemas(
        [(model, mode, TypeAdapter(model)) for model, mode in _MESSAGES.values()],
        ref_template="#/components/schemas/{model}",
    )
    key = {"type": "string", "description": "The job_id."}
    channels = {
        topic.value: {
            "address": KafkaSettings().topic(topic),
            "messages": {
                name: {
                    "headers": _HEADERS,
                    "payload": payloads[model, channel.mode],
                    "bindings": {"kafka": {"key": key}},
                }
                for name, model in channel.messages.items()
            },
        }
        for topic, channel in _CHANNELS.items()
    }
    operations = {
        topic.value: {
            "action": "receive" if channel.read_by_us else "send",
            "channel": {"$ref": f"#/channels/{topic}"},
        }
        for topic, channel in _CHANNELS.items()
    }
    return {
        "asyncapi": "3.0.0",
        "info": {
            "title": "onetake",
            "version": version("onetake"),
            "description": "The public Kafka topics, under the default prefix. "
            "Read them with isolation.level=read_committed.",
        },
        "defaultContentType": "application/json",
        "channels": channels,
        "operations": operations,
        "components": {"schemas": definitions["$defs"]},
    }


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    for old in FOLDER.glob("*.json"):
        old.unlink()
    for name, text in generated_files().items():
        (FOLDER / name).write_text(text)


if __name__ == "__main__":
    main()
