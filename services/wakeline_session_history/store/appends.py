"""The SQL for appending entries. Each statement serves any number of sessions and entries."""

import json
import uuid
from collections import defaultdict
from collections.abc import Collection, Container, Sequence
from typing import Any

from wakeline_chassis.database.transaction import Query, Transaction
from wakeline_session_history.domain.append_rules import EntryUse, PlacedEntry
from wakeline_session_history.domain.head_summary import Head
from wakeline_session_history.domain.segment_tree import Checkpoint
from wakeline_session_history.domain.session import Session
from wakeline_session_history.store import entries
from wakeline_session_history.store.bulk import arrays, insert_arrays, update_by_key
from wakeline_session_history.store.entry_compression import compressed
from wakeline_session_history.store.sessions import head_columns
from wakeline_session_history.store.tables import entries as entries_table
from wakeline_session_history.store.tables import sessions

IdInTree = tuple[uuid.UUID, str]

# OFFSET 0 forces one index lookup for each id, and a range with an order selects `entries_by_id`, whatever the table's
# statistics say.
_USES = Query(
    """
    SELECT used.* FROM unnest(CAST(:trees AS uuid[]), CAST(:ids AS text[])) AS wanted (tree_id, entry_id), LATERAL (
        SELECT tree_id, entry_id, segment_id, position, digest, (
            SELECT session_id FROM segments WHERE tenant_id = :tenant AND segment_id = entries.segment_id
        ) AS session_id
        FROM entries WHERE tenant_id = :tenant AND tree_id = wanted.tree_id
            AND entry_id BETWEEN wanted.entry_id AND wanted.entry_id
        ORDER BY entry_id OFFSET 0
    ) AS used
    """
)
_INSERT_ENTRIES = insert_arrays(entries_table, "e")
_UPDATE_HEADS = update_by_key(sessions, "s", *head_columns(Head()), "revision", "update_time", "opening", "keywords")


async def uses(tx: Transaction, ids: Collection[IdInTree]) -> defaultdict[IdInTree, list[EntryUse]]:
    """Returns where these entry ids were already written, by any session in the same tree."""
    if not ids:
        return defaultdict(list)
    rows = await tx.fetch(_USES, trees=[tree for tree, _ in ids], ids=[entry_id for _, entry_id in ids])
    found = defaultdict(list)
    for tree_id, entry_id, segment_id, position, digest, session_id in rows:
        found[tree_id, entry_id].append(EntryUse(session_id, Checkpoint(segment_id, position), digest))
    return found


async def write(
    tx: Transaction,
    placed: Sequence[PlacedEntry],
    changed: Collection[Session] = (),
    *,
    opened: Container[str] = (),
    compress: bool = False,
) -> None:
    """Stores entries, and the heads of sessions that the transaction has locked. Those `opened` also get a title."""
    statements = [_INSERT_ENTRIES] * bool(placed) + [_UPDATE_HEADS] * bool(changed)
    if statements:
        rows = [_entry(each, compress=compress) for each in placed]
        heads = [_head(each, is_opened=each.session_id in opened) for each in changed]
        await tx.write(*statements, **arrays("e", rows), **arrays("s", heads))
        await entries.insert_chunks(tx, [chunk for each in placed for chunk in each.chunks])


def _entry(placed: PlacedEntry, *, compress: bool) -> dict[str, Any]:
    head, encoded = placed.head, placed.entry.SerializeToString()
    return {
        "segment_id": head.checkpoint.segment_id,
        "position": head.position,
        "entry_count": head.entry_count,
        "preview_position": head.preview.position,
        "summary_position": head.summary_position,
        # Sent as text, because a PostgreSQL array of arrays must be rectangular.
        "open_positions": "{" + ",".join(str(call.position) for call in head.open_calls) + "}",
        "tree_id": placed.tree_id,
        "kind": placed.entry.kind,
        "entry_id": placed.entry.entry_id,
        "digest": placed.digest,
        "body": compressed(encoded) if compress else encoded,
        "entry_bytes": len(encoded),
    }


def _head(session: Session, *, is_opened: bool) -> dict[str, Any]:
    return head_columns(session.head) | {
        "session_id": session.session_id,
        "preview": session.head.preview.text.encode(),
        "open_calls": json.dumps(session.head.open_calls),
        "revision": session.revision,
        "update_time": session.update_time,
        "opening": session.opening.encode() if is_opened else None,
        "keywords": session.keywords if is_opened else None,
    }
