import re
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated, Literal

import typer

from wakeline_cli.commands.github.options import ConnectionOption, ReviewerFilter
from wakeline_cli.commands.options import JsonOption, option
from wakeline_cli.commands.up import ModelOption
from wakeline_cli.errors import BadInput, CliError
from wakeline_cli.github.pull_request_address import PullAddress

FailOnOption = Annotated[
    Literal["info", "warning", "error"] | None,
    typer.Option(help="Exit with 6 for a finding of this severity or worse, or for an incomplete review."),
]


def review(
    target: Annotated[
        str,
        typer.Argument(
            metavar="PATH|PULL", help="A folder in a git repository, a pull request's URL, or `owner/name#number`."
        ),
    ],
    base: Annotated[str | None, option("REV", "Defaults to the merge base with the default branch.")] = None,
    head: Annotated[str | None, option("REV", "Defaults to HEAD.")] = None,
    working_tree: Annotated[bool, typer.Option("--working-tree", help="Include uncommitted changes.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Read the URL with `GITHUB_TOKEN`, and publish only to the sandbox.")
    ] = False,
    api_url: Annotated[str | None, option("URL", "For a dry run: the API that may be sent the token.")] = None,
    reviewer: ReviewerFilter = None,
    connection: ConnectionOption = None,
    model: ModelOption = None,
    fail_on: FailOnOption = None,
    output_format: Annotated[
        Literal["sarif", "markdown", "github"] | None,
        typer.Option("--format", help="Print SARIF, Markdown, or annotations for GitHub Actions."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Review a local change through the sandbox, or a pull request on a connected GitHub.

    A local repository is never changed. Without `--fail-on`, the exit code is 0 whenever the review was published,
    whatever it found. Ctrl-C stops the review.

    Examples: `wakeline review . --working-tree`, `wakeline review . --fail-on error --format sarif`,
    `wakeline review https://github.com/acme/billing/pull/7 --dry-run`
    """
    from wakeline_cli.review.pull_request_download import downloaded
    from wakeline_cli.review.results import GateFailed, ReviewResult, check_gate, severity_named
    from wakeline_cli.review.sandbox_connection import REVIEWER
    from wakeline_cli.review.sandbox_review import review_change
    from wakeline_cli.views.review import report, report_connected, report_in_format
    from wakeline_sandbox.changes import Change, snapshot

    if output_format and as_json:
        raise BadInput("Give either --json or --format.")
    if not target:
        raise BadInput("Name a folder, such as . for this one, or a pull request.")
    is_pull = re.match(r"(?i)https?://", target) or (re.search(r"/.+#[0-9]+$", target) and not Path(target).exists())
    of_a_path: dict[str, object] = {"--base": base, "--head": head, "--working-tree": working_tree}
    of_a_connection: dict[str, object] = {"--reviewer": reviewer, "--connection": connection}
    severity = severity_named(fail_on)
    if is_pull and not dry_run:
        from wakeline_cli.review.github_review import review_pull

        _refuse(of_a_path | {"--api-url": api_url}, "a pull request on a connected GitHub")
        outcome = review_pull(PullAddress.parse(target), connection=connection, reviewer=reviewer, model=model)
        results = [ReviewResult.of(each.task.reviewer, each.review, severity, links=True) for each in outcome.finished]
        if not output_format:
            report_connected(outcome, as_json=as_json)
        elif results:
            report_in_format(results, output_format)
        if outcome.failures:
            raise CliError(" ".join(each.message for each in outcome.failures), outcome.failures[0].exit_code)
        if outcome.left_open and fail_on:
            name = outcome.left_open[0].reviewer
            raise GateFailed(f"The outside agent of {name} has not reviewed yet. To leave it out, give --reviewer.")
        check_gate(results, severity)
        return

    change: AbstractContextManager[Change]
    if is_pull:
        _refuse(of_a_path | of_a_connection, "a dry run")
        change = downloaded(PullAddress.parse(target), api_url)
    else:
        _refuse(of_a_connection | {"--api-url": api_url}, "a local repository")
        change = snapshot(Path(target), base=base, head=head, working_tree=working_tree)
    reviewed = review_change(change, model=model, lose_a_response=False)
    # The sandbox may stop with this command, and its pages with it.
    results = [ReviewResult.of(REVIEWER, reviewed.review, severity, links=False)]
    if output_format:
        report_in_format(results, output_format)
    else:
        report(reviewed, as_json=as_json)
    check_gate(results, severity)


def _refuse(given: Mapping[str, object], what: str) -> None:
    for name, value in given.items():
        if value not in (None, False):
            raise BadInput(f"{name} does not apply to {what}.")
