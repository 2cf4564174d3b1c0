"""Decides whether a job reviews its pull request, and runs that review on a platform that ends with the job."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import wakeline
from wakeline.publisher.v1 import admin_pb2
from wakeline.publisher.v1.connection_pb2 import AppCredentials, CiJob, Connection, ConnectionSettings, Reviewer
from wakeline.publisher.v1.service_pb2 import GetTaskRequest
from wakeline.trajectory.v1.run_pb2 import Run
from wakeline_cli.ci import pull_request_state
from wakeline_cli.ci.job import Job, PullEvent
from wakeline_cli.ci.pull_request_state import EarlierReview
from wakeline_cli.ci.settings import Settings
from wakeline_cli.errors import BadInput, CliError, ExitCode
from wakeline_cli.explanations import explain_run
from wakeline_cli.github import tasks
from wakeline_cli.local.home import Home
from wakeline_cli.local.lifecycle import running_platform
from wakeline_cli.local.model_option import Provider
from wakeline_cli.local.options import Options
from wakeline_cli.local.status import live_supervisor
from wakeline_cli.review.cancellation import cancel_on_interrupt
from wakeline_cli.review.github_reader import Api, Reader
from wakeline_cli.review.github_review import check_profiles
from wakeline_cli.review.results import ReviewResult
from wakeline_cli.review.sandbox_connection import PROFILE
from wakeline_cli.review.task_polling import follow_publication, follow_task
from wakeline_cli.transcripts import run_record

_RECORD_FILE = "wakeline-record.jsonl"
# A shorter value, such as a header's, is no secret, and replacing it would damage the record.
_MIN_SECRET_LENGTH = 12
_STALE = "A newer commit has replaced this one, and gets a job of its own."
_STRANGER = (
    "The author is not a member or a collaborator, and a stranger must not be able to spend the model's budget."
    " A maintainer can re-run this job to review the commit."
)
_NO_SECRETS = {
    "fork": "GitHub gives a fork's pull request no secrets, so the job has no key for the model."
    " To review forks, run the workflow on pull_request_target: the action never runs a pull request's code.",
    "dependabot": "GitHub gives Dependabot's jobs only Dependabot's secrets, so the job has no key for the model."
    " To review its pull requests, add the key there under the same name.",
}


class Skipped(Exception):
    """The commit is not reviewed, for a reason that is nobody's mistake. The message says which."""


@dataclass
class JobReview:
    result: ReviewResult | None = None
    failure: CliError | None = None
    """Why the review was not made or not published. There may be a result all the same."""
    earlier: EarlierReview | None = None
    """Set if the result is one that an earlier job made."""
    finished_posting: bool = False
    """Whether this job posted what that one had not."""
    missing_permissions: list[str] = field(default_factory=list)
    run_id: str = ""
    run: Run | None = None
    """The run, with its children's usage."""
    record: Path | None = None


def review_commit(job: Job, event: PullEvent, settings: Settings) -> JobReview:
    """Returns the commit's review, making one only if no job has. Raises `Skipped` if there is to be none."""
    github = Reader(Api(job.api_url, is_trusted=True), event.address)
    pull = pull_request_state.current_pull(github, event)
    review = JobReview(earlier=pull_request_state.earlier_review(github, event, pull.base_ref, settings.reviewer))
    if earlier := review.earlier:
        findings = earlier.assessment.findings
        urls = {finding.key: finding.permalink for finding in findings}
        review.result = ReviewResult(settings.reviewer, earlier.assessment, findings, urls)
        if earlier.is_posted or pull.head_sha != event.head_sha or not pull.is_open:
            return review
    if pull.head_sha != event.head_sha:
        raise Skipped(_STALE)
    if not pull.is_open:
        raise Skipped("The pull request is closed.")
    if job.is_strangers_request and not settings.reviews_strangers:
        raise Skipped(_STRANGER)
    keys = _model_keys(job, settings.model)

    review.missing_permissions = pull_request_state.missing_permissions(github, event)
    connected = CiJob(
        repository=job.repository,
        number=event.address.number,
        head_sha=event.head_sha,
        base_ref=pull.base_ref,
        url=job.url,
        read_only=bool(review.missing_permissions),
    )
    os.environ["WAKELINE_GITHUB_API_URLS"] = json.dumps([job.api_url])
    with (
        running_platform(sandbox=False, model=settings.model) as platform,
        wakeline.Client(home=platform.home) as client,
        _connection(client, job, connected, settings) as connection,
    ):
        _run(client, connection, event, settings, review)
        if review.run_id:
            _collect(client, settings, [job.token, *keys], review)
    if review.failure and review.failure.exit_code == ExitCode.DENIED and job.restriction and not keys:
        raise Skipped(_NO_SECRETS[job.restriction])
    return review


def _model_keys(job: Job, model: str | None) -> list[str]:
    """Returns the secrets that the platform's agents will be given, and fails early if the model lacks its key."""
    if model is None:
        options = Options.read(sandbox=False, model=None)
        if not (options.agents_file or live_supervisor(Home.current())):
            raise BadInput("No model was named. Give one, such as openai:NAME, or set WAKELINE_AGENTS_FILE.")
        return [key for name in options.key_variables if (key := os.environ.get(name))]
    try:
        return list(Provider.read(model).secrets.values())
    except BadInput as error:
        if job.restriction:
            raise Skipped(_NO_SECRETS[job.restriction]) from None
        raise BadInput(f"{error.message} The action takes the key as api-key. Check that its secret exists.") from None


@contextmanager
def _connection(client: wakeline.Client, job: Job, connected: CiJob, settings: Settings) -> Iterator[Connection]:
    """Connects the platform to GitHub with the job's token, and erases the token from it afterwards."""
    reviewer = Reviewer(name=settings.reviewer, agent_profile=PROFILE, policy=settings.policy)
    request = admin_pb2.CreateConnectionRequest(
        connection_id=f"job-{uuid.uuid4().hex}",
        settings=ConnectionSettings(api_url=job.api_url, job=connected, reviewers=[reviewer]),
        credentials=AppCredentials(job_token=job.token),
    )
    try:
        connection = client.github_admin.CreateConnection(request).connection
    except wakeline.InvalidArgument as error:
        raise BadInput(error.message.replace("settings.reviewers[0].", "The reviewer's ")) from None
    try:
        check_profiles(client, connection, None)
        yield connection
    finally:
        with suppress(wakeline.WakelineError):
            client.github_admin.DeleteConnection(admin_pb2.DeleteConnectionRequest(connection_id=request.connection_id))


def _run(
    client: wakeline.Client, connection: Connection, event: PullEvent, settings: Settings, into: JobReview
) -> None:
    try:
        (task,) = tasks.request(client, event.address, connection.connection_id, settings.reviewer)
    except wakeline.FailedPrecondition as error:
        raise (Skipped(_STALE) if error.reason == "STALE_HEAD" else error) from None
    with cancel_on_interrupt(client, lambda: [task.task_id]):
        try:
            if task.publication_id:
                follow_publication(client, task.task_id)
                into.finished_posting = not into.missing_permissions
            else:
                follow_task(client, task.task_id)
        except CliError as failure:
            # The command that the message suggests needs this platform, which is about to go.
            into.failure = CliError(failure.message.partition(" See: ")[0], failure.exit_code)
    task = client.publisher.GetTask(GetTaskRequest(task_id=task.task_id)).task
    if task.reason == "stale_head":
        raise Skipped(_STALE)
    into.run_id = task.run_id


def _collect(client: wakeline.Client, settings: Settings, secrets: list[str], into: JobReview) -> None:
    """Reads the run's review and cost, and saves its record. A failed run has a record too."""
    try:
        explanation = explain_run(client, into.run_id, steps=False)
    except wakeline.NotFound:
        return
    if explanation.review:
        into.result = ReviewResult.of(settings.reviewer, explanation.review, settings.fail_on, links=True)
    into.run = explanation.run_with_children
    into.record = settings.output_folder / _RECORD_FILE
    with into.record.open("w", encoding="ascii") as file:
        file.writelines(run_record.lines(client, into.run_id, redact=partial(_redacted, secrets)))


def _redacted(secrets: list[str], text: str) -> str:
    """No model is sent a secret, but a provider's error may quote one, and the runner masks only its log."""
    for secret in (each for each in secrets if len(each) >= _MIN_SECRET_LENGTH):
        text = text.replace(secret, "[redacted]")
    return text
