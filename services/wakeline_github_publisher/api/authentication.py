"""Tells a run token from a JWT. Each method's roles then decide which of the two it takes."""

from collections.abc import Mapping
from dataclasses import dataclass

from wakeline_chassis.database.database import Database
from wakeline_chassis.identity.caller import Caller
from wakeline_chassis.identity.verifier import Verifier, bearer_token
from wakeline_github_publisher.domain import run_token
from wakeline_github_publisher.usecases import runs


@dataclass(frozen=True)
class Authentication:
    database: Database
    verifier: Verifier

    async def caller(self, headers: Mapping[str, str]) -> Caller:
        if bearer_token(headers).startswith(run_token.PREFIX):
            return await self.run(headers)
        return await self.verifier.caller(headers)

    async def run(self, headers: Mapping[str, str]) -> Caller:
        return await runs.authenticate(self.database, bearer_token(headers))
