"""Connects entries to the search index, and queues the indexing of those that are stored. No table is scanned."""

from wakeline_chassis.search.ddl import queue_backfill, queue_search_tasks

revision = "0003"
down_revision = "0002"

_RETAG_TREE = "SELECT DISTINCT tenant_id, 3, CAST(segment_id AS text), '', 0 FROM"


def upgrade() -> None:
    # A fork by another user lets that user find the entries that it inherits, until the user is erased.
    queue_search_tasks(
        "search_new_fork",
        "AFTER INSERT ON sessions FOR EACH ROW WHEN (NEW.source_session_id <> '')",
        f"""{_RETAG_TREE} segments WHERE tenant_id = NEW.tenant_id AND tree_id = NEW.tree_id AND NEW.owner <> (
            SELECT owner FROM sessions WHERE tenant_id = NEW.tenant_id AND session_id = NEW.source_session_id
        )""",  # noqa: S608
    )
    queue_search_tasks(
        "search_erased_fork",
        "AFTER DELETE ON sessions FOR EACH ROW WHEN (OLD.source_session_id <> '')",
        f"{_RETAG_TREE} segments WHERE tenant_id = OLD.tenant_id AND tree_id = OLD.tree_id",
    )
    queue_search_tasks(
        "search_new_entries",
        "AFTER INSERT ON entries REFERENCING NEW TABLE AS added",
        "SELECT tenant_id, 1, CAST(segment_id AS text), CAST(position AS text), 0 FROM added",
    )
    # Entries are only ever deleted from some position to the end of their segment.
    queue_search_tasks(
        "search_deleted_entries",
        "AFTER DELETE ON entries REFERENCING OLD TABLE AS deleted",
        "SELECT tenant_id, 2, CAST(segment_id AS text), '', min(position) FROM deleted GROUP BY tenant_id, segment_id",
    )
    queue_backfill("entries")
