"""Prints GitHub connections, reviewers, webhook deliveries, and whose pull requests are reviewed."""

from collections.abc import Sequence
from itertools import pairwise

import wakeline
from wakeline.publisher.v1 import policy_pb2
from wakeline.publisher.v1.audit_pb2 import Delivery, DeliveryStatus
from wakeline.publisher.v1.connection_pb2 import (
    CONNECTION_STATUS_ACTIVE,
    Connection,
    ConnectionStatus,
    PolicyRevision,
    Reviewer,
)
from wakeline.runtime.v1.service_pb2 import ListProfilesRequest
from wakeline_cli import terminal
from wakeline_cli.command_hints import invocation
from wakeline_cli.github import app_requirements
from wakeline_cli.github.account_links import list_links
from wakeline_cli.github.connections import SANDBOX_CONNECTION
from wakeline_cli.github.policy_file import document_of
from wakeline_cli.views import listing, output
from wakeline_wording import activity, reasons
from wakeline_wording.figures import enum_label, plural, timestamp
from wakeline_wording.policy_dict import DEFAULTS, policy_to_dict

CONNECTIONS: listing.Columns = {
    "CONNECTION": lambda each: each.connection_id,
    "STATUS": lambda each: enum_label(ConnectionStatus, each.status),
    "APP": lambda each: each.app_login,
    "INSTALLATION": lambda each: each.settings.installation_id,
    "REVIEWERS": lambda each: ", ".join(reviewer.name for reviewer in each.settings.reviewers),
    "API": lambda each: each.settings.api_url,
}
REVIEWERS: listing.Columns = {
    "REVIEWER": lambda each: each.name,
    "AGENT": lambda each: agent(each),
    "REVISION": lambda each: each.revision,
    "OVERRIDES": lambda each: len(each.overrides),
}
REPOSITORIES: listing.Columns = {
    "REPOSITORY": lambda each: each.repository,
    "ID": lambda each: each.repository_id,
    "ENABLED": lambda each: "yes" if each.enabled else "no",
}
LINKS: listing.Columns = {
    "LOGIN": lambda each: each.login,
    "ID": lambda each: each.github_account_id,
    "USER": lambda each: each.user,
}
DELIVERIES: listing.Columns = {
    "DELIVERY": lambda each: each.delivery_id,
    "RECEIVED": lambda each: timestamp(each.receive_time),
    "EVENT": lambda each: each.event,
    "ABOUT": lambda each: each.pull_request,
    "STATUS": lambda each: enum_label(DeliveryStatus, each.status),
    "WHY": lambda each: reasons.explain_delivery(each, invocation()),
}
ACTIVITY: listing.Columns = {
    "TIME": lambda each: timestamp(each.time),
    "BY": lambda each: each.actor,
    "TASK": lambda each: each.task_id,
    "ACTION": activity.action,
    "DETAIL": activity.detail,
}


def revision_columns(revisions: Sequence[PolicyRevision]) -> listing.Columns:
    """Returns the columns of a policy's history. `revisions` is newest first, with one more than is shown."""
    earlier = {newer.reviewer.revision: older.reviewer for newer, older in pairwise(revisions)}
    return {
        "REVISION": lambda each: each.reviewer.revision,
        "TIME": lambda each: timestamp(each.create_time),
        "BY": lambda each: each.author,
        "CHANGED": lambda each: _changes(earlier.get(each.reviewer.revision), each.reviewer),
    }


def agent(reviewer: Reviewer) -> str:
    return f"profile {reviewer.agent_profile}" if reviewer.agent_profile else "outside agent"


def scope(connection: Connection) -> str:
    count = len(connection.settings.repository_ids)
    if not count:
        return "every repository that the installation covers, now or later"
    return f"{count:,} chosen {'repository' if count == 1 else 'repositories'}, and none that is added later"


def overview(client: wakeline.Client, connection: Connection) -> None:
    settings = connection.settings
    output.fields(
        f"Connection {connection.connection_id}: {enum_label(ConnectionStatus, connection.status)}",
        {
            "App": f"{connection.app_login} ({settings.app_id}), installation {settings.installation_id}",
            "API": settings.api_url,
            "Owner": connection.owner,
            "Permissions": ", ".join(f"{name}: {level}" for name, level in sorted(connection.permissions.items())),
            "Enabled in": scope(connection),
            "Reviewers": ", ".join(f"{each.name} ({agent(each)})" for each in settings.reviewers),
        },
    )
    if connection.status == CONNECTION_STATUS_ACTIVE and connection.connection_id != SANDBOX_CONNECTION:
        _lacking(client, connection)
    _reviewed_authors(client, connection, settings.reviewers)


def _lacking(client: wakeline.Client, connection: Connection) -> None:
    try:
        lacking = app_requirements.lacking(client, connection)
    except wakeline.WakelineError as error:
        terminal.warning(f"The App's events and permissions could not be checked: {error.message}")
        return
    if lacking:
        output.heading("The App lacks")
        for item in lacking.items:
            output.line(item)
        output.line(lacking.fix, style="dim")


def changed_reviewer(
    client: wakeline.Client, connection: Connection, reviewer: Reviewer, sentence: str, *, as_json: bool
) -> None:
    """Prints what a command did to a reviewer, and whose pull requests it now reviews."""
    if as_json:
        output.print_json(reviewer)
    else:
        output.line(sentence, indent=0)
        _reviewed_authors(client, connection, [reviewer])


def _reviewed_authors(client: wakeline.Client, connection: Connection, reviewers: Sequence[Reviewer]) -> None:
    _warn_of_profiles(client, reviewers)
    output.heading("Whose pull requests are reviewed")
    if connection.status != CONNECTION_STATUS_ACTIVE:
        output.line("Nobody's, while GitHub has the installation suspended or removed.")
        return
    linked = sum(1 for _ in list_links(client, connection.connection_id))
    for reviewer in reviewers:
        output.line(
            f"{reviewer.name}: {_describe_authors(reviewer, connection.app_login.removesuffix('[bot]'), linked)}"
        )
    if not linked and any(_wants_links(reviewer) for reviewer in reviewers):
        output.line("To link an author:", style="dim")
        output.line(reasons.link_command(connection.connection_id, program=invocation()), indent=4)


def delivery(found: Delivery) -> None:
    output.fields(
        f"Delivery {found.delivery_id}: {enum_label(DeliveryStatus, found.status)}",
        {
            "Event": found.event,
            "About": found.pull_request,
            "Connection": found.connection_id,
            "Received": timestamp(found.receive_time),
            "Tasks": ", ".join(found.task_ids),
            "Reason": found.reason,
            "Why": reasons.explain_delivery(found, invocation()),
        },
    )


def _changes(before: Reviewer | None, after: Reviewer) -> str:
    if before is None:
        return "(created)"
    old, new = (document_of(each, []) | {"agent": each.agent_profile} for each in (before, after))
    return ", ".join(key for key in old | new if old.get(key) != new.get(key))


def _wants_links(reviewer: Reviewer) -> bool:
    return reviewer.policy.invokers in (policy_pb2.INVOKERS_UNSPECIFIED, policy_pb2.INVOKERS_LINKED_AUTHORS)


def _describe_authors(reviewer: Reviewer, slug: str, linked: int) -> str:
    policy = DEFAULTS | policy_to_dict(reviewer.policy)
    differs = " Some repositories have overrides." if reviewer.overrides else ""
    if policy["invokers"] == "mentions_only":
        return f"none by itself. A linked account, or anyone with write access, can ask with @{slug}.{differs}"
    if not {"opened", "synchronize", "reopened", "ready_for_review"}.intersection(policy["events"]):
        return f"none by itself, because the policy's events are only {', '.join(policy['events'])}.{differs}"
    if _wants_links(reviewer) and not linked:
        return f"nobody's yet. Only linked authors are reviewed, and no account is linked.{differs}"
    who = {
        "write_access": "anyone with write access",
        "listed_authors": ", ".join(policy["listed_authors"]) or "the listed authors, of whom there are none",
    }.get(policy["invokers"], plural(linked, "linked account"))
    left_out = [name for name in ("drafts", "bots") if not policy[name]]
    filters = [name for name in ("authors", "base_branches", "labels") if any(policy[name].values())]
    notes = (("Left out", left_out), ("Filtered by", filters))
    return f"those of {who}." + "".join(f" {label}: {', '.join(names)}." for label, names in notes if names) + differs


def _warn_of_profiles(client: wakeline.Client, reviewers: Sequence[Reviewer]) -> None:
    try:
        profiles = {each.name: each for each in client.runtime.ListProfiles(ListProfilesRequest(), timeout=5).profiles}
    except wakeline.WakelineError:
        return  # A deployment with outside agents alone has no runtime.
    for name in sorted({reviewer.agent_profile for reviewer in reviewers if reviewer.agent_profile}):
        if name not in profiles:
            terminal.warning(f"The runtime has no profile named {name}, so its reviews will fail until it has one.")
        elif profiles[name].simulated:
            terminal.warning(f"The profile {name} is the stand-in model, which does not understand code.")
