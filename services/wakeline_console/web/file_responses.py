"""Serves files: the console's own stylesheets and scripts, and users' content as downloads."""

import hashlib
from collections.abc import AsyncIterator
from pathlib import Path
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from wakeline_console.views.entries import IMAGE_TYPES

_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_FOLDER = Path(__file__).parents[1] / "static"
_FILES = {path.name: path.read_bytes() for path in sorted(_FOLDER.iterdir()) if path.suffix in _TYPES}
_VERSION = hashlib.sha256(b"".join(_FILES.values())).hexdigest()[:12]


def static_url(name: str) -> str:
    """Returns a static file's URL, which changes with the files' content so that browsers can cache it for ever."""
    return f"/static/{_VERSION}/{name}"


async def _serve(request: Request) -> Response:
    name = request.path_params["name"]
    if name not in _FILES:
        return Response(None, 404)
    # During an upgrade, a page from another replica may ask for another version. This file must not be cached as that.
    is_ours = request.path_params["version"] == _VERSION
    caching = {"cache-control": "private, max-age=31536000, immutable"} if is_ours else None
    return Response(_FILES[name], 200, caching, _TYPES[Path(name).suffix])


ROUTES = [Route("/static/{version}/{name}", _serve)]


# A slow reader of 32 MiB needs longer than a page may take.
DOWNLOAD_SECONDS = 600


async def download(chunks: AsyncIterator[bytes] | bytes, name: str, media_type: str = "") -> Response:
    """Serves users' bytes with headers that make a browser save them and never run them."""
    headers = {
        "content-disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}",
        "content-security-policy": "default-src 'none'; sandbox",
    }
    media_type = media_type if media_type in (*IMAGE_TYPES, "text/csv") else "application/octet-stream"
    if isinstance(chunks, bytes):
        return Response(chunks, 200, headers, media_type)
    # A service's error arrives in place of the first chunk, and must become an error page, not an empty file.
    first = await anext(chunks, b"")

    async def whole() -> AsyncIterator[bytes]:
        yield first
        async for chunk in chunks:
            yield chunk

    return StreamingResponse(whole(), 200, headers, media_type)
