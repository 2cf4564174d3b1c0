"""Single-use sign-in links, which sign a browser in without giving it the token."""

import secrets

from starlette.responses import HTMLResponse, JSONResponse, Response

from wakeline_console.web.errors import PageNotFound, SignInNeeded
from wakeline_console.web.request_context import LINK_SECONDS, RequestContext
from wakeline_console.web.routing import action, page, route
from wakeline_console.web.security_headers import new_private_host
from wakeline_console.web.visitor_token import forwarded_token


async def make_link(ctx: RequestContext) -> Response:
    """Creates a sign-in link that grants exactly the access of the caller's own token."""
    if not ctx.state.settings.sign_in_links:
        raise PageNotFound("This console offers no sign-in links.")
    token = forwarded_token(ctx.request)
    if not token:
        raise SignInNeeded
    code = secrets.token_urlsafe(24)
    ctx.state.links[code] = token
    return JSONResponse({"path": f"/sign-in/{code}", "seconds": LINK_SECONDS})


async def use_link(ctx: RequestContext) -> Response:
    # A program that only checks the link must not use it up.
    if ctx.request.method == "HEAD":
        return Response()
    code = ctx.path_id("code")
    token = ctx.state.links.get(code)
    if token is None:
        raise SignInNeeded(f"This link has been used, or is more than {LINK_SECONDS // 60} minutes old.")
    if ctx.identity.is_on_shared_host and "text/html" in ctx.request.headers.get("accept", ""):
        return await _go_to_private_host(ctx)
    ctx.state.links.pop(code, None)
    response = ctx.redirect(ctx.query("next"))
    ctx.identity.sign_in(response, token)
    return response


async def _go_to_private_host(ctx: RequestContext) -> Response:
    """Sends a browser to a random host name, where its sign-in cookie is safe from other local programs.

    Other HTTP clients are not sent there, because they may not resolve the name. The page's script remembers the name,
    so that later links to 127.0.0.1 can be redirected to it.
    """
    host = new_private_host()
    address = str(ctx.request.url.replace(hostname=host))
    return HTMLResponse(await ctx.render("signing_in.html", host=host, address=address))


async def sign_out(ctx: RequestContext) -> Response:
    response = ctx.redirect("/")
    ctx.identity.sign_out(response)
    return response


ROUTES = [route("POST", "/sign-in", make_link), page("/sign-in/{code}", use_link), action("/sign-out", sign_out)]
