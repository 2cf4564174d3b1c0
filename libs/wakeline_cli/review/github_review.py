"""Requests reviews of a pull request on a connected GitHub, without a webhook, and waits for them."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field

import wakeline
from wakeline.publisher.v1.connection_pb2 import Connection
from wakeline.publisher.v1.service_pb2 import GetPublicationResponse
from wakeline.publisher.v1.task_pb2 import Task
from wakeline.runtime.v1.service_pb2 import ListProfilesRequest
from wakeline.trajectory.v1.run_pb2 import Run
from wakeline_cli import terminal
from wakeline_cli.command_hints import invocation
from wakeline_cli.errors import BadInput, CliError, ExitCode
from wakeline_cli.explanations import submitted_review
from wakeline_cli.github import tasks
from wakeline_cli.github.pull_request_address import PullAddress, is_loopback
from wakeline_cli.local.home import Home
from wakeline_cli.local.lifecycle import running_platform
from wakeline_cli.local.status import live_supervisor
from wakeline_cli.platform_client import platform_client, remote_services
from wakeline_cli.review.cancellation import cancel_on_interrupt
from wakeline_cli.review.task_polling import follow_task


@dataclass(frozen=True, slots=True)
class Finished:
    task: Task
    run: Run
    review: GetPublicationResponse


@dataclass(frozen=True, slots=True)
class Outcome:
    pull: PullAddress
    finished: list[Finished] = field(default_factory=list)
    left_open: list[Task] = field(default_factory=list)
    """Tasks for outside agents. The command does not wait for them, as those agents choose when to start."""
    failures: list[CliError] = field(default_factory=list)


def review_pull(pull: PullAddress, *, connection: str | None, reviewer: str | None, model: str | None) -> Outcome:
    """Requests reviews and waits for each. Failures are collected, so that one does not hide other reviews."""
    outcome = Outcome(pull)
    with _client(model) as client:
        if found := tasks.connection_for(client, pull, connection):
            check_profiles(client, found, reviewer)
        opened = tasks.request(client, pull, found.connection_id if found else connection, reviewer)
        outcome.left_open.extend(task for task in opened if not task.agent_profile)
        ours = [task for task in opened if task.agent_profile]
        with cancel_on_interrupt(client, lambda: [task.task_id for task in ours]):
            for task in opened:
                terminal.progress(f"Opened task {task.task_id} on {pull} at {task.head_sha[:7]}, for {task.reviewer}")
            for task in ours:
                try:
                    run = follow_task(client, task.task_id)
                except CliError as failure:
                    outcome.failures.append(failure)
                else:
                    outcome.finished.append(Finished(task, run, submitted_review(client, run.run_id)))
    return outcome


@contextmanager
def _client(model: str | None) -> Iterator[wakeline.Client]:
    home = Home.current()
    if remote_services():
        if model is not None:
            raise BadInput("--model does not apply to a remote platform, whose profiles choose.")
    elif not home.exists():
        raise CliError(
            f"GitHub is not connected. Add --dry-run to review without an App, or see: {invocation()} github --help",
            ExitCode.NOT_FOUND,
        )
    sandbox = home.sandbox.exists() and not live_supervisor(home)
    with (
        running_platform(sandbox=sandbox, model=model) if model else nullcontext(),
        platform_client(runs_work=True) as client,
    ):
        yield client


def check_profiles(client: wakeline.Client, connection: Connection, reviewer: str | None) -> None:
    """Rejects a missing or simulated profile up front, so that no failed or fake review reaches real GitHub."""
    asked = [each for each in connection.settings.reviewers if each.agent_profile and reviewer in (None, each.name)]
    listed = client.runtime.ListProfiles(ListProfilesRequest()).profiles if asked else ()
    profiles = {profile.name: profile for profile in listed}
    fix = "Give a model with --model, or a profile in WAKELINE_AGENTS_FILE."
    for name in (each.agent_profile for each in asked):
        if name not in profiles:
            raise CliError(f"The platform has no agent profile named {name}. {fix}")
        if profiles[name].simulated and not is_loopback(connection.settings.api_url):
            raise CliError(f"The profile {name} is the stand-in model, which is only for the sandbox. {fix}")
