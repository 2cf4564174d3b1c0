"""What every control route does first: check the password, read the request and find what it names."""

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

from wakeline_sandbox.decoding import decode
from wakeline_sandbox.git import GitError
from wakeline_sandbox.github.api.routing import GitHub
from wakeline_sandbox.github.errors import NotFound, Refusal
from wakeline_sandbox.github.records import Delivery, Installation, Issue, Pull, Repository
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
            raise Refusal(422, f"{'.'.join(map(str, error['loc']))}: {error['msg']}") from None

    def parameter(self, name: str, kind: Callable[[str], _T]) -> _T:
        try:
            return kind(self.request.query_params.get(name, "0"))
        except ValueError:
            raise Refusal(422, f"`{name}` must be a number.") from None

    def installation(self) -> Installation:
        return found(self.store.installations.get(self.named["installation"]), "installation")

    def repository(self) -> Repository:
        return found(self.store.repositories.get(self.named["repository"]), "repository")

    def issue(self) -> Issue:
        return found(self.store.issue(self.repository(), self.named["number"]), "issue or pull request")

    def pull(self) -> Pull:
        return found(self.store.pulls.get((self.repository().id, self.named["number"])), "pull request")

    def delivery(self) -> Delivery:
        return found(self.store.deliveries.get(self.named["id"]), "delivery")


Handler = Callable[[Call], Awaitable[object]]
Routes = list[tuple[str, str, Handler]]


def route(method: str, path: str, handler: Handler, token: str) -> Route:
    async def endpoint(request: Request) -> Response:
        if not hmac.compare_digest(_password(request), token.encode()):
            # No challenge goes with it: a browser that had answered one would sign other sites' requests.
            return PlainTextResponse("The password must be the sandbox's token.", 401)
        # JSON is read first, so that a handler reads a record and writes it back without awaiting in between.
        content = await request.body() if request.headers.get("content-type") == "application/json" else b""
        try:
            result = await handler(Call(request, content))
        except Refusal as refusal:
            return PlainTextResponse(": ".join([refusal.message, *map(str, refusal.errors)]), refusal.status)
        except GitError as error:
            return PlainTextResponse(f"git could not use the change: {error}", 422)
        return Response(json.dumps(result, default=to_jsonable_python), media_type="application/json")

    return Route(path, endpoint, methods=[method])


def found(record: _T | None, kind: str) -> _T:
    if record is None:
        raise NotFound(f"There is no such {kind}.")
    return record


def _password(request: Request) -> bytes:
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    try:
        return base64.b64decode(credentials).partition(b":")[2] if scheme.lower() == "basic" else b""
    except ValueError:
        return b""
