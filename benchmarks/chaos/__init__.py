"""Seeded faults under seeded traffic, judged by a checker that shares no code with onetake."""
