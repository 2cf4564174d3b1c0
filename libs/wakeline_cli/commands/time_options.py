"""Parses the time and duration values of options such as `--since` and `--until`."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

from wakeline_cli.commands.options import option
from wakeline_cli.errors import BadInput

SinceFilter = Annotated[
    str | None, option("TIME", "Only those begun since 2026-03-01, 2026-03-01T09:30 (in UTC) or 12h ago.", "--since")
]
UntilFilter = Annotated[str | None, option("TIME", "Only those started by this time.", "--until")]

_SPAN = re.compile(r"([0-9]{1,8})(s|min|m|h|d|w)")
_UNITS = {"s": "seconds", "m": "minutes", "min": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def parse_duration(text: str) -> timedelta | None:
    """Parses a duration such as 90s, 15min, 15m, 12h, 30d or 2w. Returns None for any other text."""
    found = _SPAN.fullmatch(text)
    return timedelta(**{_UNITS[found[2]]: int(found[1])}) if found else None


def parse_time(name: str, text: str | None, *, end_of_day: bool = False) -> datetime | None:
    """Parses a time or an age. UTC is the default zone. With `end_of_day`, a bare date means that day's end."""
    if text is None:
        return None
    text = text.strip()
    try:
        if (ago := parse_duration(text)) is not None:
            time = datetime.now(UTC) - ago
        else:
            # As a table prints it, too.
            time = datetime.fromisoformat(text.removesuffix(" UTC"))
            if end_of_day and len(text) <= len("2026-03-01"):
                time = datetime.combine(time, datetime.max.time())
        return max(_EPOCH, time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC))
    except (ValueError, OverflowError):
        examples = "a day such as 2026-03-01, a time such as 2026-03-01T09:30, or an age such as 12h or 7d"
        raise BadInput(f"{name} takes {examples}, not {text}.") from None


def time_range(since: str | None, until: str | None, prefix: str = "") -> dict[str, Any]:
    """Returns `--since` and `--until` as the `start_time` and `end_time` fields of a list request.

    With the prefix `active`, the options are `--active-since` and so on, and the fields `active_start_time`.
    """
    flag, field = (f"--{prefix}-", f"{prefix}_") if prefix else ("--", "")
    return {
        f"{field}start_time": parse_time(f"{flag}since", since),
        f"{field}end_time": parse_time(f"{flag}until", until, end_of_day=True),
    }
