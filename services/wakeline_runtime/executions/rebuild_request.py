"""Rebuilds a request that was sent to a model, from its stored snapshot and the session."""

from typing import NamedTuple

import wakeline
from wakeline_chassis.database.database import Database
from wakeline_chassis.identity.caller import Caller
from wakeline_chassis.services import SESSION_HISTORY
from wakeline_runtime.errors import ModelRequestNotFound
from wakeline_runtime.executions.peer_errors import call_peer
from wakeline_runtime.models.incremental_json import encode_body
from wakeline_runtime.models.request_bodies import request_body
from wakeline_runtime.store import request_snapshots as stored
from wakeline_runtime.store.queries import executions, snapshots
from wakeline_runtime.store.request_snapshots import decode_options, digest_of


class RebuiltRequest(NamedTuple):
    json: str
    sent_digest: bytes
    is_exact: bool


async def rebuild_request(
    database: Database, client: wakeline.AsyncClient, caller: Caller, run_id: str, call_id: str
) -> RebuiltRequest:
    async with database.transaction(caller) as tx:
        snapshot = await snapshots.get(tx, run_id=run_id, call_id=call_id)
        execution = await executions.find(tx, execution_id=snapshot.execution_id)
        if execution is None:
            raise ModelRequestNotFound
        options = decode_options(await stored.options(tx, snapshot.options_digest))
    rendering = client.acting_for(caller.tenant, execution.owner).render(snapshot.rendering)
    context = await call_peer(SESSION_HISTORY, rendering, ModelRequestNotFound)
    body = encode_body(request_body(context.arguments(), options))
    return RebuiltRequest(body.decode(), snapshot.body_digest, digest_of(body) == snapshot.body_digest)
