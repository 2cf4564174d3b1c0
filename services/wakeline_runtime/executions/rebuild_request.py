"""Rebuilds a request that was sent to a model."""

from typing import NamedTuple

import wakeline
from wakeline_chassis.database.database import Database
from wakeline_chassis.identity.caller import Caller
from wakeline_chassis.services import SESSION_HISTORY
from wakeline_runtime.errors import ModelRequestNotFound
from wakeline_runtime.executions.peer_calls import ask
from wakeline_runtime.models.request_bodies import request_body
from wakeline_runtime.store import request_snapshots as stored
from wakeline_runtime.store.queries import executions, recipes
from wakeline_runtime.store.request_snapshots import decode_options, digest_of, encode_body


class Rebuilt(NamedTuple):
    json: str
    sent_digest: bytes
    is_exact: bool


async def rebuild(
    database: Database, client: wakeline.AsyncClient, caller: Caller, run_id: str, call_id: str
) -> Rebuilt:
    async with database.transaction(caller) as tx:
        recipe = await recipes.get(tx, run_id=run_id, call_id=call_id)
        execution = await executions.find(tx, execution_id=recipe.execution_id)
        if execution is None:
            raise ModelRequestNotFound
        options = decode_options(await stored.options(tx, recipe.options_digest))
    rendering = client.acting_for(caller.tenant, execution.owner).render(recipe.rendering)
    context = await ask(SESSION_HISTORY, rendering, ModelRequestNotFound)
    body = encode_body(request_body(context.arguments(), options))
    return Rebuilt(body.decode(), recipe.body_digest, digest_of(body) == recipe.body_digest)
