"""Record headers: finding the trace context, and surviving a key that is not UTF-8."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from aiokafka.consumer import fetcher
from aiokafka.record.default_records import _DefaultRecordBatchPy
from aiokafka.record.memory_records import MemoryRecords, _MemoryRecordsPy

Header = tuple[str, bytes]

_TRACEPARENT = re.compile(rb"00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")


def traceparent_in(headers: Iterable[tuple[str, bytes | None]]) -> str | None:
    """The W3C trace context, if there is a valid one."""
    for name, value in headers:
        if value and name.lower() == "traceparent" and _TRACEPARENT.fullmatch(value):
            return value.decode()
    return None


class _LenientBytes(bytearray):
    def __getitem__(self, index: Any) -> Any:
        item = super().__getitem__(index)
        return _LenientBytes(item) if isinstance(index, slice) else item

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return super().decode(encoding, "replace")


class _LenientBatches:
    """A fetch's batches, through the pure-Python reader, with bad header keys replaced."""

    def __init__(self, data: bytes) -> None:
        self._batches = _MemoryRecordsPy(data)

    def has_next(self) -> bool:
        return bool(self._batches.has_next())

    def next_batch(self) -> Any:
        batch = _DefaultRecordBatchPy(self._batches._next_slice)
        self._batches.next_batch()
        uncompress = batch._maybe_uncompress

        def uncompress_leniently() -> None:
            uncompress()
            batch._buffer = _LenientBytes(batch._buffer)

        batch._maybe_uncompress = uncompress_leniently
        return batch


class _Batches:
    """Keeps the fetched bytes, which the compiled reader does not give back."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        batches = MemoryRecords(data)
        self.has_next = batches.has_next
        self.next_batch = batches.next_batch
        self.size_in_bytes = batches.size_in_bytes


class _Records(fetcher.PartitionRecords):  # type: ignore[misc]
    _records: Any
    _aborted_transactions: list[tuple[int, int]]
    next_fetch_offset: int

    def _unpack_records(self) -> Iterator[Any]:
        aborted = list(self._aborted_transactions)
        first_offset = self.next_fetch_offset
        try:
            yield from super()._unpack_records()
        except UnicodeDecodeError:
            # Read the fetch again from its start, and go on after the records already given.
            given_until = self.next_fetch_offset
            self._records = _LenientBatches(self._records.data)
            self._aborted_transactions, self._aborted_producers = aborted, set[int]()
            self.next_fetch_offset = first_offset
            yield from (each for each in super()._unpack_records() if each.offset >= given_until)


def tolerate_any_header_key() -> None:
    """Without this, one such key makes every poll of its partition raise. There is no setting."""
    fetcher.MemoryRecords = _Batches
    fetcher.PartitionRecords = _Records
