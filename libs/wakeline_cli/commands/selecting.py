"""The options by which `runs` and `usage` choose runs, and what to print them as."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated

import typer

from wakeline_cli.errors import CliError, ExitCode

AgentOption = Annotated[str, typer.Option(help="Only this agent's.", show_default=False)]
ModelOption = Annotated[str, typer.Option(help="Only this model's.", show_default=False)]
OwnerOption = Annotated[str, typer.Option("--owner", "--user", help="Only this user's.", show_default=False)]
CsvOption = Annotated[bool, typer.Option("--csv", help="Print CSV that is safe to open in a spreadsheet.")]

_AGO = re.compile(r"([0-9]{1,5})([mhdw])")
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def moment(option: str, text: str, *, closing: bool = False) -> datetime | None:
    """In UTC, unless it says otherwise. With `closing`, a bare day means its end, so that the day is included."""
    if not (text := text.strip()):
        return None
    try:
        if ago := _AGO.fullmatch(text):
            time = datetime.now(UTC) - timedelta(**{_UNITS[ago[2]]: int(ago[1])})
        else:
            time = datetime.fromisoformat(text)
            if closing and len(text) <= len("2026-03-01"):
                time = datetime.combine(time, datetime.max.time())
        return max(_EPOCH, time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC))
    except (ValueError, OverflowError):
        examples = "a day such as 2026-03-01, a time such as 2026-03-01T09:30, or an age such as 12h or 7d"
        raise CliError(f"{option} takes {examples}, not {text}.", ExitCode.BAD_INPUT) from None


def check_one_format(*, as_json: bool, as_csv: bool) -> None:
    if as_json and as_csv:
        raise CliError("Give either --json or --csv.", ExitCode.BAD_INPUT)
