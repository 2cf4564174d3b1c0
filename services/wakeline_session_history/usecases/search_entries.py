"""Offers the text of entries to the search index. A segment is a source, and each of its entries an item.

Forks share segments, so their common text is indexed once. Who finds an entry is decided when it is found.
"""

import asyncio
import uuid
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC

from wakeline._replay_sessions import REPLAY_LABEL
from wakeline.history.v1 import entry_pb2
from wakeline.history.v1.entry_pb2 import Entry
from wakeline.search.v1.service_pb2 import SearchRequest, SearchResult
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.search.corpus import Item, Text, filter_tags, unescaped
from wakeline_session_history.domain.large_content import TEXT_KINDS, ContentId
from wakeline_session_history.domain.segment_readers import SegmentTrees, WrittenSegment
from wakeline_session_history.domain.segment_tree import START, Checkpoint, TranscriptPath
from wakeline_session_history.store import entries, searched_entries, segments, sessions


class EntryCorpus:
    async def items_after(self, tx: Transaction, last: Item, limit: int) -> Sequence[Item]:
        found = await searched_entries.checkpoints_after(tx, _checkpoint(last) if last.source_id else START, limit)
        return [Item(str(segment_id), str(position)) for segment_id, position in found]

    async def read(self, tx: Transaction, items: Sequence[Item], max_bytes: int) -> Mapping[Item, Sequence[Text]]:
        stored = await searched_entries.first_entries(tx, [_checkpoint(item) for item in items], max_bytes)
        taken, size = [], 0
        for item, entry in zip(items, stored, strict=False):
            pieces = await _pieces(tx, entry) if entry else []
            taken.append((item, entry, pieces))
            if (size := size + sum(map(len, pieces))) >= max_bytes:
                break
        # Decoding the escapes of a large JSON text can take seconds.
        return await asyncio.to_thread(
            lambda: {item: [_text(entry, pieces)] if entry else [] for item, entry, pieces in taken}
        )

    async def tags(self, tx: Transaction, source_ids: Collection[str]) -> Mapping[str, Sequence[str]]:
        written = await searched_entries.segments(tx, [uuid.UUID(source_id) for source_id in source_ids])
        trees = await _trees(tx, written)
        return {
            str(segment.segment_id): filter_tags(reader.owner for reader, _ in trees.readers(segment))
            for segment in written
        }

    async def visible(
        self, tx: Transaction, items: Collection[Item], request: SearchRequest
    ) -> Mapping[Item, SearchResult]:
        readers = {} if request.agent_id else await _readers(tx, items, request.owner)
        found = await sessions.listed_by_id(tx, set(readers.values()))
        paths: dict[str, TranscriptPath] = {}
        places = {}
        for item, session_id in readers.items():
            if not (session := found.get(session_id)) or REPLAY_LABEL in session.labels:
                continue
            checkpoint = _checkpoint(item)
            is_current = checkpoint.segment_id == session.segment_id
            if not is_current and session_id not in paths:
                paths[session_id] = await segments.path(tx, session, session.head.checkpoint)
            places[item] = SearchResult(
                session_id=session_id,
                position=checkpoint.position,
                checkpoint_id=str(checkpoint),
                rewound=not (is_current or paths[session_id].contains(checkpoint)),
                owner=session.owner,
                title=session.title,
            )
        return places


def _checkpoint(item: Item) -> Checkpoint:
    return Checkpoint(uuid.UUID(item.source_id), int(item.item_id))


async def _trees(tx: Transaction, written: Collection[WrittenSegment]) -> SegmentTrees:
    return SegmentTrees(await searched_entries.segments_of_trees(tx, {segment.tree_id for segment in written}))


async def _readers(tx: Transaction, items: Collection[Item], owner: str) -> dict[Item, str]:
    """Picks for each entry the nearest session that reaches it and that the caller may see, if there is one."""

    def is_wanted(segment: WrittenSegment) -> bool:
        return segment.is_live and tx.caller.sees(segment.owner) and owner in ("", segment.owner)

    checkpoints = {item: _checkpoint(item) for item in items}
    found = await searched_entries.segments(tx, {checkpoint.segment_id for checkpoint in checkpoints.values()})
    written = {segment.segment_id: segment for segment in found}
    trees = await _trees(tx, [segment for segment in found if not is_wanted(segment)])
    readers = {}
    for item, (segment_id, position) in checkpoints.items():
        for reader, reach in trees.readers(written[segment_id]) if segment_id in written else ():
            if position <= reach and is_wanted(reader):
                readers[item] = reader.session_id
                break
    return readers


async def _pieces(tx: Transaction, entry: Entry) -> list[str]:
    pieces = [entry.tool_call.name] if entry.kind == entry_pb2.ENTRY_KIND_TOOL_CALL else []
    for part in entry.parts:
        reference = part.reference
        if reference.kind in TEXT_KINDS:
            content = await entries.read_content_prefix(tx, ContentId.parse(reference.content_id), reference.size_bytes)
            pieces.append(content.decode())
        else:
            pieces.append(part.text or part.json or part.media.file_name or reference.file_name)
    return pieces


def _text(entry: Entry, pieces: Sequence[str]) -> Text:
    return Text(
        key=entry.position,
        time=entry.create_time.ToDatetime(UTC),
        content="\n".join(unescaped(piece) for piece in pieces if piece),
        description=entry_pb2.EntryKind.Name(entry.kind).removeprefix("ENTRY_KIND_").lower().replace("_", " "),
        entry_id=entry.entry_id,
        run_id=entry.run_id,
        turn_id=entry.turn_id,
    )
