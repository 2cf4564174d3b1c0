"""Reviews one commit on the local platform, and collects what the review found and what it cost."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import wakeline
from tools.review_eval.cases import Case
from tools.review_eval.repositories import Commit
from tools.review_eval.scoring import findings_of
from wakeline.publisher.v1.assessment_pb2 import Finding
from wakeline.trajectory.v1.run_pb2 import Run
from wakeline.trajectory.v1.service_pb2 import ListObservationsRequest
from wakeline_cli.errors import CliError
from wakeline_cli.review.sandbox_review import as_cli_errors, review_in_sandbox
from wakeline_sandbox.changes import snapshot
from wakeline_sandbox.client import SandboxClient


@dataclass(frozen=True)
class CommitReview:
    cases: Sequence[Case]
    run: Run = field(default_factory=Run)
    findings: Sequence[Finding] = ()
    first_request_tokens: int = 0
    # Why there is no review. Its faults then count as missed.
    error: str = ""

    @property
    def faults(self) -> list[Case]:
        return [case for case in self.cases if case.path]

    @property
    def found(self) -> list[Case]:
        return [case for case in self.cases if findings_of(case, self.findings)]

    @property
    def other_findings(self) -> list[Finding]:
        return [each for each in self.findings if not any(findings_of(case, [each]) for case in self.cases)]


def review_commit(
    client: wakeline.Client, sandbox: SandboxClient, commit: Commit, cases: Sequence[Case]
) -> CommitReview:
    try:
        with as_cli_errors(), snapshot(commit.folder, base=f"{commit.sha}^", head=commit.sha) as change:
            review = review_in_sandbox(client, sandbox, change)
    except CliError as error:
        return CommitReview(cases, error=error.message)
    return CommitReview(cases, review.run, review.assessment.findings, _first_request_tokens(client, review.run.run_id))


def _first_request_tokens(client: wakeline.Client, run_id: str) -> int:
    if calls := client.trajectory.ListObservations(ListObservationsRequest(run_id=run_id, page_size=1)).calls:
        return calls[0].summary.usage.input.value
    # A change that was split has its first request in a child run.
    children = client.explain.costs(run_id).children
    return _first_request_tokens(client, children[0].run_id) if children else 0
