"""Paginates list responses, with GitHub's `Link` header."""

from collections.abc import Callable, Sequence
from typing import TypeVar
from urllib.parse import quote, urlencode

from starlette.responses import JSONResponse, Response

from wakeline_sandbox.github.api.routing import Call
from wakeline_sandbox.github.payloads import Json

DEFAULT_PAGE_SIZE = 30
MAX_PAGE_SIZE = 100

_T = TypeVar("_T")


def page(call: Call, items: Sequence[_T], to_json: Callable[[_T], Json], *, under: str | None = None) -> Response:
    """Responds with the requested page: a JSON list, or with `under`, an object holding the list and `total_count`."""
    size = page_size(call)
    number = _number(call, "page", 1)
    last = max(1, -(-len(items) // size))
    neighbours = {
        **({"prev": number - 1, "first": 1} if number > 1 else {}),
        **({"next": number + 1, "last": last} if number < last else {}),
    }
    link = ", ".join(f'<{_url(call, target)}>; rel="{name}"' for name, target in neighbours.items())
    rendered = [to_json(item) for item in items[(number - 1) * size : number * size]]
    content = {"total_count": len(items), under: rendered} if under else rendered
    return JSONResponse(content, headers={"Link": link} if link else None)


def page_size(call: Call) -> int:
    return min(_number(call, "per_page", DEFAULT_PAGE_SIZE), MAX_PAGE_SIZE)


def _number(call: Call, name: str, default: int) -> int:
    """Returns a positive integer query parameter. As on GitHub, an invalid value falls back to the default."""
    try:
        value = int(call.request.query_params.get(name, ""))
    except ValueError:
        return default
    return value if value > 0 else default


def _url(call: Call, number: int) -> str:
    query = urlencode({**call.request.query_params, "page": number})
    return f"{call.site.url}{quote(call.request.scope['path'])}?{query}"
