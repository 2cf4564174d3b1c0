"""`wakeline ci`: the steps of the GitHub Action."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from wakeline_cli import terminal
from wakeline_cli.command_tree import App
from wakeline_cli.commands.options import JsonOption, option
from wakeline_cli.commands.review import FailOnOption
from wakeline_cli.commands.up import ModelOption

app = App("Review from a GitHub Actions job, with no server and no App.")


@app.command()
def download(as_json: JsonOption = False) -> None:
    """Download PostgreSQL and RabbitMQ unless this machine has them, so that a job can cache them.

    Example: `wakeline ci download`
    """
    import asyncio

    from wakeline_cli.local.download_servers import download_servers

    asyncio.run(download_servers(terminal.progress))
    if as_json:
        terminal.print_json({})


@app.command()
def review(
    model: ModelOption = None,
    fail_on: FailOnOption = None,
    reviewer: Annotated[str, option("NAME", "The name in the check and the summary.")] = "review",
    policy: Annotated[str | None, option("TOML", "The policy's text. No file is read.")] = None,
    forks: Annotated[
        Literal["members", "anyone"], typer.Option(help="Whose forks `pull_request_target` reviews without a re-run.")
    ] = "members",
    output_folder: Annotated[
        Path, typer.Option(metavar="FOLDER", help="Where the run's record and the SARIF file go.")
    ] = Path(),
    as_json: JsonOption = False,
) -> None:
    """Review the pull request of this job's event, and publish with `GITHUB_TOKEN`.

    It reads the pull request through GitHub's API, and never from a checkout. `MODEL_API_KEY` may hold the model's key.

    Example: `wakeline ci review --model openai:gpt-6.2-sol --fail-on error`
    """
    from wakeline_cli.ci.job import Job
    from wakeline_cli.ci.report import review_and_report
    from wakeline_cli.ci.settings import Settings, parse_policy, pass_key_to_provider
    from wakeline_cli.review.results import severity_named

    job, severity = Job.read(), severity_named(fail_on)
    pass_key_to_provider(model)
    settings = Settings(
        model, reviewer, parse_policy(policy or "", severity), severity, forks == "anyone", output_folder.absolute()
    )
    output_folder.mkdir(parents=True, exist_ok=True)
    review_and_report(job, settings, as_json=as_json)
