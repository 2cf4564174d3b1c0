import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from wakeline_cli.commands.github import options
from wakeline_cli.commands.github.options import ConnectionOption
from wakeline_cli.commands.options import JsonOption
from wakeline_cli.commands.reviews import OnlyReviewerOption
from wakeline_cli.commands.up import ModelOption
from wakeline_cli.errors import CliError, ExitCode


def review(
    target: Annotated[
        str, typer.Argument(metavar="PATH|URL", help="A git repository or a folder inside one, or a pull request.")
    ],
    base: Annotated[
        str | None, typer.Option(metavar="REV", help="Defaults to the merge base with the default branch.")
    ] = None,
    head: Annotated[str | None, typer.Option(metavar="REV", help="Defaults to HEAD.")] = None,
    working_tree: Annotated[bool, typer.Option("--working-tree", help="Include uncommitted changes.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Read the URL with `GITHUB_TOKEN`, and publish only to the sandbox.")
    ] = False,
    api_url: Annotated[
        str | None,
        typer.Option(parser=options.name, metavar="URL", help="For a dry run: the API that may be sent the token."),
    ] = None,
    reviewer: OnlyReviewerOption = None,
    connection: ConnectionOption = None,
    model: ModelOption = None,
    as_json: JsonOption = False,
) -> None:
    """Review a local change through the sandbox, or a pull request on a connected GitHub.

    A local repository is never changed. The exit code is 0 whenever the review was published, whatever it found.

    Examples: `wakeline review . --working-tree`, `wakeline review https://github.com/acme/billing/pull/7 --dry-run`
    """
    from wakeline_cli.github.addresses import PullAddress
    from wakeline_cli.reviewing.job import review_change
    from wakeline_cli.views.review import report, report_connected

    of_a_path: dict[str, object] = {"--base": base, "--head": head, "--working-tree": working_tree}
    of_a_connection: dict[str, object] = {"--reviewer": reviewer, "--connection": connection}
    if not re.match(r"(?i)https?://", target):
        from wakeline_sandbox.changes import snapshot

        _refuse(of_a_connection | {"--api-url": api_url}, "a local repository")
        change = snapshot(Path(target), base=base, head=head, working_tree=working_tree)
        report(review_change(change, model=model, lose_an_answer=False), as_json=as_json)
    elif dry_run:
        from wakeline_cli.reviewing.download import downloaded

        _refuse(of_a_path | of_a_connection, "a dry run")
        change = downloaded(PullAddress.parse(target), api_url)
        report(review_change(change, model=model, lose_an_answer=False), as_json=as_json)
    else:
        from wakeline_cli.reviewing.connected import review_pull

        _refuse(of_a_path | {"--api-url": api_url}, "a pull request on a connected GitHub")
        outcome = review_pull(PullAddress.parse(target), connection=connection, reviewer=reviewer, model=model)
        report_connected(outcome, as_json=as_json)
        if outcome.failures:
            raise CliError(" ".join(each.message for each in outcome.failures), outcome.failures[0].exit_code)


def _refuse(given: Mapping[str, object], what: str) -> None:
    for option, value in given.items():
        if value not in (None, False):
            raise CliError(f"{option} does not apply to {what}.", ExitCode.BAD_INPUT)
