"""Prints log lines. Wakeline's services log JSON, while PostgreSQL and RabbitMQ log plain text."""

import json
import re
from typing import Any

from wakeline_cli import terminal

_STYLES = {"warning": "yellow", "error": "red", "critical": "bold red"}
# RabbitMQ colours its log.
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def document(name: str, line: str) -> dict[str, Any]:
    return {**(_fields(line) or {"message": _COLOUR.sub("", line)}), "service": name}


def show(line: str, *, label: str) -> None:
    fields = _fields(line)
    if fields is None:
        terminal.stdout.print((label, "cyan"), _COLOUR.sub("", line))
        return
    fields.pop("service", None)
    time, level, event = (str(fields.pop(key, "")) for key in ("timestamp", "level", "event"))
    exceptions = fields.pop("exceptions", [])
    rest = "".join(f" {key}={_value(value)}" for key, value in fields.items())
    heading = ((f"{time} ", "dim"), (f"{level:<8}", _STYLES.get(level, "")), (event, "bold"))
    terminal.stdout.print((label, "cyan"), *heading, rest)
    # Only each exception's last frame is shown. `--json` prints every frame.
    for each in exceptions:
        terminal.stdout.print((label, "cyan"), f"    {each['type']}", *(f" at {last}" for last in each["frames"][-1:]))


def _fields(line: str) -> dict[str, Any] | None:
    try:
        fields = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return fields if isinstance(fields, dict) and "event" in fields else None


def _value(value: object) -> str:
    return value if isinstance(value, str) and re.fullmatch(r"\S+", value) else json.dumps(value, ensure_ascii=False)
