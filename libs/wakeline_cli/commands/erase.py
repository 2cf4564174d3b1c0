from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wakeline_cli import terminal
from wakeline_cli.command_tree import App
from wakeline_cli.commands.options import JsonOption, TenantOption, YesOption, argument, option
from wakeline_cli.errors import CliError, ExitCode
from wakeline_cli.platform_client import platform_client
from wakeline_cli.terminal import confirm
from wakeline_cli.views import output

if TYPE_CHECKING:
    from wakeline_cli.erasure.erasure_log_file import Erasure
    from wakeline_cli.erasure.stages import Outcome

app = App("Erase a user or a tenant from every service.")

RecordOption = Annotated[
    Path | None,
    typer.Option(
        "--record",
        metavar="FILE",
        envvar="WAKELINE_ERASURE_RECORD",
        help="The record of erasures, which outlives the database. Only a local platform has one by default.",
    ),
]
NotDeployedOption = Annotated[
    list[str] | None, option("SERVICE", "A service that this platform lacks, and so has no address.", "--not-deployed")
]


@app.command()
def user(
    name: Annotated[str, argument("USER", "The user's whole name, as their token has it.")],
    tenant: TenantOption = None,
    record: RecordOption = None,
    not_deployed: NotDeployedOption = None,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Stop a user's agents, and erase their sessions, runs, executions, files, reviews and links.

    Examples: `wakeline erase user author`, `wakeline erase user author --tenant acme --record erasures.jsonl --yes`
    """
    _erase(tenant or "", name, record, not_deployed or [], yes=yes, as_json=as_json)


@app.command()
def tenant(
    name: Annotated[str, argument("TENANT", "Your own tenant or, with a platform token, any.")],
    record: RecordOption = None,
    not_deployed: NotDeployedOption = None,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Erase all of a tenant: its users' data, its settings and its GitHub connections.

    Example: `wakeline erase tenant acme`
    """
    _erase(name, "", record, not_deployed or [], yes=yes, as_json=as_json)


@app.command()
def again(
    record: RecordOption = None,
    not_deployed: NotDeployedOption = None,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Apply each recorded erasure that a restore has undone, or that was interrupted.

    Example: `wakeline erase again --record erasures.jsonl`
    """
    from wakeline_cli.erasure.erasure_log_file import RecordFile
    from wakeline_cli.erasure.stages import ErasureRunner

    absent = not_deployed or []
    with platform_client(runs_work=True) as client:
        runner = ErasureRunner(client, absent)
        recorded = RecordFile.of(runner.platform(), record).latest()
        own = [erasure for erasure in recorded if runner.effective_tenant(erasure.tenant) == erasure.tenant]
        undone = [erasure for erasure in own if not runner.is_finished(erasure)]
        if undone:
            confirm(f"This erases {', '.join(map(str, undone))} for good.", yes=yes)
        outcomes = [runner.run_all(erasure) for erasure in undone]
    if as_json:
        output.print_json({"erasures": [_document(*each, absent) for each in zip(undone, outcomes, strict=True)]})
    else:
        for each in zip(undone, outcomes, strict=True):
            _print(*each, absent)
        output.line(f"{len(undone)} applied again, and {len(own) - len(undone)} still in force.", indent=0)
    if others := len(recorded) - len(own):
        raise CliError(f"The record has {others} of other tenants'. Run this with a platform token.", ExitCode.DENIED)


def _erase(tenant: str, user: str, path: Path | None, absent: list[str], *, yes: bool, as_json: bool) -> None:
    from wakeline_cli.erasure.erasure_log_file import Erasure, RecordFile
    from wakeline_cli.erasure.stages import ErasureRunner

    with platform_client(runs_work=True) as client:
        runner = ErasureRunner(client, absent)
        # A service ignores the tenant that an operator names, and would erase the namesake in their own.
        effective_tenant = runner.effective_tenant(tenant)
        if tenant not in ("", effective_tenant):
            raise CliError(f"Your token is for the tenant {effective_tenant}, not {tenant}.", ExitCode.DENIED)
        record = RecordFile.of(runner.platform(), path)
        erasure = Erasure(record.platform, effective_tenant, user)
        # This finds a name that the services refuse, before it is recorded.
        runner.is_finished(erasure)
        confirm(f"This erases {erasure} from {erasure.platform} for good.", yes=yes)
        record.add(erasure)
        outcome = runner.run_all(erasure)
    if as_json:
        output.print_json(_document(erasure, outcome, absent) | {"record": str(record.path)})
    else:
        _print(erasure, outcome, absent)
        terminal.progress(f"Keep {record.path} apart from your backups. After a restore, run: wakeline erase again")


def _document(erasure: "Erasure", outcome: "Outcome", absent: list[str]) -> dict[str, object]:
    whom = {"platform": erasure.platform, "tenant": erasure.tenant, "user": erasure.user}
    erased = {"rows": outcome.rows, "sandbox_repositories": outcome.sandbox_repositories}
    return {"erasure_id": erasure.erasure_id, **whom, **erased, "not_deployed": absent}


def _print(erasure: "Erasure", outcome: "Outcome", absent: list[str]) -> None:
    erased = {name: f"{rows:,} rows, nothing left" for name, rows in outcome.rows.items()}
    if count := outcome.sandbox_repositories:
        erased["sandbox"] = f"{count:,} {'repository' if count == 1 else 'repositories'}, nothing left"
    output.fields(f"Erased {erasure}", erased | dict.fromkeys(absent, "not deployed"))
