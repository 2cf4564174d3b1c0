from typing import Annotated, Literal

from wakeline_cli import id_prefixes
from wakeline_cli.command_tree import App
from wakeline_cli.commands import options
from wakeline_cli.commands.options import JsonOption
from wakeline_cli.platform_client import platform_client
from wakeline_cli.views import listing, output

app = App("List, retry and cancel writes to GitHub.")

PublicationArgument = Annotated[str, options.id_argument("publication")]


@app.command("list")
def list_publications(
    status: Annotated[Literal["pending", "published", "cancelled", "failed"] | None, options.status_option()] = None,
    task: options.TaskFilter = None,
    limit: options.LimitOption = options.DEFAULT_LIMIT,
    as_json: JsonOption = False,
) -> None:
    """List what is being written to GitHub, or was, and why any of it waits.

    Example: `wakeline reviews publications list --status pending`
    """
    from wakeline_cli.github import tasks
    from wakeline_cli.views import tasks as view

    empty = "No publication matches." if status or task else "Nothing has been published."
    with platform_client() as client:
        found = tasks.publications(
            client, tasks.resolve_id(client, task), options.status_enum_name("PUBLICATION", status)
        )
        listing.show("publications", found, view.PUBLICATIONS, empty=empty, as_json=as_json, limit=limit)


@app.command()
def retry(publication_id: PublicationArgument, as_json: JsonOption = False) -> None:
    """Attempt a pending publication now, or give a failed one eight more tries.

    Example: `wakeline reviews publications retry 51be`
    """
    from wakeline.publisher.v1.admin_pb2 import RetryPublicationRequest
    from wakeline_cli.views import tasks

    with platform_client(leave_running=True) as client:
        request = RetryPublicationRequest(publication_id=id_prefixes.PUBLICATION.resolve(client, publication_id))
        publication = client.github_admin.RetryPublication(request).publication
    output.show(publication, lambda retried: tasks.receipt(retried.receipt), as_json=as_json)


@app.command()
def cancel(publication_id: PublicationArgument, as_json: JsonOption = False) -> None:
    """Stop a pending publication before its next write. What is already on GitHub stays.

    Example: `wakeline reviews publications cancel 51be`
    """
    from wakeline.publisher.v1.admin_pb2 import CancelPublicationRequest
    from wakeline.type.v1.receipt_pb2 import PUBLICATION_STATUS_PENDING
    from wakeline_cli.views import tasks

    with platform_client(runs_work=True) as client:
        request = CancelPublicationRequest(publication_id=id_prefixes.PUBLICATION.resolve(client, publication_id))
        publication = client.github_admin.CancelPublication(request).publication
    if as_json or publication.receipt.status == PUBLICATION_STATUS_PENDING:
        output.result(f"{request.publication_id} will stop before its next write.", publication, as_json=as_json)
    else:
        tasks.receipt(publication.receipt)
