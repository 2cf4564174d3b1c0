"""Arguments and options that several commands share."""

from collections.abc import Sequence
from typing import Annotated, Any

import typer

from wakeline_chassis.services import SERVICES
from wakeline_cli.errors import BadInput

DEFAULT_LIMIT = 20


def text(value: str) -> str:
    """Rejects invalid UTF-8 and empty text, so that an unset shell variable cannot silently disable a filter."""
    if not value or any("\ud800" <= character <= "\udfff" for character in value):
        raise typer.BadParameter("expected UTF-8 text that is not empty")
    return value


def argument(metavar: str, meaning: str, **more: Any) -> Any:
    return typer.Argument(parser=text, metavar=metavar, help=meaning, **more)


def option(metavar: str, meaning: str, *names: str, **more: Any) -> Any:
    return typer.Option(*names, parser=text, metavar=metavar, help=meaning, **more)


def id_argument(noun: str) -> Any:
    return argument(noun.upper(), f"The {noun}'s id, or a prefix of it.")


def status_option() -> Any:
    return typer.Option("--status", help="Filter by status.")


JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
JsonLinesOption = Annotated[bool, typer.Option("--json", help="Print JSON, one object to a line.")]
AlwaysJsonOption = Annotated[bool, typer.Option("--json", help="Changes nothing, because this always prints JSON.")]
CsvOption = Annotated[bool, typer.Option("--csv", help="Print CSV that is safe to open in a spreadsheet.")]
FullOption = Annotated[bool, typer.Option("--full", help="Print long texts whole.")]
YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
LimitOption = Annotated[int, typer.Option("--limit", "-n", min=1, max=100_000, metavar="N", help="How many to list.")]

RunArgument = Annotated[str, id_argument("run")]
ExecutionArgument = Annotated[str, id_argument("execution")]
OwnerFilter = Annotated[str | None, option("USER", "Filter by owner.", "--owner", "--user")]
AgentFilter = Annotated[str | None, option("NAME", "Filter by agent.", "--agent")]
ModelFilter = Annotated[str | None, option("NAME", "Filter by model.", "--model")]
SessionFilter = Annotated[str | None, option("SESSION", "Filter by session.", "--session")]
TaskFilter = Annotated[str | None, option("TASK", "Filter by task.", "--task")]
PullRequestFilter = Annotated[
    str | None, option("PULL", "Only those about this URL, `name#number` or repository.", "--pull-request")
]
LabelFilter = Annotated[list[str] | None, option("KEY=VALUE", "Only those with this label.", "--label")]
ServiceFilter = Annotated[
    list[str] | None,
    option("NAME", f"Only this one, of {', '.join(SERVICES)}.", "--service", autocompletion=lambda: list(SERVICES)),
]
TenantOption = Annotated[
    str | None, option("NAME", "With a platform token, the tenant to act in.", "--tenant", envvar="WAKELINE_TENANT")
]


def pairs(name: str, given: Sequence[str] | None, *, empty: bool = False) -> dict[str, str]:
    """Parses repeated KEY=VALUE options. With `empty`, a value may be empty."""
    found: dict[str, str] = {}
    for each in given or ():
        key, equals, value = each.partition("=")
        if not (key and equals and (value or empty)) or found.setdefault(key, value) != value:
            raise BadInput(f"{name} takes KEY=VALUE, with one value for a key, not {each}.")
    return found


def status_enum_name(kind: str, word: str | None) -> Any:
    """Returns a status word's protobuf enum name. Messages accept names, although the stubs' types omit that."""
    return f"{kind}_STATUS_{(word or 'unspecified').upper()}"


def check_one_format(*, as_json: bool, as_csv: bool) -> None:
    if as_json and as_csv:
        raise BadInput("Give either --json or --csv.")
