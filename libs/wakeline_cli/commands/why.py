from typing import Annotated

import typer

from wakeline_cli.commands.options import JsonOption, RunArgument


def why(
    run_id: RunArgument,
    full: Annotated[bool, typer.Option("--full", help="Print every message and tool result in full.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Show what a run was asked, read and concluded, what it cost, and what it published."""
    from wakeline_cli.connecting import platform_client
    from wakeline_cli.records import story_of
    from wakeline_cli.views import page
    from wakeline_cli.views.why import document, show

    with platform_client() as client:
        story = story_of(client, run_id, full=full)
    if as_json:
        page.print_json(document(story))
    else:
        show(story, full=full)
