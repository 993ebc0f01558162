"""The media operations and the gate: synchronous, with no Kafka and no storage."""
