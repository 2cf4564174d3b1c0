"""Single-use links, which sign a browser in without giving it the token."""

import secrets

from starlette.responses import HTMLResponse, JSONResponse, Response

from wakeline_console.web.security_headers import new_private_host
from wakeline_console.web.identity import forwarded_token
from wakeline_console.web.errors import Missing, SignInNeeded
from wakeline_console.web.routing import action, page, route
from wakeline_console.web.app_state import LINK_SECONDS
from wakeline_console.web.request_context import Visit


async def make_link(visit: Visit) -> Response:
    """The link is worth exactly what the caller's own token is."""
    if not visit.site.settings.sign_in_links:
        raise Missing("This console offers no sign-in links.")
    token = forwarded_token(visit.request)
    if not token:
        raise SignInNeeded
    code = secrets.token_urlsafe(24)
    visit.site.links[code] = token
    return JSONResponse({"path": f"/sign-in/{code}", "seconds": LINK_SECONDS})


async def use_link(visit: Visit) -> Response:
    # A program that only checks the link must not use it up.
    if visit.request.method == "HEAD":
        return Response()
    code = visit.id("code")
    token = visit.site.links.get(code)
    if token is None:
        raise SignInNeeded(f"This link has been used, or is more than {LINK_SECONDS // 60} minutes old.")
    if visit.identity.is_on_shared_host and "text/html" in visit.request.headers.get("accept", ""):
        return await _go_to_private_host(visit)
    visit.site.links.pop(code, None)
    response = visit.go_to(visit.query("next"))
    visit.identity.sign_in(response, token)
    return response


async def _go_to_private_host(visit: Visit) -> Response:
    """For browsers, which go wherever a page sends them. A program keeps its host, and may not resolve the other.

    The page's script remembers the host, so that links to 127.0.0.1 can lead there later.
    """
    host = new_private_host()
    address = str(visit.request.url.replace(hostname=host))
    return HTMLResponse(await visit.render("signing_in.html", host=host, address=address))


async def sign_out(visit: Visit) -> Response:
    response = visit.go_to("/")
    visit.identity.sign_out(response)
    return response


ROUTES = [route("POST", "/sign-in", make_link), page("/sign-in/{code}", use_link), action("/sign-out", sign_out)]
