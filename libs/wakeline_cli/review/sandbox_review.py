"""Reviews a change by opening a pull request on the sandbox GitHub, and collects the published result."""

import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

import wakeline
from wakeline.publisher.v1.assessment_pb2 import Assessment
from wakeline.publisher.v1.service_pb2 import GetPublicationResponse
from wakeline.runtime.v1.service_pb2 import ListProfilesRequest
from wakeline.trajectory.v1.run_pb2 import Run
from wakeline_cli import terminal
from wakeline_cli.errors import BadInput, CliError, ExitCode
from wakeline_cli.explanations import submitted_review
from wakeline_cli.local.lifecycle import running_platform
from wakeline_cli.review.cancellation import cancel_on_interrupt
from wakeline_cli.review.pull_request_download import DownloadedChange
from wakeline_cli.review.sandbox_connection import PROFILE, connect
from wakeline_cli.review.task_polling import delivery_task_ids, follow_delivery
from wakeline_sandbox.changes import Change, ChangeError
from wakeline_sandbox.client import Effect, Exchange, Fault, Published, PullRequest, SandboxClient, SandboxError
from wakeline_wording.figures import plural


@dataclass(frozen=True, slots=True)
class SandboxReview:
    pull: PullRequest
    run: Run
    review: GetPublicationResponse
    published: Published
    requests: Sequence[Exchange]
    left_out: Sequence[str]

    @property
    def assessment(self) -> Assessment:
        return self.review.assessment


def review_change(
    snapshot: AbstractContextManager[Change], *, model: str | None, lose_a_response: bool
) -> SandboxReview:
    """Reviews a change in the sandbox. The snapshot comes first, so a bad path fails before anything starts."""
    with as_cli_errors(), snapshot as change, sandbox_clients(model) as (client, sandbox):
        return review_in_sandbox(client, sandbox, change, lose_a_response=lose_a_response)


@contextmanager
def sandbox_clients(model: str | None) -> Iterator[tuple[wakeline.Client, SandboxClient]]:
    """Gives clients for the local platform and its sandbox, which keep running until the block ends."""
    with running_platform(sandbox=True, model=model) as platform:
        assert platform.sandbox is not None  # noqa: S101
        with wakeline.Client(home=platform.home) as client, SandboxClient(platform.sandbox.url) as sandbox:
            yield client, sandbox


@contextmanager
def as_cli_errors() -> Iterator[None]:
    """Raises a `CliError` for a change that cannot be read, and for a sandbox that fails."""
    try:
        yield
    except ChangeError as error:
        raise BadInput(str(error)) from None
    except SandboxError as error:
        raise CliError(str(error), ExitCode.UNAVAILABLE) from None


def review_in_sandbox(
    client: wakeline.Client, sandbox: SandboxClient, change: Change, *, lose_a_response: bool = False
) -> SandboxReview:
    for path in change.left_out:
        terminal.warning(f"Left out {path!r}, because it may hold credentials.")
    installation_id = connect(client, sandbox)
    profile = next((p for p in client.runtime.ListProfiles(ListProfilesRequest()).profiles if p.name == PROFILE), None)
    if profile is None:
        raise CliError(f"The platform has no agent profile named {PROFILE}. Add one to WAKELINE_AGENTS_FILE.")
    with terminal.spinner("Copying the change to the sandbox"):
        body, remarks = (change.description, change.remarks) if isinstance(change, DownloadedChange) else (None, ())
        pull = sandbox.open_pull_request(change, installation_id=installation_id, body=body, deliver=False)
        for remark in remarks:
            sandbox.comment(pull, remark.text, remark.author)
    model = "the stand-in model" if profile.simulated else f"{profile.provider}:{profile.model}"
    files = plural(change.changed_files, "changed file")
    terminal.progress(f"Opened {pull.repository}#{pull.number} on the sandbox GitHub: {files}, for {model}")

    if lose_a_response:
        comments = re.escape(f"/repos/{pull.repository}/issues/{pull.number}/comments")
        sandbox.inject(Fault("POST", f"^{comments}$", Effect.STORE_THEN_FAIL, status=502))
    with cancel_on_interrupt(client, lambda: delivery_task_ids(client, pull.delivery_id)):
        status = sandbox.redeliver(pull.delivery_id)
        if status != 202:
            answer = f"answered {status} to" if status else "did not answer"
            raise CliError(f"The publisher {answer} the sandbox's webhook.", ExitCode.UNAVAILABLE)
        run = follow_delivery(client, pull.delivery_id)
    review = submitted_review(client, run.run_id)
    return SandboxReview(pull, run, review, sandbox.published(pull), sandbox.requests(pull=pull), change.left_out)
