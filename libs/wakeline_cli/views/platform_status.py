"""Prints the local platform's status, without passwords."""

from wakeline_cli import terminal
from wakeline_cli.local.options import STAND_IN
from wakeline_cli.local.status import PlatformStatus, ServiceStatus
from wakeline_cli.url_variables import without_credentials


def show(status: PlatformStatus) -> None:
    for name, part in status.parts.items():
        if isinstance(part, ServiceStatus):
            address = f"grpc {part.grpc}  {part.http}" if part.grpc else part.http
        else:
            address = without_credentials(part.url)
        state = ("ready", "green") if part.healthy else ("not ready", "yellow") if part.pid else ("down", "red")
        _row(name, (f"{state[0]:<11}", state[1]), f"{f'pid {part.pid}' if part.pid else '':<13}", address)
    if status.model:
        _row("model", f"{STAND_IN} (simulated)" if status.model == STAND_IN else status.model)
    _row("home", str(status.home))


def _row(name: str, *value: terminal.Piece) -> None:
    terminal.stdout.print((f"{name:<18}", "bold"), *value)
