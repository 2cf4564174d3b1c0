"""Splits entries into appends that the service takes."""

from collections.abc import Iterable, Iterator

from wakeline.history.v1.entry_pb2 import Entry

_MAX_ENTRIES = 1000
# A request may have 40 MiB.
_MAX_BYTES = 36 * 2**20


def batches(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    batch: list[Entry] = []
    size = 0
    for entry in entries:
        if batch and (len(batch) == _MAX_ENTRIES or size + entry.ByteSize() > _MAX_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(entry)
        size += entry.ByteSize()
    if batch:
        yield batch
