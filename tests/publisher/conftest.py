"""Fixtures for the publisher's tests: a small repository, and a run attached to its pull request's task."""

from types import SimpleNamespace

import pytest

from tests.support.git_repositories import two_changed_lines
from wakeline.publisher.v1 import service_pb2 as pb
from wakeline_sandbox.changes import snapshot


@pytest.fixture
def repository(tmp_path):
    return two_changed_lines(tmp_path)


@pytest.fixture
def attach(tenant, repository):
    """Opens the repository's change, and attaches to its task as an outside agent would."""

    def attach(*, base=None, **policy):
        pull = tenant.connect(agent_profile="", **policy).open(snapshot(repository.path, base=base))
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


@pytest.fixture
def attach_to(attach, repository):
    """Commits the `base` files and then the `head` files, and attaches to the task of that last commit."""

    def attach_to(base, head, message="Change some files", **policy):
        repository.commit(base)
        repository.commit(head, message)
        return attach(base="HEAD~1", **policy)

    return attach_to
