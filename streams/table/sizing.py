"""How many inputs go into one transaction."""

_MIN_INPUTS = 250
_MAX_INPUTS_PER_PROCESS = 40_000
"""For all of a process's partitions together."""


class TransactionSizer:
    """With a backlog, a larger transaction stores each row fewer times.

    One that is too large for the link or the quota would time out again after every restore. So
    each owner begins small, and takes more only while its commits are far from their time limit.
    Short of that, a slow commit is no reason to take less: a distant or busy Kafka is as slow with
    few inputs, and the backlog would only grow.
    """

    def __init__(self, partitions: int, commit_limit_seconds: float) -> None:
        self.inputs = _MIN_INPUTS
        self._most = _MAX_INPUTS_PER_PROCESS // partitions
        self._slow_seconds = commit_limit_seconds / 3  # Twice the size must still fit.

    def note_commit(self, inputs: int, seconds: float) -> None:
        if seconds > self._slow_seconds:
            self.inputs = max(_MIN_INPUTS, self.inputs // 2)
        else:
            self.inputs = max(self.inputs, min(2 * inputs, self._most))
