"""What a service tells the chassis about its own data."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import sqlalchemy as sa

from wakeline_chassis.database.transaction import Transaction


class ErasureMustWait(Exception):
    """The erasure must wait. The argument says for what."""


@dataclass(frozen=True, slots=True)
class ErasureHooks:
    # Erasing a tenant empties each of these tables, so one that is added later is not forgotten.
    metadata: sa.MetaData
    # Removes a bounded part of a user's rows, and says how many. Zero means that it found none.
    erase_user: Callable[[Transaction, str], Awaitable[int]]
    # Runs before each batch of a tenant's rows, and may raise `ErasureMustWait`.
    check_tenant: Callable[[Transaction], Awaitable[None]] | None = None
    # Runs once the rows are gone, with the tenant and the user. No user means the whole tenant.
    erase_files: Callable[[str, str], Awaitable[None]] | None = None
