"""The door for GitHub's webhooks. It verifies, stores and answers, well within GitHub's ten seconds."""

from dataclasses import dataclass, field

from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from wakeline_chassis.admission import Admission
from wakeline_chassis.database.database import Database
from wakeline_chassis.errors import DomainError, InvalidArgument
from wakeline_chassis.http import ByteBudget, error_response, read_body
from wakeline_chassis.identity.caller import service_in
from wakeline_chassis.telemetry.calls import observed
from wakeline_chassis.text import is_name
from wakeline_github_publisher.domain.connection import Connection
from wakeline_github_publisher.domain.errors import SignatureInvalid
from wakeline_github_publisher.github import webhooks
from wakeline_github_publisher.store import installations
from wakeline_github_publisher.store.records import connections
from wakeline_github_publisher.store.vault import Vault
from wakeline_github_publisher.usecases.deliveries import receive

PATH = "/webhooks/github"
# GitHub itself waits no longer.
_BODY_SECONDS = 10
# Until its signature is checked a request is a stranger's, and all strangers share one tenant's limits.
_UNVERIFIED = "\0unverified"


@dataclass(frozen=True)
class WebhookDoor:
    database: Database
    vault: Vault
    admission: Admission
    budget: ByteBudget = field(default_factory=lambda: ByteBudget(8 * webhooks.MAX_BODY_BYTES))

    async def post(self, request: Request) -> Response:
        try:
            with observed("webhook", {}):
                return await self._accept(request)
        except DomainError as error:
            return error_response(error)

    async def _accept(self, request: Request) -> Response:
        with self.budget.share() as take:
            signature = request.headers.get("x-hub-signature-256")
            if signature is None:
                raise SignatureInvalid("The delivery is not signed. Give the App a webhook secret.")
            delivery_id, event = _named(request, "x-github-delivery"), _named(request, "x-github-event")
            body = await read_body(request, webhooks.MAX_BODY_BYTES, seconds=_BODY_SECONDS, on_chunk=take)
            document = webhooks.document(body, request.headers.get("content-type", ""))
            payload = webhooks.parse(document)
            if payload.installation is None:
                # Such as a ping. It belongs to no tenant, so there is no secret to check and nowhere to keep it.
                return JSONResponse({"stored": False})
            with self.admission.admit(_UNVERIFIED):
                tenant, connection = await self._signer(payload.installation.id, body, signature)
        with self.admission.admit(tenant):
            async with self.database.transaction(service_in(tenant)) as tx:
                await receive(tx, connection, delivery_id, event, payload, document)
        return JSONResponse({"stored": True}, 202)

    async def _signer(self, installation_id: int, body: bytes, signature: str) -> tuple[str, Connection]:
        for route in await installations.routes(self.database, installation_id):
            async with self.database.transaction(service_in(route.tenant)) as tx:
                connection = await connections.get(tx, connection_id=route.connection_id)
            if webhooks.is_signed(body, signature, self.vault.open(connection.sealed_credentials).webhook_secret):
                return route.tenant, connection
        # The same answer as for an unknown installation, so that a stranger cannot learn which are connected.
        raise SignatureInvalid


def _named(request: Request, header: str) -> str:
    value = request.headers.get(header, "")
    if not is_name(value):
        raise InvalidArgument({header: "is missing or malformed"})
    return value
