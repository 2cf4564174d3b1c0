"""The `wakeline reviews` commands list, show and request."""

from typing import TYPE_CHECKING, Annotated, Literal

from wakeline_cli.command_hints import invocation
from wakeline_cli.commands import options
from wakeline_cli.commands.github.options import ConnectionOption, ReviewerFilter
from wakeline_cli.commands.options import JsonOption
from wakeline_cli.github.pull_request_address import PullAddress
from wakeline_cli.paging import iter_items
from wakeline_cli.platform_client import platform_client
from wakeline_cli.views import listing, output

if TYPE_CHECKING:
    import wakeline


def list_tasks(
    pull_request: options.PullRequestFilter = None,
    status: Annotated[
        Literal["open", "running", "publishing", "completed", "failed", "cancelled"] | None, options.status_option()
    ] = None,
    reviewer: ReviewerFilter = None,
    limit: options.LimitOption = options.DEFAULT_LIMIT,
    as_json: JsonOption = False,
) -> None:
    """List the latest tasks. A task is one reviewer's job on one commit of a pull request, or on an issue.

    Example: `wakeline reviews list --pull-request acme/billing#7`
    """
    from wakeline.publisher.v1.service_pb2 import ListTasksRequest
    from wakeline_cli.views import tasks

    asked = ListTasksRequest(
        repository=pull_request or "", reviewer=reviewer or "", status=options.status_enum_name("TASK", status)
    )
    empty = "No task matches." if asked.ListFields() else f"No reviews yet. See: {invocation()} review --help"
    with platform_client() as client:
        found = iter_items(client.publisher.ListTasks, asked, "tasks", limit)
        listing.show("tasks", found, tasks.TASKS, empty=empty, as_json=as_json, limit=limit)


def show(task_id: Annotated[str, options.id_argument("task")], as_json: JsonOption = False) -> None:
    """Show a task with its runs, findings, answers and publications, and what any of them waits for.

    Example: `wakeline reviews show 9c41`
    """
    with platform_client() as client:
        print_task(client, task_id, as_json=as_json)


def print_task(client: "wakeline.Client", task_id: str, *, as_json: bool) -> None:
    from wakeline_cli.github import tasks
    from wakeline_cli.views import tasks as view

    record = tasks.read_record(client, task_id)
    if not as_json:
        view.task(record)
        return
    assessments = [output.to_dict(each.assessment) for each in record.reviews]
    latest = output.to_dict(record.reviews[-1]) if record.reviews else {}
    output.print_json(
        {
            "task": output.to_dict(record.task),
            "runs": [output.to_dict(each) for each in record.runs],
            "assessment": assessments[-1] if assessments else None,
            "withheld": latest.get("withheld", {}),
            "outcomes": latest.get("outcomes", {}),
            "earlier_assessments": assessments[:-1],
            "publications": [output.to_dict(each) for each in record.publications],
            "approvals": [output.to_dict(each) for each in record.approvals],
        }
    )


def request(
    pull: Annotated[str, options.argument("PULL", "A pull request's URL, or `owner/name#number`.")],
    reviewer: ReviewerFilter = None,
    connection: ConnectionOption = None,
    as_json: JsonOption = False,
) -> None:
    """Ask for a review, and return at once. `wakeline review URL` also waits for it.

    Example: `wakeline reviews request acme/billing#7`
    """
    from wakeline_cli.github import tasks
    from wakeline_cli.views import tasks as view

    address = PullAddress.parse(pull)
    with platform_client(leave_running=True) as client:
        found = tasks.connection_for(client, address, connection)
        opened = tasks.request(client, address, found.connection_id if found else connection, reviewer)
    listing.show("tasks", opened, view.TASKS, empty="No reviewer took it.", as_json=as_json)
