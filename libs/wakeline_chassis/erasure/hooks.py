"""The tables and callbacks through which a service tells the chassis how to erase its data."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import sqlalchemy as sa

from wakeline_chassis.database.transaction import Transaction


class ErasureMustWait(Exception):
    """The erasure cannot continue yet. The exception's argument says what it is waiting for."""


@dataclass(frozen=True, slots=True)
class ErasureHooks:
    # Erasing a tenant empties each of these tables, so one that is added later is not forgotten.
    metadata: sa.MetaData
    # Erases one batch of a user's rows, and returns how many. Zero means that none are left.
    erase_user: Callable[[Transaction, str], Awaitable[int]]
    # Runs before each batch of a tenant's rows, and may raise `ErasureMustWait`.
    check_tenant: Callable[[Transaction], Awaitable[None]] | None = None
    # Runs once the rows are gone, given the tenant and the user. An empty user means the whole tenant.
    erase_files: Callable[[str, str], Awaitable[None]] | None = None
    # Runs once a user's rows are gone, given the tenant. It erases the copies that only another service can identify.
    erase_copies: Callable[[str], Awaitable[None]] | None = None
