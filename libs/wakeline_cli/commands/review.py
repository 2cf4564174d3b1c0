from pathlib import Path
from typing import Annotated

import typer

from wakeline_cli.commands.options import JsonOption
from wakeline_cli.commands.up import ModelOption


def review(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A git repository, or a folder inside one.")],
    base: Annotated[
        str | None, typer.Option(metavar="REV", help="Defaults to the merge base with the default branch.")
    ] = None,
    head: Annotated[str | None, typer.Option(metavar="REV", help="Defaults to HEAD.")] = None,
    working_tree: Annotated[bool, typer.Option("--working-tree", help="Include uncommitted changes.")] = False,
    model: ModelOption = None,
    as_json: JsonOption = False,
) -> None:
    """Review a change in a local repository, through the sandbox. The repository is never changed.

    The exit code is 0 whenever the review was published, whatever it found.
    """
    from wakeline_cli.reviewing.job import review_change
    from wakeline_cli.views.review import report
    from wakeline_sandbox.changes import snapshot

    change = snapshot(path, base=base, head=head, working_tree=working_tree)
    report(review_change(change, model=model, lose_an_answer=False), as_json=as_json)
