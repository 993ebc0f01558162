"""Tells the operator's endpoints of transitions, at least once."""
