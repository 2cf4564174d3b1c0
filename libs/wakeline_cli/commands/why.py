"""The `wakeline why` command."""

from typing import Annotated

import typer

from wakeline_cli import id_prefixes, terminal
from wakeline_cli.commands.options import JsonOption, RunArgument, option
from wakeline_cli.errors import BadInput
from wakeline_cli.platform_client import platform_client
from wakeline_cli.views import output


def why(
    run_id: RunArgument,
    call: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Print what the model was sent in the run's Nth call.")
    ] = None,
    finding: Annotated[
        str | None, option("KEY", "Print the call that made a finding, and the lines that it saw.")
    ] = None,
    full: Annotated[bool, typer.Option("--full", help="Print every message and tool result in full.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Show what a run was asked, read and concluded, what it cost, and what it published.

    Examples: `wakeline why 3f2a`, `wakeline why 3f2a --call 2`, `wakeline why 3f2a --finding sql-injection`
    """
    from wakeline_cli.explanations import explain_call, explain_run, trace_finding
    from wakeline_cli.views import feedback
    from wakeline_cli.views import why as view

    if call and finding:
        raise BadInput("Give either --call or --finding.")
    if finding:
        with platform_client() as client, terminal.spinner("Reading the call"):
            traced = trace_finding(client, id_prefixes.RUN.resolve(client, run_id), finding)
            submitter = traced.explained.review.publication.run_id or traced.explained.run_id
            given = list(client.list_feedback(submitter, finding_key=finding))
        if as_json:
            output.print_json(view.finding_document(traced) | feedback.document(given))
        else:
            view.show_finding(traced)
            feedback.section(given)
        return
    if call:
        with platform_client() as client, terminal.spinner("Reading the call"):
            explained = explain_call(client, id_prefixes.RUN.resolve(client, run_id), call)
        if as_json:
            output.print_json(view.call_document(explained))
        else:
            view.show_call(explained)
        return
    with platform_client() as client, terminal.spinner("Reading the run"):
        explanation = explain_run(client, id_prefixes.RUN.resolve(client, run_id), whole=full)
        given = list(client.list_feedback(explanation.run.run_id))
    if as_json:
        output.print_json(view.run_document(explanation) | feedback.document(given))
    else:
        view.show_run(explanation, full=full)
        feedback.section(given)
