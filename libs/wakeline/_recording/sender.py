"""Sends a run's records to the trajectory service from a background thread, through a bounded buffer."""

import copy
import threading
from collections import deque

from wakeline._client import Client
from wakeline._errors import (
    ConfigurationError,
    DeadlineExceeded,
    ResourceExhausted,
    Unauthenticated,
    Unavailable,
    WakelineError,
)
from wakeline._recording.sanitize import log
from wakeline.trajectory.v1.run_pb2 import RunRecord
from wakeline.trajectory.v1.service_pb2 import RecordRunsRequest

_BATCH_RECORDS = 500
_BATCH_BYTES = 2 * 2**20
# The memory that a buffered record takes beyond its encoded size.
_OVERHEAD_BYTES = 512
_CALL_SECONDS = 30
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.1, 5
# Token errors are retried too, because the token may be about to be rotated.
_RETRYABLE = (Unavailable, DeadlineExceeded, ResourceExhausted, Unauthenticated, ConfigurationError)


class Sender:
    """Sends records in batches. The run's header bypasses the buffer, so its end and drop count are never dropped."""

    def __init__(self, client: Client, header: RunRecord, buffer_bytes: int) -> None:
        self._trajectory = client.trajectory
        self._header = header
        self._free_bytes = buffer_bytes
        self._buffer = deque[tuple[RunRecord, int]]()
        self._changed = threading.Condition()
        # `_changes` counts every change. `_acknowledged` counts those that the service has answered for.
        self._changes, self._acknowledged = 1, 0
        self._stopped = threading.Event()
        self.last_error = ""
        threading.Thread(target=self._run, name="wakeline-recorder", daemon=True).start()

    @property
    def dropped(self) -> int:
        with self._changed:
            return self._header.dropped_records

    def put(self, part: RunRecord) -> None:
        size = part.ByteSize() + _OVERHEAD_BYTES
        with self._changed:
            if self._stopped.is_set():
                self._drop(1, "the recorder is closed")
            elif size > self._free_bytes:
                self._drop(1, "the recorder's buffer is full")
            else:
                self._free_bytes -= size
                self._buffer.append((part, size))
                self._notify()

    def update_header(self, header: RunRecord) -> None:
        with self._changed:
            self._header.MergeFrom(header)
            self._notify()

    def flush(self, timeout: float) -> bool:
        with self._changed:
            wanted = self._changes
            self._changed.wait_for(lambda: self._acknowledged >= wanted or self._stopped.is_set(), timeout)
            return self._acknowledged >= wanted

    def stop(self) -> None:
        with self._changed:
            self._stopped.set()
            self._changed.notify_all()

    def _notify(self) -> None:
        self._changes += 1
        self._changed.notify_all()

    def _drop(self, records: int, reason: str) -> None:
        if not self._header.dropped_records:
            log.warning("The run %s is incomplete: %s.", self._header.run_id, reason)
        self._header.dropped_records += records
        self._notify()

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._acknowledged < self._changes or self._stopped.is_set())
                if self._stopped.is_set():
                    return
                batch, size = self._take_batch()
                header, covers = copy.copy(self._header), self._changes - len(self._buffer)
            refusal = self._deliver(header, batch)
            with self._changed:
                self._free_bytes += size
                # If the header that reports a loss is itself refused, sending it again would not help.
                if refusal and (batch or not self._header.dropped_records):
                    self._drop(len(batch) or 1, refusal)
                    # A flush keeps waiting until the header that reports the loss is sent.
                    covers = 0
                if not self._stopped.is_set():
                    self._acknowledged = max(self._acknowledged, covers)
                self._changed.notify_all()

    def _take_batch(self) -> tuple[list[RunRecord], int]:
        batch: list[RunRecord] = []
        size = 0
        while self._buffer and len(batch) < _BATCH_RECORDS and (not batch or size + self._buffer[0][1] <= _BATCH_BYTES):
            part, more = self._buffer.popleft()
            batch.append(part)
            size += more
        return batch, size

    def _deliver(self, record: RunRecord, batch: list[RunRecord]) -> str | None:
        """Sends a batch, retrying through outages. Returns the error message if the service refuses the batch."""
        for part in batch:
            record.MergeFrom(part)
        request, delay = RecordRunsRequest(runs=[record]), _FIRST_RETRY_SECONDS
        while True:
            try:
                self._trajectory.RecordRuns(request, timeout=_CALL_SECONDS)
            except _RETRYABLE as error:
                self.last_error = str(error)
                if self._stopped.wait(max(delay, getattr(error, "retry_after", None) or 0)):
                    return None
                delay = min(2 * delay, _LONGEST_RETRY_SECONDS)
            except (WakelineError, ValueError) as error:  # gRPC raises ValueError once the client is closed.
                return str(error).rstrip(".")
            else:
                return None
