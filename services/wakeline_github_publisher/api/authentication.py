"""Authenticates a request by its run token or JWT. Each method's roles then decide which of the two it accepts."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import cachetools

from wakeline_chassis.call_admission import Admission
from wakeline_chassis.database.database import Database
from wakeline_chassis.identity.caller import Caller
from wakeline_chassis.identity.verifier import Verifier, bearer_token
from wakeline_github_publisher.errors import RunTokenInvalid
from wakeline_github_publisher.tasks import attach_run, run_token


@dataclass(frozen=True)
class Authentication:
    database: Database
    verifier: Verifier
    admission: Admission
    # Tenants by token hash. Used only to pick whose rate limit a lookup counts against, as tokens can be replaced.
    _tenants: cachetools.LRUCache[bytes, str] = field(default_factory=lambda: cachetools.LRUCache(10_000))

    async def caller(self, headers: Mapping[str, str]) -> Caller:
        if bearer_token(headers).startswith(run_token.PREFIX):
            return await self.run_caller(headers)
        return await self.verifier.caller(headers)

    async def run_caller(self, headers: Mapping[str, str]) -> Caller:
        token = bearer_token(headers)
        digest = run_token.hashed(token)
        with self.admission.authenticating(self._tenants.get(digest)):
            try:
                caller = await attach_run.authenticate(self.database, token)
            except RunTokenInvalid:
                self._tenants.pop(digest, None)
                raise
        self._tenants[digest] = caller.tenant
        return caller
