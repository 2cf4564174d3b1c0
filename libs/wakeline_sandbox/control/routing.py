"""Shared handling for control API routes: authentication, request parsing, record lookup and sending webhooks."""

import base64
import hmac
import json
from collections.abc import Awaitable, Callable
from typing import TypeVar

from pydantic import ValidationError
from pydantic_core import to_jsonable_python
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from wakeline_sandbox import control_types
from wakeline_sandbox.control_types import decode
from wakeline_sandbox.git import GitError
from wakeline_sandbox.github import payloads
from wakeline_sandbox.github.api.routing import GitHub
from wakeline_sandbox.github.errors import HttpError, or_not_found
from wakeline_sandbox.github.records import Delivery, Installation, Issue, Pull, Repository, User
from wakeline_sandbox.github.store import Store

INSTALLATION = "/installations/{installation:int}"
REPOSITORY = "/repositories/{repository:int}"
ISSUE = REPOSITORY + "/issues/{number:int}"

_T = TypeVar("_T")


class Call:
    def __init__(self, request: Request, content: bytes) -> None:
        self.request = request
        self.github: GitHub = request.app.state.github
        self.store: Store = self.github.store
        self.named = request.path_params
        self._content = content

    def body(self, kind: type[_T]) -> _T:
        try:
            return decode(kind, self._content)
        except ValidationError as invalid:
            error = invalid.errors()[0]
            raise HttpError(422, f"{'.'.join(map(str, error['loc']))}: {error['msg']}") from None

    def parameter(self, name: str, kind: Callable[[str], _T]) -> _T:
        try:
            return kind(self.request.query_params.get(name, "0"))
        except ValueError:
            raise HttpError(422, f"`{name}` must be a number.") from None

    def installation(self) -> Installation:
        return or_not_found(self.store.installations.get(self.named["installation"]), "There is no such installation.")

    def repository(self) -> Repository:
        return or_not_found(self.store.repositories.get(self.named["repository"]), "There is no such repository.")

    def issue(self) -> Issue:
        issue = self.store.issue(self.repository(), self.named["number"])
        return or_not_found(issue, "There is no such issue or pull request.")

    def pull(self) -> Pull:
        pull = self.store.pulls.get((self.repository().id, self.named["number"]))
        return or_not_found(pull, "There is no such pull request.")

    def delivery(self) -> Delivery:
        return or_not_found(self.store.deliveries.get(self.named["id"]), "There is no such delivery.")


Handler = Callable[[Call], Awaitable[object]]
Routes = list[tuple[str, str, Handler]]


def route(method: str, path: str, handler: Handler, token: str) -> Route:
    async def endpoint(request: Request) -> Response:
        if not hmac.compare_digest(_password(request), token.encode()):
            # Omit WWW-Authenticate: a browser would cache the password and add it to other sites' requests.
            return PlainTextResponse("The password must be the sandbox's token.", 401)
        # Read the body first, so that a handler can read and update a record with no await in between.
        content = await request.body() if request.headers.get("content-type") == "application/json" else b""
        try:
            result = await handler(Call(request, content))
        except HttpError as failure:
            return PlainTextResponse(": ".join([failure.message, *map(str, failure.errors)]), failure.status)
        except GitError as error:
            return PlainTextResponse(f"git could not use the change: {error}", 422)
        return Response(json.dumps(result, default=to_jsonable_python), media_type="application/json")

    return Route(path, endpoint, methods=[method])


def _password(request: Request) -> bytes:
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    try:
        return base64.b64decode(credentials).partition(b":")[2] if scheme.lower() == "basic" else b""
    except ValueError:
        return b""


async def emit_webhook(
    github: GitHub, event: str, payload: payloads.Json, sender: User, deliver: bool
) -> control_types.WebhookResult:
    delivery = github.webhooks.record(event, {**payload, "sender": payloads.user(github.site, sender)})
    return control_types.WebhookResult(delivery.id, await github.webhooks.send(delivery) if deliver else 0)


def repository_payload(github: GitHub, repository: Repository) -> payloads.Json:
    return {
        "repository": payloads.repository(github.site, repository),
        "installation": payloads.identity("Installation", repository.installation_id),
    }


def issue_payload(github: GitHub, repository: Repository, issue: Issue) -> payloads.Json:
    return {
        "issue": payloads.issue(github.site, github.store, repository, issue),
        **repository_payload(github, repository),
    }


async def pull_payload(github: GitHub, repository: Repository, pull: Pull) -> payloads.Json:
    files = await github.store.objects(repository).diff(pull.current)
    fields = payloads.pull_request(github.site, github.store, repository, pull, files)
    return {"pull_request": fields, **repository_payload(github, repository)}
