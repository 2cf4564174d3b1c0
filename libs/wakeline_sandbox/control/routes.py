"""The control routes, behind the sandbox's token."""

import asyncio
import base64
import hmac
import json
import tempfile
from collections.abc import Awaitable, Callable
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route

from wakeline_sandbox import messages
from wakeline_sandbox.control import views
from wakeline_sandbox.control.people import People
from wakeline_sandbox.git import GitError
from wakeline_sandbox.github.api.calls import GitHub
from wakeline_sandbox.github.errors import NotFound, Refusal
from wakeline_sandbox.github.records import Installation, Pull, Repository
from wakeline_sandbox.github.webhooks import Webhooks
from wakeline_sandbox.traffic.faults import MAX_HOLD_SECONDS, Faults
from wakeline_sandbox.traffic.log import RequestLog

MAX_PACK_BYTES = 2 << 30

_Handler = Callable[[Request], Awaitable[object]]
_T = TypeVar("_T")


class Control:
    def __init__(self, github: GitHub, webhooks: Webhooks, faults: Faults, log: RequestLog) -> None:
        self._github = github
        self._store = github.store
        self._people = People(github, webhooks)
        self._webhooks = webhooks
        self._faults = faults
        self._log = log

    def mount(self, prefix: str, token: str) -> Mount:
        installation, repository = "/installations/{installation:int}", "/repositories/{repository:int}"
        pull = repository + "/pulls/{number:int}"
        routes: list[tuple[str, str, _Handler]] = [
            ("GET", "/app", self._app),
            ("POST", "/installations", self._install),
            ("PUT", installation + "/repositories/{name}", self._ensure_repository),
            ("POST", repository + "/objects", self._receive_objects),
            ("POST", repository + "/pulls", self._open_pull),
            ("POST", pull + "/pushes", self._push),
            ("POST", pull + "/comments", self._comment),
            ("GET", pull + "/published", self._published),
            ("POST", "/deliveries/{id}/attempts", self._redeliver),
            ("GET", "/requests", self._requests),
            ("GET", installation + "/requests", self._requests_of_installation),
            ("GET", pull + "/requests", self._requests_of_pull),
            ("GET", "/model-requests", self._model_requests),
            ("POST", "/faults", self._inject),
            ("DELETE", "/faults", self._clear_faults),
            ("GET", "/holds", self._wait_until_held),
            ("DELETE", "/holds", self._release),
        ]
        return Mount(prefix, routes=[_route(*route, token) for route in routes])

    async def _app(self, _: Request) -> messages.App:
        return views.app(self._github)

    async def _install(self, _: Request) -> int:
        return self._store.install().id

    async def _ensure_repository(self, request: Request) -> int:
        return self._people.ensure_repository(self._installation(request), request.path_params["name"]).id

    async def _receive_objects(self, request: Request) -> None:
        objects = self._store.objects(self._repository(request))
        with tempfile.TemporaryFile() as pack:
            async for chunk in request.stream():
                pack.write(chunk)
                if pack.tell() > MAX_PACK_BYTES:
                    raise Refusal(413, f"The files of a change may take at most {MAX_PACK_BYTES >> 30} GiB.")
            pack.seek(0)
            await objects.receive(pack)

    async def _open_pull(self, request: Request) -> messages.PullRequest:
        return await self._people.open_pull(self._repository(request), await _body(request, messages.Proposal))

    async def _push(self, request: Request) -> messages.PullRequest:
        return await self._people.push(*self._pull(request), await _body(request, messages.Proposal))

    async def _comment(self, request: Request) -> messages.Comment:
        repository, pull = self._pull(request)
        comment = self._people.comment(pull, await _body(request, messages.Remark))
        return views.comment(self._github.site, repository, pull, comment)

    async def _published(self, request: Request) -> messages.Published:
        return views.published(self._github, *self._pull(request))

    async def _redeliver(self, request: Request) -> int:
        delivery = _found(self._store.deliveries.get(request.path_params["id"]), "delivery")
        return await self._webhooks.send(delivery)

    async def _requests(self, request: Request) -> list[messages.Exchange]:
        return self._log.exchanges(_parameter(request, "since", int))

    async def _requests_of_installation(self, request: Request) -> list[messages.Exchange]:
        installation = self._installation(request)
        return [row for row in await self._requests(request) if views.concerns_installation(row, installation)]

    async def _requests_of_pull(self, request: Request) -> list[messages.Exchange]:
        repository, pull = self._pull(request)
        return [row for row in await self._requests(request) if views.concerns_pull(row, repository, pull)]

    async def _model_requests(self, _: Request) -> object:
        return await asyncio.to_thread(self._log.model_requests)

    async def _inject(self, request: Request) -> None:
        fault = await _body(request, messages.Fault)
        try:
            self._faults.add(fault)
        except ValueError as error:
            raise Refusal(422, str(error)) from None

    async def _clear_faults(self, _: Request) -> None:
        self._faults.clear()

    async def _wait_until_held(self, request: Request) -> None:
        count = _parameter(request, "count", int)
        seconds = min(MAX_HOLD_SECONDS, _parameter(request, "timeout", float))
        try:
            async with asyncio.timeout(seconds):
                await self._faults.wait_until_held(count)
        except TimeoutError:
            raise Refusal(408, f"Fewer than {count} requests were held after {seconds:g} seconds.") from None

    async def _release(self, _: Request) -> None:
        self._faults.release()

    def _installation(self, request: Request) -> Installation:
        return _found(self._store.installations.get(request.path_params["installation"]), "installation")

    def _repository(self, request: Request) -> Repository:
        return _found(self._store.repositories.get(request.path_params["repository"]), "repository")

    def _pull(self, request: Request) -> tuple[Repository, Pull]:
        repository = self._repository(request)
        pull = self._store.pulls.get((repository.id, request.path_params["number"]))
        return repository, _found(pull, "pull request")


def _route(method: str, path: str, handler: _Handler, token: str) -> Route:
    async def endpoint(request: Request) -> Response:
        if not hmac.compare_digest(_password(request), token.encode()):
            # No challenge goes with it: a browser that had answered one would sign other sites' requests.
            return PlainTextResponse("The password must be the sandbox's token.", 401)
        try:
            result = await handler(request)
        except Refusal as refusal:
            return PlainTextResponse(refusal.message, refusal.status)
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


async def _body(request: Request, kind: type[_T]) -> _T:
    try:
        return TypeAdapter(kind).validate_json(await request.body())
    except ValidationError as invalid:
        error = invalid.errors()[0]
        raise Refusal(422, f"{'.'.join(map(str, error['loc']))}: {error['msg']}") from None


def _parameter(request: Request, name: str, kind: Callable[[str], _T]) -> _T:
    try:
        return kind(request.query_params.get(name, "0"))
    except ValueError:
        raise Refusal(422, f"`{name}` must be a number.") from None


def _found(record: _T | None, kind: str) -> _T:
    if record is None:
        raise NotFound(f"There is no such {kind}.")
    return record
