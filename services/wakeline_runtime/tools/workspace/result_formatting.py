"""Formats the workspace tools' results: pagination, errors and tool traces."""

from collections.abc import Iterable

from wakeline._ids_and_utf8 import cut
from wakeline.history.v1.entry_pb2 import Activity, ToolTrace
from wakeline_chassis.source_files.display import printable

# About 12,000 tokens.
PAGE_CHARACTERS = 48_000
MAX_TRACED_PATHS = 1000
_MAX_PATH_BYTES = 1024


class ToolError(Exception):
    """A tool call failed in a way that the model can fix. The message tells the model how."""


def trace(action: str, target: str, *, read: Iterable[str] = (), changed: Iterable[str] = ()) -> ToolTrace:
    activities = [Activity(action="read", target=path) for path in _traced(read)]
    return ToolTrace(activities=[Activity(action=action, target=target), *activities], changed_paths=_traced(changed))


def _traced(paths: Iterable[str]) -> list[str]:
    return [cut(printable(path), _MAX_PATH_BYTES) for path in list(paths)[:MAX_TRACED_PATHS]]


class Page:
    """Collects one page of tool results, starting at `offset`, up to a count limit and a size limit."""

    def __init__(self, offset: int, max_results: int) -> None:
        self._to_skip = offset
        self._offset = offset
        self._max_results = max_results
        self._characters = 0
        self.results: list[str] = []
        self.has_more = False

    def skips(self) -> bool:
        self._to_skip -= 1
        return self._to_skip >= 0

    def add(self, result: str) -> bool:
        self._characters += len(result) + 1
        if self.results and (len(self.results) == self._max_results or self._characters > PAGE_CHARACTERS):
            self.has_more = True
            return False
        self.results.append(result)
        return True

    def text(self, if_empty: str, notes: Iterable[str] = ()) -> str:
        if self._offset:
            if_empty = f"Nothing comes after offset {self._offset}."
        more = [f"There is more. Narrow the call, or pass offset={self._offset + len(self.results)}."] * self.has_more
        return "\n".join([*(self.results or [if_empty]), *(f"[{note}]" for note in (*more, *notes))])
