"""Finds the events and permissions of the manifest that an installed App lacks, and says what each is needed for."""

from dataclasses import dataclass

import wakeline
from wakeline.publisher.v1.admin_pb2 import GetInstallationRequest
from wakeline.publisher.v1.connection_pb2 import Connection, Installation
from wakeline_cli.github.manifest import EVENTS, PERMISSIONS

_GITHUB_SECONDS = 30
# GitHub sends these to every App that may write checks, whether or not it subscribes.
_CHECK_EVENTS = {"check_run", "check_suite"}
_OPTIONAL_PERMISSIONS = {"merge_queues"}
_PURPOSES = {
    "checks": "the check",
    "contents": "reading the code",
    "issue_comment": "mentions",
    "issues": "answers on issues",
    "merge_group": "merge queues",
    "merge_queues": "merge queues",
    "pull_request": "automatic reviews",
    "pull_request_review_comment": "replies to findings",
    "pull_request_review_thread": "noticing a resolved finding at once",
    "pull_requests": "posting reviews",
    "repository": "renamed repositories",
}


@dataclass(frozen=True, slots=True)
class Lacking:
    items: list[str]
    stops_reviews: bool
    fix: str


def lacking(client: wakeline.Client, connection: Connection) -> Lacking | None:
    """Asks GitHub what the installation has now. Returns None if it has everything, or if a CI job stands in for it."""
    if connection.settings.HasField("job"):
        return None
    asked = GetInstallationRequest(connection_id=connection.connection_id)
    return compare(client.github_admin.GetInstallation(asked, timeout=_GITHUB_SECONDS).installation)


def compare(installation: Installation) -> Lacking | None:
    granted = installation.permissions
    permissions = [name for name, level in PERMISSIONS.items() if granted.get(name) not in (level, "write")]
    events = [name for name in EVENTS if name not in (*installation.events, *_CHECK_EVENTS)]
    if not installation.events:
        # The App has no webhook, and reviews only on request.
        events, permissions = [], [name for name in permissions if name not in _OPTIONAL_PERMISSIONS]
    if not (permissions or events):
        return None
    items = [
        *(
            f"the permission `{name}: {PERMISSIONS[name]}`, for {_PURPOSES.get(name, 'everything')}"
            for name in permissions
        ),
        *(f"the event `{name}`, for {_PURPOSES[name]}" for name in events),
    ]
    fix = f'Make the change under "Permissions & events" in the App\'s settings, then accept it at {installation.url}'
    return Lacking(items, stops_reviews=not _OPTIONAL_PERMISSIONS.issuperset(permissions), fix=fix)
