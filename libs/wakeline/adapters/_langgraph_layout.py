"""How LangGraph's checkpoints and writes are laid out in a session's state, and how they are read back in order.

| Key | Value |
|---|---|
| `lg/c/NAMESPACE/ID␣` | A checkpoint. The namespace is hashed, and empty for the root graph. |
| `lg/c/NAMESPACE/ID␣SEQUENCE` | One call of `put_writes` for that checkpoint |
| `lg/v/HASH` | A channel's value that is too large to repeat in each checkpoint |

Keys in descending order thus give the latest checkpoint's writes, then that checkpoint, and so on back in time.
"""

import hashlib
import zlib
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from langgraph.checkpoint.serde.base import SerializerProtocol

from wakeline._sans_io import Plan, call
from wakeline.adapters._langchain_messages import pack, unpack
from wakeline.history.v1.service_pb2 import ListStateRequest
from wakeline.history.v1.state_pb2 import StateValue

ROOT = ""
ALL_NAMESPACES = "lg/c/"
MAX_INLINE_BYTES = 256

# Field names are half of a checkpoint, so zlib is given them in advance. Stored checkpoints need exactly these bytes.
_COMMON_TEXT = (
    b"branch:to:tools branch:to:model __interrupt__ __pregel_tasks counters_since_delta_snapshot \xa6run_id \xa5input"
    b"msgpack\x00\x95\xa0\xd9$ \x85\xa1v\x04\xa2ts\xd9 +00:00\xb0channel_versions\x83\xa9__start__"
    b"\xadversions_seen\x83\xa9__input__\x80\xa9__start__\x81\xa9__start__\xb0updated_channels\x91\xa8messages"
    b"\x83\xa6source\xa4loop\xa4step\xa7parents\x80\x82\xa8messages\xc4\x10msgpack\x00\x92\x02\x91\x92\x01"
)

# A channel's packed value, or the key that holds it.
Channel = bytes | str


class CheckpointRecord(NamedTuple):
    namespace: str
    parent_id: str | None
    # The checkpoint's fields, except for its id and its channels' values.
    fields: dict[str, Any]
    metadata: dict[str, Any]
    channels: dict[str, Channel]

    def encode(self, serde: SerializerProtocol) -> bytes:
        compressor = zlib.compressobj(zdict=_COMMON_TEXT)
        return compressor.compress(pack(serde, list(self))) + compressor.flush()

    @classmethod
    def decode(cls, serde: SerializerProtocol, encoded: bytes) -> "CheckpointRecord":
        return cls(*unpack(serde, zlib.decompressobj(zdict=_COMMON_TEXT).decompress(encoded)))


class WritesRecord(NamedTuple):
    task_id: str
    task_path: str
    # Pairs of a channel's name and an encoded value.
    writes: list[Any]


@dataclass(frozen=True, slots=True)
class Saved:
    """A stored checkpoint."""

    checkpoint_id: str
    record: CheckpointRecord
    value: StateValue
    # Its writes, oldest first.
    writes: list[StateValue] = field(default_factory=list)


def namespace_prefix(namespace: str) -> str:
    return f"{ALL_NAMESPACES}{namespace and _hash(ascii(namespace).encode())}/"


def checkpoint_key(namespace: str, checkpoint_id: str) -> str:
    # No character of an id sorts before the space, so no other checkpoint comes between one and its writes.
    return f"{namespace_prefix(namespace)}{checkpoint_id} "


def writes_key(namespace: str, checkpoint_id: str, sequence: int) -> str:
    return f"{checkpoint_key(namespace, checkpoint_id)}{sequence:013x}"


def sequence_of(writes: StateValue) -> int:
    return int(writes.key.rpartition(" ")[2], 16)


def value_key(packed: bytes) -> str:
    return f"lg/v/{_hash(packed)}"


class CheckpointReader:
    """Reads the checkpoints whose keys have a prefix, the latest of each namespace first, a page at a time."""

    def __init__(self, serde: SerializerProtocol, session_id: str, prefix: str, before_key: str = "") -> None:
        self._serde = serde
        self._request = ListStateRequest(
            session_ids=[session_id], key_prefix=prefix, before_key=before_key, descending=True, page_size=200
        )
        self._values = deque[StateValue]()
        self._has_more = True

    def add_page(self, values: Iterable[StateValue], *, has_more: bool) -> None:
        self._values.extend(values)
        self._has_more = has_more
        if self._values:
            self._request.before_key = self._values[-1].key

    def next(self) -> Plan[Any, Saved | None]:
        writes: list[StateValue] = []
        while self._values or self._has_more:
            if not self._values:
                page = yield from call("ListState", self._request)
                self.add_page(page.state, has_more=bool(page.next_page_token))
            elif (value := self._values.popleft()).key.endswith(" "):
                # Writes whose checkpoint was never stored are skipped.
                own = [each for each in reversed(writes) if each.key.startswith(value.key)]
                checkpoint_id = value.key.removeprefix(ALL_NAMESPACES).partition("/")[2][:-1]
                return Saved(checkpoint_id, CheckpointRecord.decode(self._serde, value.value), value, own)
            else:
                writes.append(value)
        return None

    def skip_to(self, checkpoint_id: str) -> Plan[Any, Saved | None]:
        while saved := (yield from self.next()):
            if saved.checkpoint_id == checkpoint_id:
                return saved
        return None


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
