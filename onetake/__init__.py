"""The ways in: CLI, HTTP API, web console and the local supervisor."""
