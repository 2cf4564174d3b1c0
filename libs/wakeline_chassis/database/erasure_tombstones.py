"""Tombstones: the records of the user and tenant erasures that a service has begun or finished."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime

import sqlalchemy as sa

from wakeline_chassis.database.columns import is_one_of
from wakeline_chassis.database.record_mapper import Records
from wakeline_chassis.database.tables import erasures
from wakeline_chassis.database.transaction import Transaction
from wakeline_chassis.identity.erasure_subject import covering


@dataclass(frozen=True, slots=True)
class Tombstone:
    subject: str
    erasure_id: str
    finish_time: datetime | None = None


tombstones = Records(erasures, Tombstone)

_UNDER_WAY = datetime.max.replace(tzinfo=UTC)
# Built once, because it runs for every consumed event.
_COVERING = sa.select(erasures.c.finish_time, erasures.c.subject).where(
    erasures.c.tenant_id == sa.bindparam("tenant"),
    erasures.c.subject == sa.any_(sa.bindparam("subjects", type_=sa.ARRAY(sa.Text))),
)


async def covers(tx: Transaction, user: str, time: datetime | None) -> bool:
    """Says whether the user's data from `time` is covered by a finished or running erasure. No time means now."""
    ends = (await tx.execute(_COVERING, {"tenant": tx.tenant, "subjects": list(covering(user))})).scalars()
    return any(end is None or (time is not None and time <= end) for end in ends)


async def latest_ends(tx: Transaction, users: Collection[str]) -> dict[str, datetime]:
    """Returns, for those of the users whose data was erased, up to when it was. A running erasure has no end."""
    subjects = {user: covering(user) for user in users}
    if not subjects:
        return {}
    rows = await tx.execute(_COVERING, {"tenant": tx.tenant, "subjects": list(set().union(*subjects.values()))})
    ends = [(row.subject, row.finish_time or _UNDER_WAY) for row in rows]
    own = ((user, [end for subject, end in ends if subject in subjects[user]]) for user in users)
    return {user: max(times) for user, times in own if times}


async def finished(tx: Transaction, user: str | None = None) -> list[Tombstone]:
    """Returns the tenant's finished erasures or, given a user, only those that covered that user's data."""
    query = tombstones.select(tx).where(erasures.c.finish_time.is_not(None))
    if user is not None:
        query = query.where(is_one_of(erasures.c.subject, covering(user)))
    return await tombstones.all(tx, query)


async def finish(tx: Transaction, subject: str) -> None:
    """Marks all of a subject's open erasures as finished, so that an interrupted one does not keep blocking it."""
    under_way = tx.in_tenant(erasures, subject=subject) & erasures.c.finish_time.is_(None)
    await tx.execute(erasures.update().where(under_way).values(finish_time=sa.func.clock_timestamp()))
