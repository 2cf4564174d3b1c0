"""What a service tells the search index about its data: its texts, whose they are, and who may read them."""

import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, Protocol

from wakeline.search.v1.service_pb2 import SearchRequest, SearchResult
from wakeline_chassis.database.transaction import Transaction

# Python prints its dicts and lists with single quotes, and escapes line breaks as JSON does.
_JSON_START = re.compile(r"""\s*(?:\{\s*["']|\[\s*[\[{"']|")""")
_JSON_ESCAPES = re.compile(r'(?:\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt]))+')
# A string that may itself be JSON, as in the result of an MCP tool.
_NESTED_JSON = r'"(?P<nested>(?:\\++")*+[\[{](?:[^"\\]++|\\.)*+)'
_NESTED_JSON_OR_ESCAPES = re.compile(f"{_NESTED_JSON}|{_JSON_ESCAPES.pattern}")
_MOST_NESTING = 3
_TERMINAL_COLOR = re.compile(r"\x1b\[[0-9;:]*+m")


class Item(NamedTuple):
    """Something that holds text: an entry of a segment, or a step of a run. The segment or the run is its source."""

    source_id: str
    item_id: str


@dataclass(frozen=True, slots=True)
class Text:
    # Identifies the text in its source, from 0 to 2**57. Of several texts with one key, only the first is indexed.
    key: int
    time: datetime
    content: str
    description: str
    entry_id: str = ""
    run_id: str = ""
    turn_id: str = ""
    # The text repeats a session's entry, which session history also finds.
    is_copy: bool = False


class Corpus(Protocol):
    async def items_after(self, tx: Transaction, last: Item, limit: int) -> Sequence[Item]:
        """Lists all of the tenant's items, in any fixed order. An empty `last` means from the start."""

    async def read(self, tx: Transaction, items: Sequence[Item], max_bytes: int) -> Mapping[Item, Sequence[Text]]:
        """Returns the texts of the first items, at least one and about as many as fit. A deleted item has none."""

    async def tags(self, tx: Transaction, source_ids: Collection[str]) -> Mapping[str, Sequence[str]]:
        """Returns `filter_tags` for each source that exists. They must name every owner who may read any of it."""

    async def visible(
        self, tx: Transaction, items: Collection[Item], request: SearchRequest
    ) -> Mapping[Item, SearchResult]:
        """Returns the place of each item that the caller may read, and that passes the owner and agent filters.

        This alone decides what a caller finds. The index may be out of date, and only proposes candidates.
        """


def filter_tags(owners: Iterable[str], agent_id: str = "") -> list[str]:
    """Returns the terms by which the index filters. No word has an `@`, so no text can pass for one of them."""
    return sorted({f"@o:{owner}" for owner in owners if owner} | ({f"@a:{agent_id}"} if agent_id else set()))


def unescaped(text: str) -> str:
    """Decodes JSON's escapes and removes a terminal's colors, whose letters would otherwise join the next word.

    The JSON may be invalid or cut short.
    """
    return _TERMINAL_COLOR.sub("", _json_unescaped(text, _MOST_NESTING))


def _json_unescaped(text: str, depth: int) -> str:
    if not (depth and "\\" in text and _JSON_START.match(text)):
        return text

    def replace(found: re.Match[str]) -> str:
        if nested := found["nested"]:
            return '"' + _json_unescaped(_JSON_ESCAPES.sub(_decoded, nested), depth - 1)
        return _decoded(found)

    return _NESTED_JSON_OR_ESCAPES.sub(replace, text)


def _decoded(escapes: re.Match[str]) -> str:
    return str(json.loads(f'"{escapes[0]}"'))
