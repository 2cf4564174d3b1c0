"""Stores and looks up the links between GitHub accounts and Wakeline users."""

from collections.abc import Sequence

from sqlalchemy.dialects.postgresql import insert

from wakeline.publisher.v1.connection_pb2 import AccountLink
from wakeline_chassis.database.keyset_pagination import fetch_page
from wakeline_chassis.database.transaction import Query, Row, Transaction
from wakeline_chassis.paging import Cursor, Page
from wakeline_github_publisher.store.tables import account_links as links

_USERS = Query(
    """
    SELECT github_account_id, user_id FROM account_links
    WHERE tenant_id = :tenant AND connection_id = :connection_id
        AND github_account_id = ANY(CAST(:account_ids AS bigint[]))
    """
)


async def users(tx: Transaction, connection_id: str, account_ids: Sequence[int]) -> dict[int, str]:
    rows = await tx.fetch(_USERS, connection_id=connection_id, account_ids=account_ids)
    return {row["github_account_id"]: row["user_id"] for row in rows}


async def user(tx: Transaction, connection_id: str, account_id: int) -> str | None:
    return (await users(tx, connection_id, [account_id])).get(account_id)


async def accounts(tx: Transaction, connection_id: str, user_id: str) -> list[int]:
    rows = await tx.all(links.select().where(tx.in_tenant(links, connection_id=connection_id, user_id=user_id)))
    return [row.github_account_id for row in rows]


async def add(tx: Transaction, connection_id: str, new: Sequence[AccountLink]) -> None:
    """Inserts account links. An account that is already linked keeps its existing link."""
    where = {"tenant_id": tx.tenant, "connection_id": connection_id}
    rows = [{**where, "github_account_id": n.github_account_id, "login": n.login, "user_id": n.user} for n in new]
    await tx.execute(insert(links).on_conflict_do_nothing(), rows)


async def remove(tx: Transaction, connection_id: str, account_id: int) -> bool:
    this = tx.in_tenant(links, connection_id=connection_id, github_account_id=account_id)
    return bool((await tx.execute(links.delete().where(this))).rowcount)


async def page(tx: Transaction, connection_id: str, cursor: Cursor) -> Page[AccountLink]:
    query = links.select().where(tx.in_tenant(links, connection_id=connection_id))
    return (await fetch_page(tx, query, cursor, order=[links.c.github_account_id])).map(_link)


def _link(row: Row) -> AccountLink:
    return AccountLink(github_account_id=row.github_account_id, login=row.login, user=row.user_id)
