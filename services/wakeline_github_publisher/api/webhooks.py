"""The HTTP endpoint for GitHub's webhooks. It only verifies and stores each, to answer within GitHub's ten seconds."""

from dataclasses import dataclass, field

import cachetools
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from wakeline._ids_and_utf8 import is_name
from wakeline_chassis.call_admission import Admission
from wakeline_chassis.database.database import Database
from wakeline_chassis.errors import DomainError, InvalidArgument
from wakeline_chassis.http_server import ByteBudget, error_response, read_body
from wakeline_chassis.identity.caller import service_caller
from wakeline_chassis.telemetry.calls import instrument_call
from wakeline_github_publisher.entities.connection import Connection
from wakeline_github_publisher.errors import SignatureInvalid
from wakeline_github_publisher.store.credential_cipher import CredentialCipher
from wakeline_github_publisher.store.queries import connections
from wakeline_github_publisher.webhooks import payloads
from wakeline_github_publisher.webhooks.store_delivery import store_delivery

PATH = "/webhooks/github"
# GitHub gives up on a delivery after this long.
_BODY_SECONDS = 10
_UNVERIFIED_BYTES = 8 * payloads.MAX_BODY_BYTES


@dataclass(frozen=True)
class WebhookEndpoint:
    database: Database
    cipher: CredentialCipher
    admission: Admission
    budget: ByteBudget = field(default_factory=lambda: ByteBudget(_UNVERIFIED_BYTES))
    # Each installation's last verified tenant and secret. Used only to pick whose rate limit a lookup counts against.
    _signers: cachetools.LRUCache[int, tuple[str, str]] = field(default_factory=lambda: cachetools.LRUCache(10_000))

    async def post(self, request: Request) -> Response:
        try:
            with instrument_call("webhook", {}):
                return await self._accept(request)
        except DomainError as error:
            return error_response(error)

    async def _accept(self, request: Request) -> Response:
        with self.budget.reserve() as take:
            signature = request.headers.get("x-hub-signature-256")
            if signature is None:
                raise SignatureInvalid("The delivery is not signed. Give the App a webhook secret.")
            delivery_id, event = (
                _required_header(request, "x-github-delivery"),
                _required_header(request, "x-github-event"),
            )
            body = await read_body(request, payloads.MAX_BODY_BYTES, seconds=_BODY_SECONDS, on_chunk=take)
            document = payloads.extract_json(body, request.headers.get("content-type", ""))
            payload = payloads.parse(document)
            if payload.installation is None:
                # A webhook with no installation, such as a ping, has no tenant to verify it or to store it for.
                return JSONResponse({"stored": False})
            with self.admission.authenticating(self._cached_tenant(payload.installation.id, body, signature)):
                tenant, connection = await self._verify_signature(payload.installation.id, body, signature)
        with self.admission.admit(tenant) as hold:
            hold(len(body))
            async with self.database.transaction(service_caller(tenant)) as tx:
                await store_delivery(tx, connection, delivery_id, event, payload, document)
        return JSONResponse({"stored": True}, 202)

    def _cached_tenant(self, installation_id: int, body: bytes, signature: str) -> str | None:
        tenant, secret = self._signers.get(installation_id, ("", ""))
        return tenant if tenant and payloads.is_signed(body, signature, secret) else None

    async def _verify_signature(self, installation_id: int, body: bytes, signature: str) -> tuple[str, Connection]:
        for route in await connections.of_installation(self.database, installation_id):
            async with self.database.transaction(service_caller(route.tenant_id)) as tx:
                connection = await connections.get(tx, connection_id=route.connection_id)
            secret = self.cipher.decrypt(connection.sealed_credentials).webhook_secret
            if payloads.is_signed(body, signature, secret):
                self._signers[installation_id] = route.tenant_id, secret
                return route.tenant_id, connection
        # An unknown installation gets the same error, so that a stranger cannot learn which ones are connected.
        raise SignatureInvalid


def _required_header(request: Request, header: str) -> str:
    value = request.headers.get(header, "")
    if not is_name(value):
        raise InvalidArgument({header: "is missing or malformed"})
    return value
