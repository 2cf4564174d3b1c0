"""Looks up a GitHub App's installation, repositories, accounts and failed webhook deliveries."""

import json
import re
from collections.abc import AsyncIterator
from datetime import datetime
from typing import Any, NamedTuple
from urllib.parse import parse_qs, quote, urlsplit

from wakeline.publisher.v1 import connection_pb2
from wakeline.publisher.v1.connection_pb2 import Repository
from wakeline_github_publisher.entities.pull_request import Person
from wakeline_github_publisher.github.errors import AccessWithdrawn, ignore_not_found
from wakeline_github_publisher.github.installation_client import Installation
from wakeline_github_publisher.github.repository_client import MAX_PAGES, PAGE_SIZE

_FULL_NAME = re.compile(r"(?!\.+/)[\w.-]{1,100}/(?!\.+$)[\w.-]{1,100}", re.ASCII)


class FailedDelivery(NamedTuple):
    github_id: int
    delivery_id: str
    event: str


def is_full_name(name: str) -> bool:
    return _FULL_NAME.fullmatch(name) is not None


async def app_login(installation: Installation) -> str:
    return f"{(await installation.as_app('GET', '/app')).json()['slug']}[bot]"


async def granted_permissions(installation: Installation) -> dict[str, str]:
    """Returns the installation's permissions by requesting a token, which fails for a wrong key or a suspension."""
    return dict((await installation.mint()).get("permissions", {}))


async def describe(installation: Installation) -> connection_pb2.Installation:
    found = (await installation.as_app("GET", f"/app/installations/{installation.settings.installation_id}")).json()
    return connection_pb2.Installation(permissions=found["permissions"], events=found["events"], url=found["html_url"])


async def installation_id(installation: Installation, full_name: str) -> int:
    return int((await installation.as_app("GET", f"/repos/{full_name}/installation")).json()["id"])


async def repository(installation: Installation, full_name: str) -> Repository | None:
    """Returns the repository, or None unless the installation covers it. Any token can read a public repository."""
    if not await _covers(installation, full_name):
        return None
    found = await _get_or_none(installation, f"/repos/{full_name}")
    return Repository(repository_id=found["id"], repository=found["full_name"]) if found else None


async def repositories(installation: Installation, page: int) -> tuple[list[Repository], bool]:
    """Returns one page of the installation's repositories, and whether another page follows."""
    response = await installation.get("/installation/repositories", query={"per_page": PAGE_SIZE, "page": page})
    listed = [
        Repository(repository_id=each["id"], repository=each["full_name"]) for each in response.json()["repositories"]
    ]
    return listed, response.next_page is not None


async def person(installation: Installation, account: int | str) -> Person | None:
    """Looks up a GitHub account by id or by login. Returns None if there is no such account."""
    if isinstance(account, str) and not account.strip("."):
        return None
    path = f"/user/{account}" if isinstance(account, int) else f"/users/{quote(account, safe='')}"
    found = await _get_or_none(installation, path)
    return Person(found["login"], found["id"], found["type"] == "Bot") if found else None


async def failed_deliveries(installation: Installation, since: datetime) -> AsyncIterator[FailedDelivery]:
    query: dict[str, str | int] = {"per_page": PAGE_SIZE}
    for _ in range(MAX_PAGES):
        response = await installation.as_app("GET", "/app/hook/deliveries", query=query)
        for each in response.json():
            if datetime.fromisoformat(each["delivered_at"]) < since:
                return
            if each["installation_id"] == installation.settings.installation_id and each["status_code"] // 100 != 2:
                yield FailedDelivery(each["id"], each["guid"], each["event"])
        if not response.next_page:
            return
        query["cursor"] = parse_qs(urlsplit(response.next_page).query)["cursor"][0]


async def payload(installation: Installation, delivery: FailedDelivery) -> bytes:
    """Fetches a failed webhook's payload. Unlike a redelivery, this works while GitHub cannot reach the service."""
    response = await installation.as_app("GET", f"/app/hook/deliveries/{delivery.github_id}")
    return json.dumps(response.json()["request"]["payload"]).encode()


async def _covers(installation: Installation, full_name: str) -> bool:
    if installation.is_job:
        return full_name.casefold() == installation.settings.job.repository.casefold()
    try:
        return await installation_id(installation, full_name) == installation.settings.installation_id
    except AccessWithdrawn:
        return False


async def _get_or_none(installation: Installation, path: str) -> Any:
    with ignore_not_found():
        return (await installation.get(path)).json()
    return None
