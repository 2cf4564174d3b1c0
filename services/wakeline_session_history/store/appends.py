"""The SQL for appending entries. Each statement serves any number of sessions and entries."""

import json
import uuid
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from wakeline_chassis.database.transaction import Statement, Transaction
from wakeline_session_history.domain.append_rules import EntryUse, PlacedEntry
from wakeline_session_history.domain.segment_tree import Checkpoint
from wakeline_session_history.domain.session import Session
from wakeline_session_history.store import entries
from wakeline_session_history.store.bulk import arrays
from wakeline_session_history.store.sessions import head_columns
from wakeline_session_history.store.tables import entries as entries_table

IdInTree = tuple[uuid.UUID, str]

# OFFSET 0 forces one index lookup for each id, whatever the table's statistics say.
_USES = Statement(
    """
    SELECT used.* FROM unnest(CAST(:trees AS uuid[]), CAST(:ids AS text[])) AS wanted (tree_id, entry_id), LATERAL (
        SELECT tree_id, entry_id, segment_id, position, digest, (
            SELECT session_id FROM segments WHERE tenant_id = :tenant AND segment_id = entries.segment_id
        ) AS session_id
        FROM entries WHERE tenant_id = :tenant AND tree_id = wanted.tree_id AND entry_id = wanted.entry_id OFFSET 0
    ) AS used
    """
)
_WRITE = Statement(
    """
    WITH stored AS (
        INSERT INTO entries (
            tenant_id, segment_id, position, entry_count, preview_position, summary_position, open_positions,
            tree_id, kind, entry_id, digest, body
        )
        SELECT CAST(:tenant AS text), segment_id, position, entry_count, preview_position, summary_position,
            CAST(open_positions AS bigint[]), tree_id, kind, entry_id, digest, body
        FROM unnest(
            CAST(:e_segment_id AS uuid[]), CAST(:e_position AS bigint[]), CAST(:e_entry_count AS bigint[]),
            CAST(:e_preview_position AS bigint[]), CAST(:e_summary_position AS bigint[]),
            CAST(:e_open_positions AS text[]), CAST(:e_tree_id AS uuid[]), CAST(:e_kind AS smallint[]),
            CAST(:e_entry_id AS text[]), CAST(:e_digest AS bytea[]), CAST(:e_body AS bytea[])
        ) AS new (
            segment_id, position, entry_count, preview_position, summary_position, open_positions,
            tree_id, kind, entry_id, digest, body
        )
    )
    UPDATE sessions SET
        checkpoint_id = new.checkpoint_id, entry_count = new.entry_count, preview = new.preview,
        preview_position = new.preview_position, preview_truncated = new.preview_truncated,
        summary_position = new.summary_position, open_calls = CAST(new.open_calls AS jsonb),
        revision = new.revision, update_time = new.update_time
    FROM unnest(
        CAST(:s_session_id AS text[]), CAST(:s_checkpoint_id AS text[]), CAST(:s_entry_count AS bigint[]),
        CAST(:s_preview AS bytea[]), CAST(:s_preview_position AS bigint[]), CAST(:s_preview_truncated AS boolean[]),
        CAST(:s_summary_position AS bigint[]), CAST(:s_open_calls AS text[]), CAST(:s_revision AS bigint[]),
        CAST(:s_update_time AS timestamptz[])
    ) AS new (
        session_id, checkpoint_id, entry_count, preview, preview_position, preview_truncated, summary_position,
        open_calls, revision, update_time
    )
    WHERE tenant_id = :tenant AND sessions.session_id = ANY(:s_session_id) AND sessions.session_id = new.session_id
    """
)
_WRITE_NO_ENTRIES: dict[str, Any] = {f"e_{column.name}": [] for column in entries_table.c}


async def uses(tx: Transaction, ids: Collection[IdInTree]) -> defaultdict[IdInTree, list[EntryUse]]:
    """Returns where these entry ids were already written, by any session in the same tree."""
    if not ids:
        return defaultdict(list)
    rows = await tx.fetch(_USES, trees=[tree for tree, _ in ids], ids=[entry_id for _, entry_id in ids])
    found = defaultdict(list)
    for tree_id, entry_id, segment_id, position, digest, session_id in rows:
        found[tree_id, entry_id].append(EntryUse(session_id, Checkpoint(segment_id, position), digest))
    return found


async def write(tx: Transaction, changed: Collection[Session], placed: Sequence[PlacedEntry]) -> None:
    """Stores the entries, and the heads of their sessions, which the transaction has locked."""
    if changed:
        new = _WRITE_NO_ENTRIES | arrays("e", [_entry(each) for each in placed])
        await tx.fetch(_WRITE, **new, **arrays("s", [_head(each) for each in changed]))
        await entries.insert_chunks(tx, [chunk for each in placed for chunk in each.chunks])


def _entry(placed: PlacedEntry) -> dict[str, Any]:
    head = placed.head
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
        "body": placed.entry.SerializeToString(),
    }


def _head(session: Session) -> dict[str, Any]:
    return head_columns(session.head) | {
        "session_id": session.session_id,
        "preview": session.head.preview.text.encode(),
        "open_calls": json.dumps(session.head.open_calls),
        "revision": session.revision,
        "update_time": session.update_time,
    }
