"""Creates least-privilege RabbitMQ users for services and outside subscribers, through the management API."""

import base64
import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urlsplit

import httpx

from wakeline_chassis.errors import StartupError
from wakeline_chassis.events import broker
from wakeline_chassis.events.catalog import event_types
from wakeline_chassis.services import Service

# An abandoned queue loses its oldest events. If it refused new ones instead, it would hold up every outbox.
SUBSCRIBER_QUEUE_BYTES = 2**30

_SUBSCRIBER_QUEUE = "wakeline.subscriber."
_SUBSCRIBER_ARGUMENTS = {**broker.QUEUE_ARGUMENTS, "x-max-length-bytes": SUBSCRIBER_QUEUE_BYTES}
_TIMEOUT_SECONDS = 30


class Subscriber(NamedTuple):
    name: str
    user: str
    queue: str
    events: list[str]


@contextmanager
def administering(management_url: str, vhost: str) -> Iterator["VirtualHost"]:
    """Opens a client for one RabbitMQ virtual host. The URL must hold an administrator's name and password."""
    try:
        parts = urlsplit(management_url)
        base = httpx.URL(parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl())
    except (ValueError, httpx.InvalidURL):
        raise StartupError("The URL of RabbitMQ's management API is malformed.") from None
    if parts.scheme not in ("http", "https") or not parts.username:
        raise StartupError("The URL of RabbitMQ's management API must have the form https://USER:PASSWORD@HOST:PORT.")
    login = unquote(parts.username), unquote(parts.password or "")
    with httpx.Client(base_url=base, auth=login, timeout=_TIMEOUT_SECONDS) as http:
        yield VirtualHost(http, vhost)


class VirtualHost:
    """Manages the users, permissions and subscriber queues of one RabbitMQ virtual host. Every change is idempotent."""

    def __init__(self, http: httpx.Client, name: str) -> None:
        self._http = http
        self._name = name

    def create(self) -> None:
        if self._request("GET", "vhosts", self._name, missing_ok=True) is None:
            self._request("PUT", "vhosts", self._name, body={})

    def provision_service(self, service: Service, password: str) -> str:
        """Creates and returns a service's RabbitMQ user, which can send only its own events and read only its own
        queue.

        A sender declares and binds its consumers' queues, so it may configure and write to those too. The exchange and
        the queues of its replicas' wakeups are its alone.
        """
        sent = [event for event in event_types() if event.sender == service]
        consumed = [event for event in event_types() if service.name in event.consumers]
        own = [broker.queue_name(service.name)] if consumed else []
        declared = [*own, *(broker.queue_name(consumer) for event in sent for consumer in event.consumers)]
        user = self._user(service.name)
        wakeups = rf"^{re.escape(broker.wakeup_exchange_name(service.name))}(\.[0-9a-f]+)?$"
        resources = f"{_exact_pattern([broker.EXCHANGE, *declared])}|{wakeups}"
        self._put_user(user, password)
        # Before the permissions: a user without topic permissions may use every routing key.
        topics = {
            "exchange": broker.EXCHANGE,
            "write": _exact_pattern(event.full_name for event in sent),
            "read": _exact_pattern(event.full_name for event in [*sent, *consumed] if event.consumers),
        }
        self._request("PUT", "topic-permissions", self._name, user, body=topics)
        readable = f"{_exact_pattern([broker.EXCHANGE, *own])}|{wakeups}"
        self._permit(user, configure=resources, write=resources, read=readable)
        return user

    def has_other_password(self, service: Service, password: str) -> bool:
        """Says whether the service's user has another password. RabbitMQ stores a 4-byte salt, then the hash."""
        user = self._request("GET", "users", self._user(service.name), missing_ok=True)
        if user is None:
            return False
        kept, algorithm = base64.b64decode(user["password_hash"]), user["hashing_algorithm"].rpartition("_")[2]
        return hashlib.new(str(algorithm), kept[:4] + password.encode()).digest() != kept[4:]

    def add_subscriber(self, name: str, events: Sequence[str], password: str | None) -> Subscriber:
        """Creates or updates a queue for these events, and a user that can only read it. None keeps the password."""
        subscriber = self._subscriber(name, sorted(events))
        queue = subscriber.queue
        self._grant_admin_access()
        self._request("PUT", "exchanges", self._name, broker.EXCHANGE, body={"type": "topic", "durable": True})
        self._request("PUT", "queues", self._name, queue, body={"durable": True, "arguments": _SUBSCRIBER_ARGUMENTS})
        bindings = ("bindings", self._name, "e", broker.EXCHANGE, "q", queue)
        for event in events:
            self._request("POST", *bindings, body={"routing_key": event})
        for binding in self._request("GET", *bindings):
            if binding["routing_key"] not in events:
                self._request("DELETE", *bindings, binding["properties_key"])
        if password is not None:
            self._put_user(subscriber.user, password)
        self._permit(
            subscriber.user, configure=_exact_pattern([]), write=_exact_pattern([]), read=_exact_pattern([queue])
        )
        return subscriber

    def has_subscriber(self, name: str) -> bool:
        return self._request("GET", "permissions", self._name, self._subscriber(name).user, missing_ok=True) is not None

    def subscribers(self) -> list[Subscriber]:
        events: dict[str, list[str]] = {}
        bindings = self._request("GET", "exchanges", self._name, broker.EXCHANGE, "bindings", "source", missing_ok=True)
        for binding in bindings or ():
            if binding["destination"].startswith(_SUBSCRIBER_QUEUE):
                name = binding["destination"].removeprefix(_SUBSCRIBER_QUEUE)
                events.setdefault(name, []).append(binding["routing_key"])
        return [self._subscriber(name, sorted(events[name])) for name in sorted(events)]

    def remove_subscriber(self, name: str) -> bool:
        """Deletes a subscriber's user and queue. Returns False if neither existed."""
        subscriber = self._subscriber(name)
        self._grant_admin_access()
        user = self._request("DELETE", "users", subscriber.user, missing_ok=True)
        queue = self._request("DELETE", "queues", self._name, subscriber.queue, missing_ok=True)
        return user is not None or queue is not None

    def _subscriber(self, name: str, events: Sequence[str] = ()) -> Subscriber:
        return Subscriber(name, self._user(f"subscriber.{name}"), f"{_SUBSCRIBER_QUEUE}{name}", list(events))

    def _user(self, name: str) -> str:
        """Prefixes a user name with the virtual host's name, because all virtual hosts share RabbitMQ's users."""
        return f"{'default' if self._name == '/' else self._name}.{name}"

    def _grant_admin_access(self) -> None:
        """Gives the administrator permissions in the virtual host, which even they need to declare anything there."""
        if self._request("GET", "vhosts", self._name, missing_ok=True) is None:
            raise StartupError(f"RabbitMQ has no virtual host {self._name}. Run `wakeline provision` first.")
        administrator = self._request("GET", "whoami")["name"]
        if self._request("GET", "permissions", self._name, administrator, missing_ok=True) is None:
            self._permit(administrator, configure=".*", write=".*", read=".*")

    def _put_user(self, user: str, password: str) -> None:
        self._request("PUT", "users", user, body={"password": password, "tags": ""})

    def _permit(self, user: str, *, configure: str, write: str, read: str) -> None:
        self._request(
            "PUT", "permissions", self._name, user, body={"configure": configure, "write": write, "read": read}
        )

    def _request(self, method: str, *path: str, body: object = None, missing_ok: bool = False) -> Any:
        where = f"RabbitMQ's management API at {self._http.base_url.netloc.decode()}"
        try:
            response = self._http.request(method, "/".join(["api", *(quote(p, safe="") for p in path)]), json=body)
            if response.status_code == httpx.codes.NOT_FOUND and missing_ok:
                return None
            if response.status_code == httpx.codes.UNAUTHORIZED:
                raise StartupError(f"{where} refused the user. It needs the right password and the administrator tag.")
            if not response.is_success:
                reason = response.json().get("reason", "") if "json" in response.headers.get("content-type", "") else ""
                raise StartupError(f"{where} answered {response.status_code} to {method} {path[0]}. {reason}".strip())
            return response.json() if response.content else {}
        except (httpx.HTTPError, ValueError) as error:
            raise StartupError(f"Cannot use {where}: {str(error) or type(error).__name__}") from None


def _exact_pattern(names: Iterable[str]) -> str:
    return f"^({'|'.join(map(re.escape, sorted(set(names))))})$"
