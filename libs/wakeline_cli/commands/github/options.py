"""Options that the commands for GitHub share."""

import re
from typing import Annotated

import typer

from wakeline_cli.commands.options import option
from wakeline_cli.errors import BadInput

DEFAULT_PROFILE = "reviewer"


def github_id(value: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,17}", value):
        raise typer.BadParameter("expected the number that GitHub shows as the id")
    return int(value)


ConnectionOption = Annotated[str | None, option("NAME", "Which connection, if there are several.", "--connection")]
ReviewerOption = Annotated[str | None, option("NAME", "Which reviewer, if there are several.", "--reviewer")]
ConnectionFilter = Annotated[str | None, option("NAME", "Filter by connection.", "--connection")]
ReviewerFilter = Annotated[str | None, option("NAME", "Only this reviewer.", "--reviewer")]
ProfileOption = Annotated[
    str | None, option("NAME", f"The runtime's agent profile. Defaults to {DEFAULT_PROFILE}.", "--profile")
]
OutsideAgentOption = Annotated[bool, typer.Option("--outside-agent", help="Leave the tasks to an agent of your own.")]


def agent_profile(profile: str | None, outside_agent: bool) -> str:
    if profile and outside_agent:
        raise BadInput("--profile and --outside-agent each say who reviews. Give one of them.")
    return "" if outside_agent else profile or DEFAULT_PROFILE
