"""Creates, selects and updates GitHub connections."""

from collections.abc import Callable, Iterator

import wakeline
from wakeline.publisher.v1 import admin_pb2
from wakeline.publisher.v1.connection_pb2 import (
    AppCredentials,
    Connection,
    ConnectionSettings,
    PolicyRevision,
    Reviewer,
)
from wakeline_cli.command_hints import invocation
from wakeline_cli.errors import BadInput, CliError, ExitCode
from wakeline_cli.paging import iter_items

SANDBOX_CONNECTION = "sandbox"

_DEFAULT_NAMES = ["github", *(f"github-{number}" for number in range(2, 100))]
_UPDATE_ATTEMPTS = 5


def create(client: wakeline.Client, request: admin_pb2.CreateConnectionRequest) -> Connection:
    """Creates a connection. Without an id, it tries `github`, `github-2` and so on until one is free."""
    *names, last = [request.connection_id] if request.connection_id else _DEFAULT_NAMES
    for request.connection_id in names:
        try:
            return client.github_admin.CreateConnection(request).connection
        except wakeline.AlreadyExists as error:
            if error.reason != "CONNECTION_EXISTS":
                raise
    request.connection_id = last
    return client.github_admin.CreateConnection(request).connection


def check_not_reserved(name: str | None) -> None:
    """Rejects the sandbox connection's name. Local reviews need it, and a deleted name cannot be reused."""
    if name == SANDBOX_CONNECTION:
        raise BadInput(f"The connection named {name} is kept for local reviews.")


def list_all(client: wakeline.Client) -> Iterator[Connection]:
    return iter_items(client.github_admin.ListConnections, admin_pb2.ListConnectionsRequest(), "connections")


def get(client: wakeline.Client, name: str) -> Connection:
    return client.github_admin.GetConnection(admin_pb2.GetConnectionRequest(connection_id=name)).connection


def choose(client: wakeline.Client, name: str | None) -> Connection:
    """Returns the named connection or, without a name, the only one. The sandbox's is the last resort."""
    if name is not None:
        try:
            return get(client, name)
        except wakeline.NotFound:
            message = f"No connection is named {name}. See: {invocation()} github list"
            raise CliError(message, ExitCode.NOT_FOUND) from None
    everything = list(list_all(client))
    candidates = [each for each in everything if each.connection_id != SANDBOX_CONNECTION] or everything
    if not candidates:
        raise CliError(f"GitHub is not connected. See: {invocation()} github connect --help", ExitCode.NOT_FOUND)
    return require_one(candidates)


def require_one(candidates: list[Connection]) -> Connection:
    if len(candidates) > 1:
        names = ", ".join(sorted(each.connection_id for each in candidates))
        raise BadInput(f"Choose a connection with --connection: {names}.")
    return candidates[0]


def find_reviewer(settings: ConnectionSettings, name: str | None) -> Reviewer:
    """Returns the named reviewer or, without a name, the only one."""
    matches = [reviewer for reviewer in settings.reviewers if name in (None, reviewer.name)]
    names = ", ".join(reviewer.name for reviewer in settings.reviewers)
    if not matches:
        raise CliError(f"No reviewer is named {name}. The connection has: {names}.", ExitCode.NOT_FOUND)
    if len(matches) > 1:
        raise BadInput(f"Choose a reviewer with --reviewer: {names}.")
    return matches[0]


def revisions(client: wakeline.Client, connection: Connection, reviewer: Reviewer) -> Iterator[PolicyRevision]:
    request = admin_pb2.ListPolicyRevisionsRequest(connection_id=connection.connection_id, reviewer=reviewer.name)
    return iter_items(client.github_admin.ListPolicyRevisions, request, "revisions")


def update(
    client: wakeline.Client,
    connection: Connection,
    edit: Callable[[ConnectionSettings], None],
    credentials: AppCredentials | None = None,
) -> Connection:
    """Applies `edit` to a connection's settings. After an etag conflict it reloads them and retries."""
    for _ in range(_UPDATE_ATTEMPTS):
        request = admin_pb2.UpdateConnectionRequest(
            connection_id=connection.connection_id,
            etag=connection.etag,
            settings=connection.settings,
            credentials=credentials,
        )
        edit(request.settings)
        try:
            return client.github_admin.UpdateConnection(request).connection
        except wakeline.Aborted:
            connection = choose(client, connection.connection_id)
    raise CliError("Someone else keeps changing the connection. Try again.", ExitCode.UNAVAILABLE)
