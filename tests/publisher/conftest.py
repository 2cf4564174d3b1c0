from types import SimpleNamespace

import pytest

from tests.support.git import Repository
from wakeline.publisher.v1 import service_pb2 as pb
from wakeline_sandbox.changes import snapshot

LINES = "".join(f"line {number}\n" for number in range(1, 101))


@pytest.fixture
def repository(tmp_path):
    """Its branch changes lines 10 and 50 of `app.txt`."""
    repository = Repository(tmp_path / "project")
    repository.commit({"app.txt": LINES, "docs/unchanged.txt": "same\n"})
    repository.branch("change")
    repository.commit({"app.txt": LINES.replace("line 10\n", "ten\n").replace("line 50\n", "fifty\n")})
    return repository


@pytest.fixture
def attach(tenant, repository):
    """Opens the repository's change, and attaches to its task as an outside agent would."""

    def attach(**policy):
        pull = tenant.connect(agent_profile="", **policy).open(snapshot(repository.path))
        task = tenant.task(pull)
        token = tenant.attach(task)
        tools = tenant.client(token).publisher

        def submit(*findings, **fields):
            defaults = {"key": "k", "path": "app.txt", "line": 10, "severity": 2, "category": 1, "body": "Wrong."}
            assessment = {
                "score": 3,
                "complete": True,
                "summary": "Reviewed.",
                "coverage": {"reviewed_paths": ["app.txt"]},
                "findings": [defaults | finding for finding in findings],
            }
            return tools.SubmitReview(
                pb.SubmitReviewRequest(head_sha=pull.head_sha, assessment=assessment | fields)
            ).receipt

        return SimpleNamespace(
            pull=pull,
            task=task,
            token=token,
            tools=tools,
            submit=submit,
            begin=lambda: tools.BeginReview(pb.BeginReviewRequest(head_sha=pull.head_sha)),
            published=lambda: tenant.sandbox.published(pull),
        )

    return attach
