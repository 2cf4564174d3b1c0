"""Lists, enables and disables a connection's repositories. An empty list in the API means that all are enabled."""

from collections.abc import Sequence

import wakeline
from wakeline.publisher.v1.admin_pb2 import ListRepositoriesRequest
from wakeline.publisher.v1.connection_pb2 import Connection, ConnectionSettings, Repository
from wakeline_cli import terminal
from wakeline_cli.command_hints import invocation
from wakeline_cli.errors import CliError, ExitCode
from wakeline_cli.paging import iter_items

_MAX_DIGITS = 18


def list_installed(client: wakeline.Client, connection: Connection) -> list[Repository]:
    request = ListRepositoriesRequest(connection_id=connection.connection_id)
    with terminal.spinner("Asking GitHub for the repositories"):
        return list(iter_items(client.github_admin.ListRepositories, request, "repositories"))


def is_id(name: str) -> bool:
    return name.isascii() and name.isdigit() and len(name) <= _MAX_DIGITS and int(name) > 0


def resolve_id(name: str, repositories: Sequence[Repository]) -> int:
    """Resolves a repository name to its id. An id is not checked, as a removed repository has no known name."""
    if is_id(name):
        return int(name)
    for repository in repositories:
        if repository.repository.casefold() == name.casefold():
            return repository.repository_id
    raise CliError(
        f"The installation covers no repository named {name}. See: {invocation()} github repositories list",
        ExitCode.NOT_FOUND,
    )


def enable(settings: ConnectionSettings, ids: set[int], *, only: bool) -> None:
    if only:
        settings.repository_ids[:] = sorted(ids)
    elif settings.repository_ids:
        settings.repository_ids.extend(sorted(ids.difference(settings.repository_ids)))


def disable(settings: ConnectionSettings, ids: set[int], repositories: Sequence[Repository]) -> None:
    enabled = list(settings.repository_ids) or [repository.repository_id for repository in repositories]
    remaining = [each for each in enabled if each not in ids]
    if not remaining:
        raise CliError(
            "A connection needs an enabled repository, so nothing was changed. Enable another first, or disconnect."
        )
    if remaining != enabled:
        settings.repository_ids[:] = remaining
