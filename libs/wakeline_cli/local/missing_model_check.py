"""Refuses to start the platform without the model that its unfinished turns need, which would fail them.

The home remembers which model or agents file was last in use, and never a key.
"""

import shlex
from typing import TYPE_CHECKING

from wakeline_cli.command_hints import command, invocation
from wakeline_cli.embedded.binaries import Progress
from wakeline_cli.errors import CliError
from wakeline_cli.host.files import write_private
from wakeline_cli.local.home import Home
from wakeline_cli.local.options import Options, flags
from wakeline_wording.figures import plural

if TYPE_CHECKING:
    from wakeline_chassis.database.provision import RoleUrls

_TENANTS_WITH_WORK = "SELECT DISTINCT tenant_id FROM work WHERE kind IN ('execution', 'replay_execution')"
_UNFINISHED = "SELECT count(*) FROM executions WHERE end_time IS NULL AND idle_deadline IS NULL"


async def check_start(home: Home, options: Options, model: str | None, runtime: "RoleUrls") -> None:
    """Records the model of this start, or refuses a start without a model if turns are unfinished.

    Call it before the runtime starts. `model` is the whole value of `--model`.
    """
    if model or options.agents_file:
        variable = f"WAKELINE_AGENTS_FILE={shlex.quote(str(options.agents_file))} " if options.agents_file else ""
        write_private(home.last_start, variable + command("up", *flags(sandbox=options.sandbox, model=model)))
    elif home.last_start.exists() and (turns := await _count(runtime)):
        raise CliError(
            f"Starting without the last model would fail {plural(turns, 'unfinished turn')}. "
            f"Give up with `{invocation()} up --force`, or go on with `{home.last_start.read_text(encoding='utf-8')}`."
        )
    else:
        home.last_start.unlink(missing_ok=True)


async def report_waiting(progress: Progress, runtime: "RoleUrls") -> None:
    """Tells the user how many unfinished turns a paused platform will not run."""
    if turns := await _count(runtime):
        progress(f"This command does not run the platform's {plural(turns, 'unfinished turn')}. `up` does.")


async def _count(runtime: "RoleUrls") -> int:
    """Counts all tenants' unfinished turns in the database, because starting the runtime would resume them."""
    import asyncpg

    worker = await asyncpg.connect(runtime.worker)
    try:
        tenants = await worker.fetch(_TENANTS_WITH_WORK)
    finally:
        await worker.close()
    server, turns = await asyncpg.connect(runtime.server), 0
    try:
        for (tenant,) in tenants:
            async with server.transaction():
                await server.execute("SELECT set_config('wakeline.tenant', $1, true)", tenant)
                turns += await server.fetchval(_UNFINISHED)
    finally:
        await server.close()
    return turns
