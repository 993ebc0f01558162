"""Turns transitions into metrics: how jobs end, how long they take, and who kept the SLO."""
