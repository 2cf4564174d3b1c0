"""What a page's handler is given: the visitor, the request's parameters, a client, and the ways to respond."""

import asyncio
import functools
from collections.abc import Awaitable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, TypeVar

import cachetools
from google.protobuf.timestamp_pb2 import Timestamp
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

import wakeline
from wakeline._explain import AsyncExplainer
from wakeline_chassis.errors import DomainError, Overloaded
from wakeline_chassis.http_server import ByteBudget, read_body
from wakeline_chassis.parse_limits import form_fields
from wakeline_console.settings import ConsoleSettings
from wakeline_console.views import links
from wakeline_console.web.errors import BadRequest, LimitReached, SignInNeeded, page_error
from wakeline_console.web.sign_in_store import SignInStore
from wakeline_console.web.templates import Templates
from wakeline_console.web.visitor_token import Identity
from wakeline_wording import figures

T = TypeVar("T")

# Room for the largest prompt, percent-encoded.
_MAX_FORM_BYTES = 7 * 2**20
_MAX_FORM_FIELDS = 32
# How long a page waits for an optional part.
_OPTIONAL_SECONDS = 5
LINK_SECONDS = 120
_MAX_LINKS = 1000
# The limit on all forms being read at once. Their senders are unverified, because only a service checks a token.
MAX_ARRIVING_BYTES = 64 * 2**20


@dataclass(slots=True)
class AppState:
    """The state that all requests to one console replica share."""

    settings: ConsoleSettings
    # This client has no valid token. Each request calls through its connections with the visitor's token.
    connections: wakeline.AsyncClient
    stopping: asyncio.Event
    # None unless the console offers sign-in links.
    sign_ins: SignInStore | None
    templates: Templates = field(default_factory=Templates)
    # Tokens by the code of a link that has not been used. A restart forgets them, so no link ever works twice.
    links: cachetools.TTLCache[str, str] = field(default_factory=lambda: cachetools.TTLCache(_MAX_LINKS, LINK_SECONDS))
    live_pages: int = 0
    arriving: ByteBudget = field(default_factory=lambda: ByteBudget(MAX_ARRIVING_BYTES))


class RequestContext:
    def __init__(self, request: Request, state: AppState) -> None:
        self.request = request
        self.state = state
        self.identity = Identity(request, state.settings, state.sign_ins)
        # The console's script asks for one block of a page, to put it into the page that is open.
        self.part = request.headers.get("x-part", "")
        self.form: dict[str, str] = {}
        # One sentence for each optional part of the page that could not be loaded.
        self.load_errors: list[str] = []

    @functools.cached_property
    def client(self) -> wakeline.AsyncClient:
        if not self.identity.token:
            raise SignInNeeded
        return self.state.connections.with_token(self.identity.token)

    @property
    def explain(self) -> AsyncExplainer:
        return self.client.explain.within(_OPTIONAL_SECONDS)

    @property
    def path(self) -> str:
        return str(self.request.scope["path"])

    def path_id(self, name: str) -> str:
        return links.id_in(self.request.path_params[name])

    def query(self, name: str) -> str:
        return self.request.query_params.get(name, "").strip()

    def number(self, name: str) -> int:
        given = self.request.path_params.get(name) or self.query(name) or "0"
        if not (given.isascii() and given.isdecimal() and len(given) <= 18):
            raise BadRequest(f"`{name}` must be a whole number.")
        return int(given)

    def day(self, name: str) -> date | None:
        try:
            day = date.fromisoformat(self.query(name)) if self.query(name) else None
        except ValueError:
            day = date.min
        if day and not 1970 <= day.year <= 9000:
            raise BadRequest(f"`{name}` must be a day, such as 2026-03-01.")
        return day

    def set_days(self, start: Timestamp, end: Timestamp) -> None:
        """Sets a request's period to the UTC days that the parameters `from` and `to` name, both included."""
        if first := self.day("from"):
            start.FromDatetime(datetime.combine(first, time(), UTC))
        if last := self.day("to"):
            end.FromDatetime(datetime.combine(last + timedelta(days=1), time(), UTC))

    def choice(self, name: str, enum: Any, zero: str = "") -> Any:
        """Returns the enum value that a query parameter names in words, or 0. `zero` is the word for 0."""
        choices = {
            figures.enum_label(enum, value) if value else zero: value for value in enum.values() if value or zero
        }
        if self.query(name) and self.query(name) not in choices:
            raise BadRequest(f"`{name}` must be one of {', '.join(choices)}.")
        return choices.get(self.query(name), 0)

    def label(self, name: str = "label") -> dict[str, str]:
        key, equals, value = self.query(name).partition("=")
        if key and not equals:
            raise BadRequest("Give a label as `key=value`.")
        return {key.strip(): value.strip()} if equals else {}

    def current_url(self, **changes: object) -> str:
        """Returns this page's URL with some of its query parameters changed."""
        return links.with_query(self.path, {**self.request.query_params, **changes})

    def form_field(self, name: str) -> str:
        # Browsers send every line break as CRLF.
        return self.form.get(name, "").replace("\r\n", "\n")

    async def read_form(self) -> None:
        try:
            with self.state.arriving.reserve() as take:
                body = await read_body(self.request, _MAX_FORM_BYTES, on_chunk=take)
            self.form = {name: value.decode() for name, value in form_fields(body, _MAX_FORM_FIELDS).items()}
        except Overloaded as error:
            raise LimitReached(error.message) from None
        except DomainError as error:
            raise BadRequest(error.message) from None
        except ValueError:
            raise BadRequest(f"A form must be UTF-8, with at most {_MAX_FORM_FIELDS} fields.") from None
        self.identity.check_form(self.form_field("form_key"))

    async def optional(self, what: str, call: Awaitable[T]) -> T | None:
        """Awaits a call that the page can do without. On failure, returns None and notes that `what` is missing."""
        try:
            async with asyncio.timeout(_OPTIONAL_SECONDS):
                return await call
        except (wakeline.NotFound, wakeline.PermissionDenied):
            pass
        except wakeline.WakelineError as error:
            self.note_unavailable({what: error})
        except TimeoutError:
            self.load_errors.append(f"This page lacks {what}, which took too long to load.")
        return None

    def note_unavailable(self, errors: Mapping[str, wakeline.WakelineError], **words: str) -> None:
        """Has the page say which of its parts failed to load. `words` replaces a part's name with words for it."""
        for name, error in errors.items():
            self.load_errors.append(f"This page lacks {words.get(name, name)}. {page_error(error).message}")

    async def render_page(self, template: str, status: int = 200, /, **values: object) -> Response:
        layout = "part.html" if self.part else "layout.html"
        response = HTMLResponse(await self.render(template, layout=layout, **values), status)
        self.identity.keep_form_key(response)
        return response

    async def render(self, template: str, /, **values: object) -> str:
        # Rendering a long page would block the event loop, and with it the live updates of other pages.
        return await asyncio.to_thread(self.state.templates.render, template, ctx=self, **values)

    def redirect(self, path: str) -> Response:
        path = links.local(path)
        return Response(None, 204, {"x-location": path}) if self.part else RedirectResponse(path, 303)
