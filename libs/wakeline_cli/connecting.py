"""A client for the commands that read recorded data."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import wakeline
from wakeline.services import SERVICES
from wakeline_cli.errors import CliError, ExitCode
from wakeline_cli.invocation import invocation
from wakeline_cli.local.home import Home
from wakeline_cli.local.lifecycle import running_platform
from wakeline_cli.local.status import live_supervisor


@contextmanager
def platform_client(*, create: bool = False) -> Iterator[wakeline.Client]:
    """For the platform that the settings name, or else the local one, which is started if need be.

    Only a command that writes may `create` a local platform where there is none.
    """
    if any(os.environ.get(service.address_variable) for service in SERVICES.values()):
        with wakeline.Client() as client:
            yield client
        return
    home = Home.current()
    if not (create or home.exists()):
        raise CliError(f"Nothing has run in {home.root} yet. Try: {invocation()} demo", ExitCode.NOT_FOUND)
    # A review that was interrupted goes on when the platform starts, and would fail without its sandbox.
    with_sandbox = home.sandbox.exists() and not live_supervisor(home)
    with running_platform(sandbox=with_sandbox, model=None), wakeline.Client(home=home.root) as client:
        yield client
