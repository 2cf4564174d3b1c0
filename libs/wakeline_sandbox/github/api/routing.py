"""Shared handling for simulated GitHub endpoints: API version check, authentication and repository lookup."""

import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Protocol, TypeVar
from urllib.parse import quote

from pydantic import BaseModel, ConfigDict, ValidationError
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from wakeline_sandbox.github import auth
from wakeline_sandbox.github.errors import HttpError, NotFound, or_not_found
from wakeline_sandbox.github.git_objects import Commit, Objects
from wakeline_sandbox.github.rate_limits import Limiter
from wakeline_sandbox.github.records import Installation, Issue, Pull, Repository, User
from wakeline_sandbox.github.store import Store
from wakeline_sandbox.github.urls import API_PREFIX, Site
from wakeline_sandbox.github.webhooks import Webhooks

API_VERSION = "2022-11-28"
REPOSITORY = "/{repository:repository}"


class _AnyText(PathConvertor):
    """A URL path converter that also matches line feeds, which a file name may contain. Starlette's does not."""

    regex = "(?s:.*)"


class _RepositoryAddress(PathConvertor):
    regex = r"repos/[^/]+/[^/]+|repositories/\d+"


register_url_convertor("text", _AnyText())
register_url_convertor("repository", _RepositoryAddress())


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
    webhooks: Webhooks
    limiter: Limiter


@dataclass(frozen=True)
class Call:
    request: Request
    github: GitHub
    now: float

    @property
    def store(self) -> Store:
        return self.github.store

    @property
    def site(self) -> Site:
        return self.github.site

    def grant(self, *, writes: bool) -> auth.Grant:
        """Authenticates the request's token, applies the installation's rate limits, and returns the token's grant."""
        grant = auth.verify_token(self.store.app, self.request.headers.get("authorization", ""), self.now)
        if grant.installation_id is not None:
            installation = self.store.installations.get(grant.installation_id)
            if installation is None or installation.uninstalled:
                raise HttpError(401, "Bad credentials")
            refuse_if_suspended(installation)
            self.github.limiter.admit(installation.id, grant.serial, writes=writes, now=self.now)
        return grant

    async def body(self, kind: type[_B]) -> _B:
        try:
            return kind.model_validate_json(await self.request.body() or b"{}")
        except ValidationError as invalid:
            error = invalid.errors()[0]
            if error["type"] == "json_invalid":
                raise HttpError(400, "Problems parsing JSON") from None
            field = "/".join(map(str, error["loc"]))
            raise HttpError(422, f"Invalid request.\n\nFor '{field}': {error['msg']}.") from None

    @property
    def listed_at(self) -> float:
        """The time from which list endpoints show what this request creates. Zero unless a fault simulates lag."""
        hide_for: float = getattr(self.request.state, "hide_for", 0)
        return self.now + hide_for if hide_for else 0

    def listed(self, records: Iterable[_L]) -> list[_L]:
        return [record for record in records if record.listed_at <= self.now]


@dataclass(frozen=True)
class RepositoryCall(Call):
    repository: Repository
    caller: auth.Grant

    @property
    def actor(self) -> User:
        return self.caller.actor(self.store)

    @property
    def objects(self) -> Objects:
        return self.store.objects(self.repository)

    def pull(self) -> Pull:
        return or_not_found(self.store.pulls.get((self.repository.id, self.request.path_params["number"])))

    def issue(self) -> Issue:
        issue = or_not_found(self.store.issue(self.repository, self.request.path_params["number"]))
        self.require_for(issue)
        return issue

    def require_for(self, issue: Issue) -> None:
        """Requires the `issues` permission for a plain issue. The `pull_requests` permission covers only pulls."""
        if not isinstance(issue, Pull):
            self.caller.require(("issues",), "read" if self.request.method == "GET" else "write")

    async def commit(self, ref: str) -> Commit | None:
        """Finds a commit by its full id or by a branch."""
        branch = ref.removeprefix("refs/").removeprefix("heads/")
        return await self.objects.commit(self.repository.branches.get(branch, ref))


def refuse_if_suspended(installation: Installation) -> None:
    if installation.suspended_at is not None:
        raise HttpError(403, "This installation has been suspended")


def app_route(method: str, path: str, handler: Callable[[Call], Awaitable[Response]]) -> Route:
    """Builds a route that requires the App's JWT."""

    async def as_app(call: Call) -> Response:
        auth.verify_app_jwt(call.store.app, call.request.headers.get("authorization", ""), call.now)
        return await handler(call)

    return route([method], path, as_app)


def repository_route(
    method: str, path: str, handler: Callable[[RepositoryCall], Awaitable[Response]], *permissions: str
) -> Route:
    """Builds a repository route that requires a token with at least one of `permissions`."""

    async def with_token(call: Call) -> Response:
        grant = call.grant(writes=method != "GET")
        repository = repository_in_path(call)
        if not grant.can_access(call.store, repository):
            raise NotFound
        redirect_if_renamed(call, repository)
        grant.require(permissions, "read" if method == "GET" else "write")
        return await handler(RepositoryCall(call.request, call.github, call.now, repository, grant))

    return route([method], REPOSITORY + path, with_token)


def repository_in_path(call: Call) -> Repository:
    kind, _, key = call.request.path_params["repository"].partition("/")
    by_id = kind == "repositories"
    repository = call.store.repositories.get(key) if by_id else call.store.repository_ever_named(*key.split("/"))
    return or_not_found(repository)


def redirect_if_renamed(call: Call, repository: Repository) -> None:
    address = call.request.path_params["repository"]
    if address.lower() in (f"repositories/{repository.id}", f"repos/{repository.full_name.lower()}"):
        return
    rest, query = call.request.scope["path"].removeprefix(f"{API_PREFIX}/{address}"), call.request.url.query
    location = f"{call.site.api}/repositories/{repository.id}{quote(rest)}{'?' if query else ''}{query}"
    raise HttpError(301 if call.request.method == "GET" else 307, "Moved Permanently", headers={"Location": location})


def route(methods: list[str], path: str, handler: Callable[[Call], Awaitable[Response]]) -> Route:
    async def versioned(call: Call) -> Response:
        # GitHub makes this header optional. The sandbox requires it, so that no caller relies on a default version.
        if call.request.headers.get("x-github-api-version") != API_VERSION:
            raise HttpError(400, f"The X-GitHub-Api-Version header must be {API_VERSION}.")
        return await handler(call)

    return unversioned_route(methods, API_PREFIX + path, versioned)


def unversioned_route(methods: list[str], path: str, handler: Callable[[Call], Awaitable[Response]]) -> Route:
    async def endpoint(request: Request) -> Response:
        try:
            return await handler(Call(request, request.app.state.github, time.time()))
        except HttpError as failure:
            return JSONResponse(failure.body(), failure.status, failure.headers)

    return Route(path, endpoint, methods=methods)


async def _unknown(_: Call) -> Response:
    raise NotFound


UNKNOWN_ROUTE = route(["GET", "POST", "PUT", "PATCH", "DELETE"], "/{path:text}", _unknown)
