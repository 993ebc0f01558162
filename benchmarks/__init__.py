"""Evidence that anyone can run again: speed against the peers, and rightness under faults."""
