"""Options that the commands for GitHub share."""

import re
from typing import Annotated

import typer

from wakeline_cli.errors import CliError, ExitCode

DEFAULT_PROFILE = "reviewer"


def name(value: str) -> str:
    """An unset shell variable must not quietly mean "the default" or "all"."""
    if not value or not value.isprintable():
        raise typer.BadParameter("expected a name, in printable UTF-8")
    return value


def github_id(value: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,17}", value):
        raise typer.BadParameter("expected the number that GitHub shows as the id")
    return int(value)


ConnectionOption = Annotated[
    str | None, typer.Option("--connection", parser=name, metavar="NAME", help="Needed if there are several.")
]
ReviewerOption = Annotated[
    str | None, typer.Option("--reviewer", parser=name, metavar="NAME", help="Needed if there are several.")
]
ConnectionFilter = Annotated[
    str | None, typer.Option("--connection", parser=name, metavar="NAME", help="Only this connection's.")
]
TaskFilter = Annotated[str | None, typer.Option("--task", parser=name, metavar="TASK", help="Only this task's.")]
LimitOption = Annotated[int, typer.Option(min=1, max=1_000_000, help="How many to list.")]
ProfileOption = Annotated[
    str | None,
    typer.Option("--profile", parser=name, metavar="NAME", help="The runtime's agent profile. Defaults to `reviewer`."),
]
OutsideAgentOption = Annotated[bool, typer.Option("--outside-agent", help="Leave the tasks to an agent of your own.")]


def agent_profile(profile: str | None, outside_agent: bool) -> str:
    if profile and outside_agent:
        raise CliError("--profile and --outside-agent each say who reviews. Give one of them.", ExitCode.BAD_INPUT)
    return "" if outside_agent else profile or DEFAULT_PROFILE
