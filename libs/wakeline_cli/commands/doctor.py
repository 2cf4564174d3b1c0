from collections.abc import Iterator
from itertools import chain
from typing import Annotated

import wakeline
from wakeline_chassis.services import SERVICES
from wakeline_cli import terminal
from wakeline_cli.commands.options import JsonOption, option
from wakeline_cli.doctor.check_result import Finding
from wakeline_cli.errors import CliError
from wakeline_cli.platform_client import platform_client, remote_services


def doctor(
    profile: Annotated[
        str | None, option("NAME", "Also have this agent profile make one real tool call, which its provider bills.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Check each thing that Wakeline depends on, and say how to fix it.

    It checks the platform that the settings name, or else the one on this machine. It exits with 1 if a check fails.

    Examples: `wakeline doctor`, `wakeline doctor --profile reviewer`
    """
    found = []
    with terminal.spinner("Checking"):
        for finding in chain(_findings(), _tool_call(profile) if profile else ()):
            found.append(finding)
            if not as_json:
                finding.show()
    failed = [each.name for each in found if each.status == "failed"]
    if as_json:
        terminal.print_json({"healthy": not failed, "checks": [each.to_json() for each in found]})
    if failed:
        raise CliError(f"These checks failed: {', '.join(dict.fromkeys(failed))}.")


def _findings() -> Iterator["Finding"]:
    from wakeline_cli.doctor import service_checks

    names, is_local = list(SERVICES), not remote_services()
    if is_local:
        from wakeline_cli.doctor import machine_checks
        from wakeline_cli.local.home import Home
        from wakeline_cli.local.status import read_status

        home = Home.current()
        status = read_status(home)
        yield from machine_checks.findings(home, status)
        names = [name for name, part in status.services.items() if part.healthy and name in SERVICES]
    if not names:
        return
    try:
        with wakeline.Client() as client:
            yield from service_checks.findings(client, names, is_local=is_local)
    except wakeline.ConfigurationError as error:
        yield Finding.failed("settings", "The services cannot be called.", str(error))


def _tool_call(profile: str) -> Iterator["Finding"]:
    """Runs the tool call check. Unlike the other checks, it starts the local platform if necessary."""
    from wakeline_cli.doctor import tool_call_check

    try:
        with platform_client(create=True, runs_work=True) as client:
            yield from tool_call_check.findings(client, profile)
    except (CliError, wakeline.WakelineError) as error:
        yield Finding.failed("tool call", str(error), "Fix that error, and any failure above.")
