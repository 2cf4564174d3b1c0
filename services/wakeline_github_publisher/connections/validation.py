"""Validates a connection's settings, its reviewers' policies and the permissions of its installation."""

import re
from collections.abc import Mapping

from wakeline.publisher.v1 import policy_pb2 as pb
from wakeline.publisher.v1.connection_pb2 import AppCredentials, ConnectionSettings, Reviewer
from wakeline_chassis.errors import InvalidArgument
from wakeline_github_publisher.connections.ignored_paths import glob_error
from wakeline_github_publisher.entities.connection import PERMISSIONS, Connection
from wakeline_github_publisher.entities.task import Tool
from wakeline_github_publisher.errors import PermissionsMissing

# The limit keeps a page of connections within one gRPC response.
MAX_SETTINGS_BYTES = 256 * 1024

_TOKEN = re.compile(r"[!-~]+")
# The URL becomes a Markdown link as it is.
_JOB_URL = re.compile(r"https?://[\w.:\[\]/-]+", re.ASCII)


def check_settings(settings: ConnectionSettings) -> None:
    if settings.ByteSize() > MAX_SETTINGS_BYTES:
        raise InvalidArgument(
            {"settings": f"has {settings.ByteSize():,} bytes, and the limit is {MAX_SETTINGS_BYTES:,}"}
        )
    if len({reviewer.name for reviewer in settings.reviewers}) < len(settings.reviewers):
        raise InvalidArgument({"settings.reviewers": "must have different names"})
    for index, reviewer in enumerate(settings.reviewers):
        check_reviewer(reviewer, f"settings.reviewers[{index}]")


def check_credentials(settings: ConnectionSettings, credentials: AppCredentials) -> None:
    """Requires either an App's id and secrets or a job and its token, and nothing of the other kind."""
    of_app = {
        "settings.app_id": settings.app_id,
        "credentials.private_key": credentials.private_key,
        "credentials.webhook_secret": credentials.webhook_secret,
    }
    if not settings.HasField("job"):
        faults = {name: "is required" for name, value in of_app.items() if not value}
        faults |= {"credentials.job_token": "needs settings.job"} if credentials.job_token else {}
    else:
        of_app["settings.installation_id"] = settings.installation_id
        faults = {name: "must be left out for a job" for name, value in of_app.items() if value}
        if not _TOKEN.fullmatch(credentials.job_token):
            faults |= {"credentials.job_token": "must be the job's token"}
        if not _JOB_URL.fullmatch(settings.job.url):
            faults |= {"settings.job.url": "must be the URL of a workflow run"}
    if faults:
        raise InvalidArgument(faults)


def keep_revisions(settings: ConnectionSettings, before: Connection | None) -> list[Reviewer]:
    """Gives each unchanged reviewer its current revision number, and returns the reviewers that changed."""
    changed = []
    for reviewer in settings.reviewers:
        old = before.reviewer(reviewer.name) if before else None
        reviewer.revision = old.revision if old else 0
        if reviewer != old:
            reviewer.revision = 0
            changed.append(reviewer)
    return changed


def names_same_installation(one: ConnectionSettings, other: ConnectionSettings) -> bool:
    return (one.api_url, one.app_id, one.installation_id) == (other.api_url, other.app_id, other.installation_id)


def check_permissions(granted: Mapping[str, str]) -> None:
    missing = [f"{name}: {level}" for name, level in PERMISSIONS.items() if granted.get(name) not in (level, "write")]
    if missing:
        raise PermissionsMissing(f"The installation lacks these permissions: {', '.join(missing)}.")


def check_reviewer(reviewer: Reviewer, field: str) -> None:
    _check_policy(reviewer.policy, f"{field}.policy")
    if len({override.repository_id for override in reviewer.overrides}) < len(reviewer.overrides):
        raise InvalidArgument({f"{field}.overrides": "may name each repository once"})
    for index, override in enumerate(reviewer.overrides):
        _check_policy(override.policy, f"{field}.overrides[{index}].policy")
        if unknown := set(override.fields) - set(pb.Policy.DESCRIPTOR.fields_by_name):
            raise InvalidArgument({f"{field}.overrides[{index}].fields": f"has {min(unknown)}, which no policy has"})


def _check_policy(policy: pb.Policy, field: str) -> None:
    if unknown := set(policy.tools) - set(Tool):
        raise InvalidArgument({f"{field}.tools": f"has {min(unknown)}. The tools are {', '.join(Tool)}"})
    for index, glob in enumerate(policy.ignored_paths):
        if error := glob_error(glob):
            raise InvalidArgument({f"{field}.ignored_paths[{index}]": error})
