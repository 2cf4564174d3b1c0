"""Gives each tool call of a turn the id by which a tool server can recognize a repeat."""

import hashlib
import json

from wakeline._entry_text_and_media import text_of
from wakeline.history.v1.entry_pb2 import Entry
from wakeline_runtime import prompts

_UNSETTLED = (prompts.OUTCOME_UNKNOWN, prompts.ABANDONED)


class CallIds:
    """Derives call ids from a turn's entries alone, so that a replica that takes over the turn derives the same.

    An agent that is told that a call's outcome is unknown often makes it again. That call keeps the first one's id.
    """

    def __init__(self) -> None:
        self._inherited: dict[str, str] = {}
        # The ids of calls with an unknown outcome, by a digest of their tool and arguments.
        self._unsettled: dict[bytes, list[str]] = {}

    def of(self, call: Entry) -> str:
        """Returns an open call's id. It begins with the run's id, and so is unique across runs."""
        return self._inherited.get(call.entry_id) or f"{call.turn_id}.{call.entry_id}"

    def add_call(self, call: Entry) -> None:
        if self._unsettled and (earlier := self._unsettled.get(_digest(call))):
            self._inherited[call.entry_id] = earlier.pop(0)

    def add_result(self, call: Entry, result: Entry) -> None:
        if result.tool_call.failed and text_of(result) in _UNSETTLED:
            self._unsettled.setdefault(_digest(call), []).append(self.of(call))
        self._inherited.pop(call.entry_id, None)


def entry_id_of(call_id: str) -> str:
    """Returns the id of the entry that a call of the built-in agent is named after, which is `MODEL_CALL.INDEX`."""
    return ".".join(call_id.split(".")[-2:])


def _digest(call: Entry) -> bytes:
    try:
        arguments = json.dumps(json.loads(text_of(call) or "{}"), sort_keys=True)
    except (ValueError, RecursionError):
        arguments = text_of(call)
    return hashlib.sha256(f"{call.tool_call.name}\n{arguments}".encode()).digest()
