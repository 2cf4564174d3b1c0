"""The `wakeline feedback` commands."""

import re
from typing import Annotated

from wakeline_cli import id_prefixes
from wakeline_cli.command_hints import command
from wakeline_cli.command_tree import App
from wakeline_cli.commands import options
from wakeline_cli.commands.options import JsonOption, RunArgument, option
from wakeline_cli.errors import BadInput, CliError, ExitCode
from wakeline_cli.platform_client import platform_client
from wakeline_cli.views import listing, output

app = App("Add, list and remove feedback on a run, a step or a finding.")

NameOption = Annotated[str, option("NAME", "What is judged, such as `helpful`.", "--name")]
StepOption = Annotated[str | None, option("STEP", "The id of the step or span that it is about.", "--step")]
FindingOption = Annotated[str | None, option("KEY", "The key of the finding that it is about.", "--finding")]
AuthorOption = Annotated[str | None, option("USER", "Who gave it. Only an operator can name another.", "--author")]

_TRACE_ID = re.compile(r"[0-9a-f]{32}")


@app.command()
def add(
    run_id: RunArgument,
    name: NameOption,
    value: Annotated[str, option("VALUE", "`true`, `false`, a number, or any other text as a category.", "--value")],
    comment: Annotated[str | None, option("TEXT", "The reason, in words.", "--comment")] = None,
    step: StepOption = None,
    finding: FindingOption = None,
    author: AuthorOption = None,
    tenant: options.TenantOption = None,
    as_json: JsonOption = False,
) -> None:
    """Give feedback, or replace what you gave under the same name.

    Given a whole trace id, it waits up to ten seconds for the trace to arrive.

    Examples: `wakeline feedback add 3f2a --name helpful --value false --comment "It made up a refund."`,
    `wakeline feedback add 3f2a --finding sql-injection --name accuracy --value 0.9`
    """
    from wakeline._feedback import WAIT_SECONDS
    from wakeline_cli.explanations import check_finding
    from wakeline_cli.views import feedback as view
    from wakeline_wording.feedback import parse_value

    _check_one_target(step, finding)
    with platform_client(tenant=tenant) as client:
        may_be_on_its_way = _TRACE_ID.fullmatch(run_id)
        full_id = run_id if may_be_on_its_way else id_prefixes.RUN.resolve(client, run_id)
        if finding:
            check_finding(client, full_id, finding)
        stored = client.add_feedback(
            full_id,
            name,
            parse_value(value),
            comment=comment or "",
            wait=WAIT_SECONDS if may_be_on_its_way else 0,
            step_id=step or "",
            finding_key=finding or "",
            author=author or "",
        )
    output.result(f"Recorded {view.summary(stored)}.", stored, as_json=as_json)


@app.command("list")
def list_feedback(
    run_id: RunArgument,
    name: Annotated[str | None, option("NAME", "Filter by name.", "--name")] = None,
    step: Annotated[str | None, option("STEP", "Filter by step.", "--step")] = None,
    finding: Annotated[str | None, option("KEY", "Filter by finding.", "--finding")] = None,
    author: Annotated[str | None, option("USER", "Filter by who gave it.", "--author")] = None,
    limit: options.LimitOption = options.DEFAULT_LIMIT,
    tenant: options.TenantOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the latest feedback on a run, its steps and its findings.

    To find the runs that have some, use `wakeline runs list --feedback`.

    Example: `wakeline feedback list 3f2a --name helpful`
    """
    from wakeline_cli.views import feedback as view

    with platform_client(tenant=tenant) as client:
        full_id = id_prefixes.RUN.resolve(client, run_id)
        found = client.list_feedback(
            full_id, name=name or "", step_id=step or "", finding_key=finding or "", author=author or ""
        )
        empty = "No feedback matches." if name or step or finding or author else "The run has no feedback."
        listing.show("feedback", found, view.COLUMNS, empty=empty, as_json=as_json, limit=limit)


@app.command()
def remove(
    run_id: RunArgument,
    name: NameOption,
    step: StepOption = None,
    finding: FindingOption = None,
    author: AuthorOption = None,
    tenant: options.TenantOption = None,
    as_json: JsonOption = False,
) -> None:
    """Remove feedback that you gave. An operator can remove anyone's.

    Example: `wakeline feedback remove 3f2a --name helpful`
    """
    from wakeline.trajectory.v1.feedback_pb2 import DeleteFeedbackResponse

    _check_one_target(step, finding)
    with platform_client(tenant=tenant) as client:
        full_id = id_prefixes.RUN.resolve(client, run_id)
        deleted = client.remove_feedback(
            full_id, name, step_id=step or "", finding_key=finding or "", author=author or ""
        )
    if not deleted:
        target = "step" if step else "finding" if finding else "run itself"
        missing = f"The {target} has no feedback named {name} from {author or 'you'}."
        raise CliError(f"{missing} See: {command('feedback', 'list', full_id)}", ExitCode.NOT_FOUND)
    output.result("Removed the feedback.", DeleteFeedbackResponse(deleted=True), as_json=as_json)


def _check_one_target(step: str | None, finding: str | None) -> None:
    if step and finding:
        raise BadInput("Give either --step or --finding.")
