"""Reviews one commit on the local platform, and collects what the review found and what it cost."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import wakeline
from tools.review_eval.cases import Case
from tools.review_eval.repositories import Commit
from tools.review_eval.scoring import findings_of
from wakeline.publisher.v1.assessment_pb2 import Finding
from wakeline.trajectory.v1.run_pb2 import Run
from wakeline_cli.errors import CliError
from wakeline_cli.review.sandbox_review import review_change
from wakeline_sandbox.changes import snapshot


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


def review_commit(client: wakeline.Client, commit: Commit, cases: Sequence[Case], model: str | None) -> CommitReview:
    change = snapshot(commit.folder, base=f"{commit.sha}^", head=commit.sha)
    try:
        review = review_change(change, model=model, lose_a_response=False)
    except CliError as error:
        return CommitReview(cases, error=error.message)
    explanation = client.explain.run(review.run.run_id)
    # A change that was split has its first request in a child run.
    calls = explanation.calls or client.explain.run(explanation.children[0].run_id).calls
    first = calls[0].summary.usage.input.value if calls else 0
    return CommitReview(cases, review.run, review.assessment.findings, first)
