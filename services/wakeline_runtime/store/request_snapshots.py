"""Stores the request options that snapshots of model requests share."""

import hashlib

import sqlalchemy as sa
from pydantic import TypeAdapter

from wakeline_chassis.database.transaction import Transaction, insert_into
from wakeline_runtime.models.call_types import RequestOptions
from wakeline_runtime.store.records import Execution
from wakeline_runtime.store.tables import recipes, request_options, runs

_SAVE_OPTIONS = insert_into(request_options, ("digest", "options"), if_new=True)


async def save_options(tx: Transaction, digest: bytes, options: bytes) -> None:
    await tx.write(_SAVE_OPTIONS, tenant_id=tx.tenant, digest=digest, options=options)


async def options(tx: Transaction, digest: bytes) -> bytes:
    found = await tx.execute(sa.select(request_options.c.options).where(tx.in_tenant(request_options, digest=digest)))
    stored: bytes = found.scalar_one()
    return stored


async def erase(tx: Transaction, execution: Execution) -> None:
    """Deletes an execution's request snapshots, because a digest would confirm a guess at the erased text."""
    execution_runs = sa.select(runs.c.run_id).where(tx.in_tenant(runs, execution_id=execution.execution_id))
    await tx.execute(recipes.delete().where(tx.in_tenant(recipes), recipes.c.run_id.in_(execution_runs)))


_OPTIONS = TypeAdapter(RequestOptions)


def digest_of(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def encode_options(options: RequestOptions) -> bytes:
    return _OPTIONS.dump_json(options)


def decode_options(data: bytes) -> RequestOptions:
    return _OPTIONS.validate_json(data)
