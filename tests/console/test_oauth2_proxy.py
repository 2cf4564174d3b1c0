"""Sign-in through oauth2-proxy, which a stand-in plays. `tests/deploy/stages/test_gateway.py` has the real one."""

import httpx
import pytest
from starlette.requests import Request
from starlette.responses import PlainTextResponse

from wakeline_console.web.oauth2_proxy import OAuth2ProxyMiddleware
from wakeline_console.web.visitor_token import forwarded_token

PAGE = {"accept": "text/html"}


def proxy(request):
    cookie = request.headers.get("cookie")
    if cookie == "down":
        raise httpx.ConnectError("refused")
    if request.url.path == "/oauth2/start":
        return httpx.Response(302, headers={"location": "https://provider.example", "authorization": "Bearer leak"})
    if cookie is None:
        return httpx.Response(401)
    return httpx.Response(202, headers={"authorization": f"Bearer token-of-{cookie}", "set-cookie": "refreshed=1"})


async def console(scope, receive, send):
    await PlainTextResponse(f"Console: {forwarded_token(Request(scope)) or 'nobody'}")(scope, receive, send)


async def visit(path, method="GET", **headers):
    app = OAuth2ProxyMiddleware(console, "http://127.0.0.1:4180", httpx.MockTransport(proxy))
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://console") as browser:
        return await browser.request(method, path, headers=headers)


@pytest.mark.parametrize("path", ["/runs", "/oauth2/auth", "/oauth2/userinfo"])
async def test_the_console_gets_the_visitors_token_and_the_browser_only_a_refreshed_cookie(path):
    answer = await visit(path, cookie="ada")
    assert (answer.text, answer.headers["set-cookie"]) == ("Console: token-of-ada", "refreshed=1")
    assert "authorization" not in answer.headers


async def test_only_a_page_is_sent_to_sign_in_and_it_keeps_its_address():
    sent = httpx.URL((await visit("/runs?user=a%26b", **PAGE)).headers["location"])
    assert (sent.path, sent.params["rd"]) == ("/oauth2/start", "/runs?user=a%26b")
    started = await visit(sent)
    assert (started.headers["location"], "authorization" in started.headers) == ("https://provider.example", False)
    assert [(await visit("/runs")).text, (await visit("/runs", "POST", **PAGE)).text] == ["Console: nobody"] * 2


async def test_while_the_proxy_is_down_only_a_request_with_its_own_token_is_served():
    assert (await visit("/runs", cookie="down")).status_code == 503
    assert (await visit("/runs", cookie="down", authorization="Bearer own")).text == "Console: own"
