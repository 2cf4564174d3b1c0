"""Sends a run's records from a thread of its own, out of a bounded buffer."""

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
from wakeline._recording.values import log
from wakeline.trajectory.v1.run_pb2 import RunRecord
from wakeline.trajectory.v1.service_pb2 import RecordRunsRequest

_BATCH_RECORDS = 500
_BATCH_BYTES = 2 * 2**20
# What a waiting record takes in memory beyond its encoded size.
_OVERHEAD_BYTES = 512
_CALL_SECONDS = 30
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.1, 5
# A token that is refused or missing may be about to rotate.
_PASSING = (Unavailable, DeadlineExceeded, ResourceExhausted, Unauthenticated, ConfigurationError)


class Sender:
    """The header goes with every batch and takes no room, so that a run's end and its losses always get through."""

    def __init__(self, client: Client, header: RunRecord, buffer_bytes: int) -> None:
        self._trajectory = client.trajectory
        self._header = header
        self._room = buffer_bytes
        self._waiting = deque[tuple[RunRecord, int]]()
        self._changed = threading.Condition()
        # Each change counts up the first. The second catches up when the service has answered.
        self._changes, self._settled = 1, 0
        self._stopped = threading.Event()
        # What last kept a batch from being sent.
        self.obstacle = ""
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
            elif size > self._room:
                self._drop(1, "the recorder's buffer is full")
            else:
                self._room -= size
                self._waiting.append((part, size))
                self._announce()

    def amend(self, header: RunRecord) -> None:
        with self._changed:
            self._header.MergeFrom(header)
            self._announce()

    def flush(self, timeout: float) -> bool:
        with self._changed:
            wanted = self._changes
            self._changed.wait_for(lambda: self._settled >= wanted or self._stopped.is_set(), timeout)
            return self._settled >= wanted

    def stop(self) -> None:
        with self._changed:
            self._stopped.set()
            self._changed.notify_all()

    def _announce(self) -> None:
        self._changes += 1
        self._changed.notify_all()

    def _drop(self, records: int, why: str) -> None:
        if not self._header.dropped_records:
            log.warning("The run %s is incomplete: %s.", self._header.run_id, why)
        self._header.dropped_records += records
        self._announce()

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._settled < self._changes or self._stopped.is_set())
                if self._stopped.is_set():
                    return
                batch, size = self._take()
                header, covers = copy.copy(self._header), self._changes - len(self._waiting)
            refusal = self._deliver(header, batch)
            with self._changed:
                self._room += size
                # Where only the header was refused, there is no use in sending it again to say so.
                if refusal and (batch or not self._header.dropped_records):
                    self._drop(len(batch) or 1, refusal)
                    # A flush goes on waiting, for the header that reports the loss.
                    covers = 0
                if not self._stopped.is_set():
                    self._settled = max(self._settled, covers)
                self._changed.notify_all()

    def _take(self) -> tuple[list[RunRecord], int]:
        batch: list[RunRecord] = []
        size = 0
        while (
            self._waiting and len(batch) < _BATCH_RECORDS and (not batch or size + self._waiting[0][1] <= _BATCH_BYTES)
        ):
            part, more = self._waiting.popleft()
            batch.append(part)
            size += more
        return batch, size

    def _deliver(self, record: RunRecord, batch: list[RunRecord]) -> str | None:
        """Outlasts an outage. Returns why the service refused the batch, if it did."""
        for part in batch:
            record.MergeFrom(part)
        request, delay = RecordRunsRequest(runs=[record]), _FIRST_RETRY_SECONDS
        while True:
            try:
                self._trajectory.RecordRuns(request, timeout=_CALL_SECONDS)
            except _PASSING as error:
                self.obstacle = str(error)
                if self._stopped.wait(max(delay, getattr(error, "retry_after", None) or 0)):
                    return None
                delay = min(2 * delay, _LONGEST_RETRY_SECONDS)
            except (WakelineError, ValueError) as error:  # gRPC raises the second once the client is closed.
                return str(error).rstrip(".")
            else:
                return None
