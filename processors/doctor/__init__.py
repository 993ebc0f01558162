"""Reads recent jobs from the index, and says why they get stuck or run out of time."""
