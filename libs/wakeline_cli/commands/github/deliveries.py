from typing import Annotated, Literal

from wakeline_cli import id_prefixes, terminal
from wakeline_cli.command_tree import App
from wakeline_cli.commands import options
from wakeline_cli.commands.github.options import ConnectionFilter, ConnectionOption
from wakeline_cli.commands.options import JsonOption, argument
from wakeline_cli.paging import iter_items
from wakeline_cli.platform_client import platform_client
from wakeline_cli.views import listing, output

app = App("See what became of GitHub's webhooks.")

_RECOVERY_SECONDS = 300


@app.command("list")
def list_deliveries(
    pull_request: options.PullRequestFilter = None,
    status: Annotated[Literal["pending", "accepted", "ignored"] | None, options.status_option()] = None,
    connection: ConnectionFilter = None,
    limit: options.LimitOption = options.DEFAULT_LIMIT,
    as_json: JsonOption = False,
) -> None:
    """List the latest webhooks, with the reason for each that was ignored.

    Example: `wakeline github deliveries list --pull-request acme/billing#7`
    """
    from wakeline.publisher.v1.admin_pb2 import ListDeliveriesRequest
    from wakeline_cli.views import github

    request = ListDeliveriesRequest(
        connection_id=connection or "",
        pull_request=pull_request or "",
        status=options.status_enum_name("DELIVERY", status),
    )
    empty = "No such webhook has arrived. One whose signature is wrong is refused, and not listed."
    with platform_client() as client:
        found = iter_items(client.github_admin.ListDeliveries, request, "deliveries", limit)
        listing.show("deliveries", found, github.DELIVERIES, empty=empty, as_json=as_json, limit=limit)


@app.command()
def show(
    delivery_id: Annotated[str, argument("DELIVERY", "GitHub's `X-GitHub-Delivery`, or a prefix of it.")],
    as_json: JsonOption = False,
) -> None:
    """Say what became of a webhook, and why.

    Example: `wakeline github deliveries show 72d3`
    """
    from wakeline.publisher.v1.admin_pb2 import GetDeliveryRequest
    from wakeline_cli.views import github

    with platform_client() as client:
        request = GetDeliveryRequest(delivery_id=id_prefixes.DELIVERY.resolve(client, delivery_id))
        found = client.github_admin.GetDelivery(request).delivery
    output.show(found, github.delivery, as_json=as_json)


@app.command()
def recover(connection: ConnectionOption = None, as_json: JsonOption = False) -> None:
    """Fetch from GitHub the webhooks that did not arrive. The publisher also does so every few minutes.

    Example: `wakeline github deliveries recover`
    """
    from wakeline.publisher.v1.admin_pb2 import RecoverDeliveriesRequest
    from wakeline_cli.github import connections
    from wakeline_wording import figures

    with platform_client(runs_work=True) as client:
        request = RecoverDeliveriesRequest(connection_id=connections.choose(client, connection).connection_id)
        with terminal.spinner("Asking GitHub for the webhooks that failed"):
            answer = client.github_admin.RecoverDeliveries(request, timeout=_RECOVERY_SECONDS)
    output.result(f"Recovered {figures.plural(answer.recovered, 'webhook')}.", answer, as_json=as_json)


def activity(
    task: options.TaskFilter = None,
    connection: ConnectionFilter = None,
    limit: options.LimitOption = options.DEFAULT_LIMIT,
    as_json: JsonOption = False,
) -> None:
    """List the latest decisions, and the latest writes to GitHub.

    Example: `wakeline github activity --task 9c41`
    """
    from wakeline.publisher.v1.admin_pb2 import ListActivityRequest
    from wakeline_cli.github import tasks
    from wakeline_cli.views import github

    with platform_client() as client:
        request = ListActivityRequest(connection_id=connection or "", task_id=tasks.resolve_id(client, task))
        found = iter_items(client.github_admin.ListActivity, request, "activity", limit)
        listing.show("activity", found, github.ACTIVITY, empty="No activity matches.", as_json=as_json, limit=limit)
