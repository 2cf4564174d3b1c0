"""What a service tells the search index about its data: its texts, whose they are, and who may read them."""

import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, Protocol

from wakeline.search.v1.service_pb2 import SearchRequest, SearchResult
from wakeline_chassis.database.transaction import Transaction

_JSON_START = re.compile(r'\s*(?:\{\s*"|\[\s*[\[{"]|")')
_JSON_ESCAPES = re.compile(r'(?:\\(?:u[0-9a-fA-F]{4}|["\\/bfnrt]))+')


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
    """Decodes the escapes in JSON text, so that its words can be found. The JSON may be invalid or cut short."""
    if "\\" not in text or not _JSON_START.match(text):
        return text
    return _JSON_ESCAPES.sub(lambda escapes: str(json.loads(f'"{escapes[0]}"')), text)
