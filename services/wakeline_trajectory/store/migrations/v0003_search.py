"""Connects steps to the search index, and queues the indexing of those that are stored. No table is scanned."""

from wakeline_chassis.search.ddl import queue_backfill, queue_search_tasks

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    # The tables are locked in writers' order.
    for table in ("blocks", "steps"):
        queue_search_tasks(
            f"search_deleted_{table}",
            f"AFTER DELETE ON {table} REFERENCING OLD TABLE AS deleted",
            "SELECT DISTINCT tenant_id, 2, run_id, '', 0 FROM deleted",
        )
    queue_search_tasks(
        "search_new_steps",
        "AFTER INSERT ON steps REFERENCING NEW TABLE AS added",
        "SELECT tenant_id, 1, run_id, step_id, 0 FROM added ORDER BY start_time",
    )
    # A span is stored again when its log records arrive.
    queue_search_tasks(
        "search_revised_step",
        "AFTER UPDATE OF texts ON steps FOR EACH ROW",
        "VALUES (NEW.tenant_id, 1, NEW.run_id, NEW.step_id, 0)",
    )
    queue_backfill("steps")
    # A late span can change the owner or the agent of its trace.
    queue_search_tasks(
        "search_reassigned_run",
        "AFTER UPDATE ON runs FOR EACH ROW WHEN (OLD.owner <> NEW.owner OR OLD.agent_id <> NEW.agent_id)",
        "VALUES (NEW.tenant_id, 3, NEW.run_id, '', 0)",
    )
