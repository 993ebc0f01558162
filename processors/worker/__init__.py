"""The `worker` role: renders local jobs, and runs the gate for every executor."""
