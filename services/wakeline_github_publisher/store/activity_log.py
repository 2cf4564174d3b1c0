"""Stores and lists the activity log: the audit trail of the publisher's decisions and its writes to GitHub."""

import secrets
import time

from wakeline_chassis.database.keyset_pagination import fetch_page
from wakeline_chassis.database.transaction import Row, Transaction
from wakeline_chassis.paging import Cursor, Page
from wakeline_github_publisher.entities.connection import Connection
from wakeline_github_publisher.entities.task import Task
from wakeline_github_publisher.store.tables import activity


async def record(tx: Transaction, about: Task | Connection, action: str, detail: str = "") -> None:
    """Appends an entry to the activity log. `detail` may hold ids, reasons and URLs, but no user's or model's text."""
    row = {
        # Entries of one transaction share a timestamp, so the id keeps them in order.
        "activity_id": f"{time.time_ns():016x}{secrets.token_hex(4)}",
        "create_time": tx.now,
        "connection_id": about.connection_id,
        "task_id": about.task_id if isinstance(about, Task) else "",
    }
    await tx.insert(activity, {**row, "action": action, "detail": detail, "actor": tx.caller.user})


async def actor_of(tx: Transaction, task: Task, action: str, detail: str) -> str | None:
    """Returns who performed an action on a task, or None if the log has no such entry."""
    row = await tx.first(
        activity.select().where(tx.in_tenant(activity, task_id=task.task_id, action=action, detail=detail))
    )
    return row.actor if row else None


async def page(tx: Transaction, cursor: Cursor, **filters: str) -> Page[Row]:
    query = activity.select().where(tx.in_tenant(activity, **{name: value for name, value in filters.items() if value}))
    return await fetch_page(tx, query, cursor, order=[activity.c.create_time, activity.c.activity_id], descending=True)
