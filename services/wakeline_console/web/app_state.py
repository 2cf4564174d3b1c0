"""The state that all requests to one console replica share."""

import asyncio
from dataclasses import dataclass, field

import cachetools

import wakeline
from wakeline_chassis.http import ByteBudget
from wakeline_console.settings import ConsoleSettings
from wakeline_console.web.sign_in_store import SignInStore
from wakeline_console.web.templates import Templates

LINK_SECONDS = 120
_MAX_LINKS = 1000
# The limit on all forms being read at once. Their senders are unverified, because only a service checks a token.
MAX_ARRIVING_BYTES = 64 * 2**20


@dataclass(slots=True)
class AppState:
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
