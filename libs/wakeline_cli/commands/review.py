import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from wakeline_cli.commands.github.options import ConnectionOption, ReviewerFilter
from wakeline_cli.commands.options import JsonOption, option
from wakeline_cli.commands.up import ModelOption
from wakeline_cli.errors import BadInput, CliError
from wakeline_cli.github.pull_request_address import PullAddress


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
    as_json: JsonOption = False,
) -> None:
    """Review a local change through the sandbox, or a pull request on a connected GitHub.

    A local repository is never changed. The exit code is 0 whenever the review was published, whatever it found.
    Ctrl-C stops the review.

    Examples: `wakeline review . --working-tree`, `wakeline review https://github.com/acme/billing/pull/7 --dry-run`
    """
    from wakeline_cli.review.sandbox_review import review_change
    from wakeline_cli.views.review import report, report_connected

    if not target:
        raise BadInput("Name a folder, such as . for this one, or a pull request.")
    is_pull = re.match(r"(?i)https?://", target) or (re.search(r"/.+#[0-9]+$", target) and not Path(target).exists())
    of_a_path: dict[str, object] = {"--base": base, "--head": head, "--working-tree": working_tree}
    of_a_connection: dict[str, object] = {"--reviewer": reviewer, "--connection": connection}
    if not is_pull:
        from wakeline_sandbox.changes import snapshot

        _refuse(of_a_connection | {"--api-url": api_url}, "a local repository")
        change = snapshot(Path(target), base=base, head=head, working_tree=working_tree)
        report(review_change(change, model=model, lose_a_response=False), as_json=as_json)
    elif dry_run:
        from wakeline_cli.review.pull_request_download import downloaded

        _refuse(of_a_path | of_a_connection, "a dry run")
        change = downloaded(PullAddress.parse(target), api_url)
        report(review_change(change, model=model, lose_a_response=False), as_json=as_json)
    else:
        from wakeline_cli.review.github_review import review_pull

        _refuse(of_a_path | {"--api-url": api_url}, "a pull request on a connected GitHub")
        outcome = review_pull(PullAddress.parse(target), connection=connection, reviewer=reviewer, model=model)
        report_connected(outcome, as_json=as_json)
        if outcome.failures:
            raise CliError(" ".join(each.message for each in outcome.failures), outcome.failures[0].exit_code)


def _refuse(given: Mapping[str, object], what: str) -> None:
    for name, value in given.items():
        if value not in (None, False):
            raise BadInput(f"{name} does not apply to {what}.")
