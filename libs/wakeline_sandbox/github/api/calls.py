"""What every REST route does first: check the version and the caller, and find the repository."""

import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Protocol, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from wakeline_sandbox.github import auth
from wakeline_sandbox.github.errors import NotFound, Refusal
from wakeline_sandbox.github.objects import Commit, Objects
from wakeline_sandbox.github.records import Pull, Repository
from wakeline_sandbox.github.site import API_PREFIX, Site
from wakeline_sandbox.github.store import Store

API_VERSION = "2022-11-28"


class _AnyText(PathConvertor):
    """Starlette's `path` stops at a line feed, which a file's name may hold."""

    regex = "(?s:.*)"


register_url_convertor("text", _AnyText())


class Body(BaseModel):
    model_config = ConfigDict(strict=True)


class _Lagging(Protocol):
    @property
    def listed_at(self) -> float: ...


_B = TypeVar("_B", bound=Body)
_L = TypeVar("_L", bound=_Lagging)


@dataclass(frozen=True)
class GitHub:
    store: Store
    site: Site


@dataclass(frozen=True)
class Call:
    request: Request
    store: Store
    site: Site
    now: float

    async def body(self, kind: type[_B]) -> _B:
        try:
            return kind.model_validate_json(await self.request.body() or b"{}")
        except ValidationError as invalid:
            error = invalid.errors()[0]
            if error["type"] == "json_invalid":
                raise Refusal(400, "Problems parsing JSON") from None
            field = "/".join(map(str, error["loc"]))
            raise Refusal(422, f"Invalid request.\n\nFor '{field}': {error['msg']}.") from None

    @property
    def listed_at(self) -> float:
        """When lists begin to show what this call stores."""
        hide_for: float = getattr(self.request.state, "hide_for", 0)
        return self.now + hide_for if hide_for else 0

    def listed(self, records: Iterable[_L]) -> list[_L]:
        return [record for record in records if record.listed_at <= self.now]


@dataclass(frozen=True)
class RepositoryCall(Call):
    repository: Repository

    @property
    def objects(self) -> Objects:
        return self.store.objects(self.repository)

    def pull(self) -> Pull:
        pull = self.store.pulls.get((self.repository.id, self.request.path_params["number"]))
        if pull is None:
            raise NotFound
        return pull

    async def commit(self, ref: str) -> Commit | None:
        """Finds a commit by its full id or by a branch."""
        branch = ref.removeprefix("refs/").removeprefix("heads/")
        return await self.objects.commit(self.repository.branches.get(branch, ref))


def app_route(method: str, path: str, handler: Callable[[Call], Awaitable[Response]]) -> Route:
    """A route that takes the App's JWT."""

    async def as_app(call: Call) -> Response:
        auth.verify_app_jwt(call.store.app, call.request.headers.get("authorization", ""), call.now)
        return await handler(call)

    return _route([method], path, as_app)


def repository_route(
    method: str, path: str, handler: Callable[[RepositoryCall], Awaitable[Response]], *permissions: str
) -> Route:
    """A route that takes an installation token with any one of `permissions`."""

    async def as_installation(call: Call) -> Response:
        request = call.request
        grant = auth.verify_token(call.store.app, request.headers.get("authorization", ""), call.now)
        repository = call.store.repository_named(request.path_params["owner"], request.path_params["repo"])
        if repository is None:
            raise NotFound
        grant.require(repository, permissions, "read" if method == "GET" else "write")
        return await handler(RepositoryCall(request, call.store, call.site, call.now, repository))

    return _route([method], "/repos/{owner}/{repo}" + path, as_installation)


def _route(methods: list[str], path: str, handler: Callable[[Call], Awaitable[Response]]) -> Route:
    async def endpoint(request: Request) -> Response:
        github: GitHub = request.app.state.github
        try:
            # GitHub lets the header be absent. Here that is refused, so that no caller relies on a default.
            if request.headers.get("x-github-api-version") != API_VERSION:
                raise Refusal(400, f"The X-GitHub-Api-Version header must be {API_VERSION}.")
            return await handler(Call(request, github.store, github.site, time.time()))
        except Refusal as refusal:
            return JSONResponse(refusal.body(), refusal.status)

    return Route(API_PREFIX + path, endpoint, methods=methods)


async def _unknown(_: Call) -> Response:
    raise NotFound


UNKNOWN_ROUTE = _route(["GET", "POST", "PUT", "PATCH", "DELETE"], "/{path:text}", _unknown)
