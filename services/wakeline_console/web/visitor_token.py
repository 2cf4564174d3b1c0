"""Finds the visitor's token in a header or through a cookie, and checks forms against cross-site forgery.

The console never verifies a token. The services that it calls do.
"""

import base64
import json
import re
import secrets
from dataclasses import dataclass

from starlette.requests import Request
from starlette.responses import Response

from wakeline_chassis.identity.local_operator import SIGNED_IN_SECONDS
from wakeline_console.settings import ConsoleSettings
from wakeline_console.web.errors import ForgedForm
from wakeline_console.web.security_headers import LOOPBACK, host_name
from wakeline_console.web.sign_in_store import SignInStore

_TOKEN = re.compile(r"[\w.~+/=-]{1,16384}", re.ASCII)
_FORM_KEY = re.compile(r"[\w-]{43}", re.ASCII)


@dataclass(frozen=True, slots=True)
class TokenClaims:
    """The user, tenant and role in a token. They are unverified, and only displayed to its holder."""

    user: str
    tenant: str
    role: str


def forwarded_token(request: Request) -> str:
    scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
    return _well_formed(bearer if scheme.lower() == "bearer" else request.headers.get("x-forwarded-access-token", ""))


class Identity:
    def __init__(self, request: Request, settings: ConsoleSettings, sign_ins: SignInStore | None) -> None:
        self._request = request
        self._sign_ins = sign_ins
        host, public = request.headers.get("host", ""), settings.public_url
        self._secure = request.url.scheme == "https" or bool(
            public and public.scheme == "https" and host_name(host) == public.host
        )
        # Browsers share cookies between ports, and one machine may run several platforms, so the name has the port.
        port = re.sub(r"\D", "", host[len(host_name(host)) :])
        self._prefix = f"{'__Host-' if self._secure else ''}wakeline{port}"

        forwarded = forwarded_token(request)
        self._host = host_name(host)
        # Every program on this machine can listen under such a host, so no browser is signed in on one.
        self.is_on_shared_host = self._host in LOOPBACK
        self.token = forwarded or (sign_ins.token(self._host, self._cookie("sign-in")) if sign_ins else "")
        self.can_sign_out = bool(self.token and not forwarded)
        self._is_new = not _FORM_KEY.fullmatch(self._cookie("form"))
        # The key is kept in a cookie, so that any replica can check a form that another one served.
        self.form_key = secrets.token_urlsafe(32) if self._is_new else self._cookie("form")

    @property
    def claims(self) -> TokenClaims | None:
        try:
            claims = json.loads(base64.urlsafe_b64decode(self.token.split(".")[1] + "=="))
            texts = {name: value for name, value in claims.items() if isinstance(value, str)}
        except (IndexError, ValueError, AttributeError, RecursionError):
            return None
        user = texts.get("preferred_username") or texts.get("email") or texts.get("sub", "")
        return TokenClaims(user, texts.get("tenant", ""), texts.get("role", ""))

    def check_form(self, form_key: str) -> None:
        """Raises `ForgedForm` unless the form has the visitor's key and the browser says that it came from this site.

        The key alone is not enough, because a sibling site can plant a cookie.
        """
        headers = self._request.headers
        if site := headers.get("sec-fetch-site"):
            is_ours = site == "same-origin"
        else:
            is_ours = "origin" not in headers or headers["origin"].partition("://")[2] == headers.get("host")
        if not (is_ours and secrets.compare_digest(form_key.encode(), self.form_key.encode())):
            raise ForgedForm

    def keep_form_key(self, response: Response) -> None:
        if self._is_new:
            self._set(response, "form", self.form_key, None)

    def sign_in(self, response: Response, token: str) -> None:
        if self._sign_ins:
            self._sign_ins.end(self._host, self._cookie("sign-in"))
            self._set(response, "sign-in", self._sign_ins.start(self._host, token), SIGNED_IN_SECONDS)
            if self.is_on_shared_host:
                # Only a program gets here. Python's cookie jar then sends the cookie to this port alone.
                response.headers["set-cookie"] += f"; Port={self._request.url.port or 80}"

    def sign_out(self, response: Response) -> None:
        if self._sign_ins:
            self._sign_ins.end(self._host, self._cookie("sign-in"))
            self._set(response, "sign-in", "", 0)

    def _cookie(self, name: str) -> str:
        return self._request.cookies.get(f"{self._prefix}-{name}", "")

    def _set(self, response: Response, name: str, value: str, seconds: int | None) -> None:
        # Lax, because the links in a review come from GitHub.
        response.set_cookie(
            f"{self._prefix}-{name}", value, seconds, secure=self._secure, httponly=True, samesite="lax"
        )


def _well_formed(token: str) -> str:
    return token.strip() if _TOKEN.fullmatch(token.strip()) else ""
