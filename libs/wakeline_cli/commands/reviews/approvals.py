from typing import Annotated, Literal

from wakeline_cli import id_prefixes
from wakeline_cli.command_tree import App
from wakeline_cli.commands import options
from wakeline_cli.commands.options import JsonOption
from wakeline_cli.platform_client import platform_client
from wakeline_cli.views import listing, output

app = App("Approve or reject tool calls that a policy holds for an operator.")

ApprovalArgument = Annotated[str, options.id_argument("approval")]


@app.command("list")
def list_approvals(
    status: Annotated[Literal["pending", "approved", "rejected", "withdrawn"] | None, options.status_option()] = None,
    task: options.TaskFilter = None,
    limit: options.LimitOption = options.DEFAULT_LIMIT,
    as_json: JsonOption = False,
) -> None:
    """List the calls that need a decision, or did. `reviews show` prints their arguments in full.

    Example: `wakeline reviews approvals list --status pending`
    """
    from wakeline_cli.github import tasks
    from wakeline_cli.views import tasks as view

    empty = "No approval matches." if status or task else "No call has needed an approval."
    with platform_client() as client:
        found = tasks.approvals(client, tasks.resolve_id(client, task), options.status_enum_name("APPROVAL", status))
        listing.show("approvals", found, view.APPROVALS, empty=empty, as_json=as_json, limit=limit)


@app.command()
def approve(approval_id: ApprovalArgument, as_json: JsonOption = False) -> None:
    """Let one call go ahead, with exactly the arguments that it has.

    Example: `wakeline reviews approvals approve e07d`
    """
    _decide(approval_id, "approved", as_json=as_json)


@app.command()
def reject(approval_id: ApprovalArgument, as_json: JsonOption = False) -> None:
    """Refuse a call for good. An approved one can be rejected until it is published.

    Example: `wakeline reviews approvals reject e07d`
    """
    _decide(approval_id, "rejected", as_json=as_json)


def _decide(given: str, decision: str, *, as_json: bool) -> None:
    from wakeline.publisher.v1.admin_pb2 import DecideApprovalRequest
    from wakeline_cli.views import tasks

    with platform_client(leave_running=decision == "approved", runs_work=True) as client:
        status = options.status_enum_name("APPROVAL", decision)
        request = DecideApprovalRequest(approval_id=id_prefixes.APPROVAL.resolve(client, given), status=status)
        approval = client.github_admin.DecideApproval(request).approval
    message = f"The call of {approval.tool} in task {approval.task_id} is {tasks.decision(approval)}."
    output.result(message, approval, as_json=as_json)
