import signal
from contextlib import suppress
from typing import Annotated

import typer

from wakeline_cli import terminal
from wakeline_cli.command_hints import invocation
from wakeline_cli.commands.options import option
from wakeline_cli.commands.status import StatusJsonOption

ModelOption = Annotated[
    str | None,
    option(
        "PROVIDER:NAME",
        "Use a real model, of openai, anthropic, gemini, openrouter, azure, deepseek, xai or ollama. It reads that"
        " provider's usual variables, such as `OPENAI_API_KEY` and `OPENAI_BASE_URL`. Settings follow commas:"
        " `openai:NAME,api=responses,context_tokens=32768`.",
    ),
]


def up(
    detach: Annotated[bool, typer.Option("--detach", "-d", help="Return once it is ready.")] = False,
    sandbox: Annotated[
        bool, typer.Option("--sandbox", help="Also run a simulated GitHub and a stand-in model.")
    ] = False,
    model: ModelOption = None,
    force: Annotated[
        bool, typer.Option("--force", help="Start without the model that unfinished turns need, which fails them.")
    ] = False,
    as_json: StatusJsonOption = False,
) -> None:
    """Start PostgreSQL, RabbitMQ and every service, on loopback.

    Data and logs go in `$WAKELINE_HOME`. To use servers that you already run, set `WAKELINE_POSTGRES_URL`
    or `WAKELINE_RABBITMQ_URL`.

    Examples: `wakeline up --detach --sandbox`, `wakeline up --model openai:gpt-6.2-sol`
    """
    from wakeline_cli.local.home import Home
    from wakeline_cli.local.lifecycle import lease
    from wakeline_cli.views.platform_status import show

    # A shell starts a background job with SIGINT ignored, and this one must still stop when told to.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if force:
        Home.current().last_start.unlink(missing_ok=True)
    with lease(Home.current(), sandbox=sandbox, model=model) as platform:
        ready = platform.wait_until_healthy()
        # Before anything is printed, because a closed pipe ends the command.
        if detach or not platform.started_here:
            platform.keep_running()
        if as_json:
            terminal.print_json(ready.model_dump(mode="json"))
        else:
            show(ready)
        if detach or not platform.started_here:
            state = "running" if platform.started_here else "already running"
            terminal.stderr.print(f"Wakeline is {state}. Stop it with: {invocation()} down")
            return
        with suppress(KeyboardInterrupt):
            terminal.stderr.print("Wakeline is running. Press Ctrl-C to stop it.")
            platform.wait_until_stopped()
        platform.stop()
