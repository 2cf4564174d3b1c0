"""Erases the copies of source code that local reviews left in the sandbox."""

from contextlib import closing, suppress

import wakeline
from wakeline.publisher.v1.service_pb2 import ListTasksRequest
from wakeline_cli.erasure.erasure_log_file import Erasure
from wakeline_cli.errors import CliError, ExitCode
from wakeline_cli.github import connections
from wakeline_cli.github.connections import SANDBOX_CONNECTION
from wakeline_cli.local.home import Home
from wakeline_cli.local.status import read_status
from wakeline_cli.paging import iter_items
from wakeline_cli.platform_client import remote_services
from wakeline_sandbox.client import SandboxClient, SandboxError


def erase_sandbox(client: wakeline.Client, erasure: Erasure) -> int:
    """Erases the subject's repositories in the sandbox, and returns their count.

    This must run before the publisher's data is erased, because only the publisher knows who owns them.
    """
    home = Home.current()
    if remote_services() or not home.sandbox.exists():
        return 0
    try:
        installation_ids, repository_ids = _owned_by(client.acting_for(erasure.tenant), erasure.user)
    except wakeline.FailedPrecondition as refusal:
        if refusal.reason == "ERASURE_UNDER_WAY":
            return 0  # An earlier run of the command got past this step.
        raise
    if not (installation_ids or repository_ids):
        return 0
    if running := read_status(home).sandbox:
        try:
            with SandboxClient(running.url) as sandbox:
                return sandbox.erase(installation_ids, repository_ids)
        except SandboxError as error:
            raise CliError(str(error), ExitCode.UNAVAILABLE) from None

    # The platform runs without its sandbox, whose files are still there.
    from wakeline_sandbox.github.erasure import erase
    from wakeline_sandbox.github.store import Store

    with closing(Store(home.sandbox)) as store:
        return erase(store, installation_ids, repository_ids)


def _owned_by(client: wakeline.Client, user: str) -> tuple[list[int], list[int]]:
    """Returns the installation and repository ids of the user, or of the whole tenant if `user` is empty."""
    tasks = iter_items(client.publisher.ListTasks, ListTasksRequest(), "tasks")
    reviewed = {
        task.repository_id for task in tasks if task.connection_id == SANDBOX_CONNECTION and user in ("", task.owner)
    }
    # A change that policy kept from being reviewed has no task.
    with suppress(wakeline.NotFound):
        connection = connections.get(client, SANDBOX_CONNECTION)
        if user in ("", connection.owner):
            return [connection.settings.installation_id], sorted(reviewed)
    return [], sorted(reviewed)
